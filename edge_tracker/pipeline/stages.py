"""The processing stages of a frame, as `edge-tracker bench` reports them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import Enum


class Stage(Enum):
    DECODING = "decoding"
    ATTENTION = "attention"  # Masks, image monitoring, inference scheduling and color features.
    DETECTOR = "detector"
    TRACKING = "tracking"
    ANALYTICS = "analytics"  # Includes building the messages.


# Returns a context manager that encloses one execution of a stage. `contextlib.nullcontext` measures nothing.
StageTimer = Callable[[Stage], AbstractContextManager[object]]
