"""Reduces a live camera's pixel budget under overload: small passes on time count better than large, late ones."""

from __future__ import annotations

from edge_tracker.vision.frame import Frame

LATENESS_TOLERANCE_SECONDS = 0.15
DECREASE_FACTOR_PER_PASS = 0.85
INCREASE_FACTOR_PER_PASS = 1.03
MIN_BUDGET_FRACTION = 0.1


class BudgetThrottle:
    """Lowers `budget_fraction` while inference passes start late, and raises it back to 1 while they are on time."""

    def __init__(self) -> None:
        self.budget_fraction = 1.0
        self._previous_time = 0.0
        self._previous_number = 0

    def update_fraction(self, frame: Frame, due_time: float) -> None:
        """Adjust `budget_fraction` for a `frame` that was requested for `due_time`."""
        if 0 < self._previous_number < frame.number:
            frame_interval = (frame.time - self._previous_time) / (frame.number - self._previous_number)
            # Allow one frame interval, so that a low frame rate does not count as overload.
            is_late = frame.time > due_time + frame_interval + LATENESS_TOLERANCE_SECONDS
            factor = DECREASE_FACTOR_PER_PASS if is_late else INCREASE_FACTOR_PER_PASS
            self.budget_fraction = min(max(self.budget_fraction * factor, MIN_BUDGET_FRACTION), 1.0)
        self._previous_time = frame.time
        self._previous_number = frame.number
