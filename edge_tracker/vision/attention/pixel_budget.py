"""A token bucket that limits the pixels per second that the detector processes."""

from __future__ import annotations

import math

BUCKET_CAPACITY_SECONDS = 1.0  # of unused budget
MIN_ALLOWANCE_SECONDS = 0.1  # a pass gets this much budget even while `empty_time` is in the future

# The detector keeps memory for each pixel of its largest input, so one pass is limited to this much of the budget.
MAX_PASS_BUDGET_SECONDS = 0.45
MIN_PASS_LIMIT_PIXELS = 6e5
MAX_PASS_LIMIT_PIXELS = 2e6


class PixelBudget:
    """The bucket's level is stored as `empty_time`: it holds the budget of the seconds that have passed since then.

    A pass may use more than the bucket holds, which puts `empty_time` in the future.
    """

    def __init__(self, pixels_per_second: float) -> None:
        self.pixels_per_second = pixels_per_second
        self.empty_time = -math.inf
        self._full_pixels_per_second = pixels_per_second
        self._time = -math.inf

    @property
    def max_pass_pixels(self) -> float:
        pixels = MAX_PASS_BUDGET_SECONDS * self.pixels_per_second
        return min(max(pixels, MIN_PASS_LIMIT_PIXELS), MAX_PASS_LIMIT_PIXELS)

    def refill_bucket(self, time: float, budget_fraction: float) -> None:
        """Advance to `time`, and set the rate to `budget_fraction` of the full budget."""
        self._time = time
        self.pixels_per_second = budget_fraction * self._full_pixels_per_second
        self.empty_time = max(self.empty_time, time - BUCKET_CAPACITY_SECONDS)

    def get_available_pixels(self, interval_seconds: float) -> float:
        """Return the pixels that a pass may use now, if the next pass follows after `interval_seconds`."""
        return self.pixels_per_second * max(self._time - self.empty_time + interval_seconds, MIN_ALLOWANCE_SECONDS)

    def consume_pixels(self, pixel_count: int) -> None:
        self.empty_time += pixel_count / self.pixels_per_second
