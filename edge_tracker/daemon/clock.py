"""The wall clock, as an offset from the monotonic clock that all tracking uses."""

from __future__ import annotations

import ctypes
import logging
import time

from edge_tracker.analytics.aggregator import CLOCK_STEP_SECONDS

# If reading the clocks takes longer, the thread was preempted between the readings, and they are discarded.
MAX_READ_DURATION_SECONDS = 0.1
TIME_ERROR = 5  # From <sys/timex.h>: the result of adjtimex while the clock is not synchronized.
TIMEX_BUFFER_BYTES = 512  # Larger than `struct timex` on every platform.

logger = logging.getLogger(__name__)
_libc = ctypes.CDLL(None)


def is_clock_synchronized() -> bool:
    """Return the kernel's status, which chrony, ntpd or systemd-timesyncd sets. False if adjtimex is unavailable."""
    timex = ctypes.create_string_buffer(TIMEX_BUFFER_BYTES)  # With `modes` zero, adjtimex changes nothing.
    return hasattr(_libc, "adjtimex") and 0 <= _libc.adjtimex(timex) < TIME_ERROR


class WallClock:
    """Adding `utc_offset` to a monotonic time gives Unix time."""

    def __init__(self) -> None:
        self.utc_offset = time.time() - time.monotonic()
        self.is_synchronized = is_clock_synchronized()
        self.step_count = 0

    def update_offset(self) -> None:
        """Detect a step of the wall clock. Slewing adjusts both clocks equally, so only a step changes the offset."""
        monotonic_before = time.monotonic()
        wall_time = time.time()
        monotonic_after = time.monotonic()
        measured_offset = wall_time - monotonic_after
        step_seconds = measured_offset - self.utc_offset
        is_reading_valid = monotonic_after - monotonic_before < MAX_READ_DURATION_SECONDS
        if abs(step_seconds) >= CLOCK_STEP_SECONDS and is_reading_valid:
            logger.warning("the system clock stepped by %+.0f s; the open bins close as partial", step_seconds)
            self.utc_offset = measured_offset
            self.step_count += 1
        self.is_synchronized = is_clock_synchronized()
