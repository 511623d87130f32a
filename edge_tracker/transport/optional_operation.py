"""Keeps an operation that delivery does not depend on from blocking delivery."""

from __future__ import annotations

import contextlib
import logging
import math
import time
from collections.abc import Iterator

MAX_CONSECUTIVE_FAILURES = 2
SUSPENSION_SECONDS = 3600.0

logger = logging.getLogger(__name__)


class OptionalOperation:
    """A circuit breaker. Some brokers deny an operation by closing the connection, so a retry would repeat forever."""

    def __init__(self, description: str) -> None:
        self.is_complete = False  # on the current connection
        self._description = description
        self._failure_count = 0
        self._resume_time = -math.inf

    @property
    def is_due(self) -> bool:
        return not self.is_complete and time.monotonic() >= self._resume_time

    @contextlib.contextmanager
    def record_attempt(self) -> Iterator[None]:
        """Record whether the block loses the connection. Its OSError propagates."""
        try:
            yield
        except OSError:
            self._failure_count += 1
            if self._failure_count >= MAX_CONSECUTIVE_FAILURES:
                self.suspend_attempts("the broker closes the connection")
            raise
        self._failure_count = 0
        self.is_complete = True

    def suspend_attempts(self, reason: str) -> None:
        self._resume_time = time.monotonic() + SUSPENSION_SECONDS
        logger.warning("%s: %s; next attempt in %g s", self._description, reason, SUSPENSION_SECONDS)
