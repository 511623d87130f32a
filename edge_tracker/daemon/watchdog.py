"""Ends the process if the main loop stalls, for supervisors that restart a process only when it exits.

Docker is one: it does not restart an unhealthy container. The image therefore sets TIMEOUT_VARIABLE.
"""

from __future__ import annotations

import faulthandler
import math
import os
import time

from edge_tracker.errors import ConfigError

TIMEOUT_VARIABLE = "EDGE_TRACKER_WATCHDOG_SECONDS"
REARM_FRACTION = 0.1  # of the timeout. Arming the timer starts a thread, so it is not done at every heartbeat.


class StallWatchdog:
    """Prints the stack of each thread and exits with status 1 if heartbeats stop. Inactive without TIMEOUT_VARIABLE.

    The timer is faulthandler's, which also fires while native code holds the GIL.
    """

    def __init__(self) -> None:
        timeout_text = os.environ.get(TIMEOUT_VARIABLE) or "0"
        if not timeout_text.isdecimal():
            raise ConfigError(f"{TIMEOUT_VARIABLE}: expected a whole number of seconds, got {timeout_text!r}")
        self._timeout_seconds = int(timeout_text)
        self._next_arm_time = -math.inf if self._timeout_seconds else math.inf

    def record_heartbeat(self) -> None:
        now = time.monotonic()
        if now >= self._next_arm_time:
            self._next_arm_time = now + REARM_FRACTION * self._timeout_seconds
            faulthandler.dump_traceback_later(self._timeout_seconds, exit=True)

    def close(self) -> None:
        if self._timeout_seconds:
            faulthandler.cancel_dump_traceback_later()
