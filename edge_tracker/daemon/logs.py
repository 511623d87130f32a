"""Logging to stderr, with a rate limit."""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass

MAX_RECORDS_PER_WINDOW = 4
WINDOW_SECONDS = 600.0
MAX_KEY_COUNT = 1000


@dataclass
class _RateWindow:
    start_time: float
    record_count: int = 0


class RateLimitFilter(logging.Filter):
    """Passes MAX_RECORDS_PER_WINDOW records per window for each format string and subject.

    The subject is the record's first string argument, such as a camera name. Events that must not suppress each other
    therefore need different format strings.
    """

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[tuple[object, str | None], _RateWindow] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        now = time.monotonic()
        subject = next((argument for argument in record.args or () if isinstance(argument, str)), None)
        if len(self._windows) >= MAX_KEY_COUNT:
            self._windows.clear()
        window = self._windows.setdefault((record.msg, subject), _RateWindow(now))
        if now >= window.start_time + WINDOW_SECONDS:
            suppressed_count = window.record_count - MAX_RECORDS_PER_WINDOW
            if suppressed_count > 0:
                record.msg = f"{record.msg} ({suppressed_count} similar messages were suppressed)"
            window.start_time = now
            window.record_count = 0
        window.record_count += 1
        return window.record_count <= MAX_RECORDS_PER_WINDOW


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(RateLimitFilter())
    logging.basicConfig(level=logging.INFO, format="edge-tracker: %(message)s", handlers=[handler])
    logging.raiseExceptions = False  # A failed write, as on a full disk, is ignored.
