"""The state machine of one camera.

Rules:

1. A camera begins in STARTING.
2. An inference pass on a frame leads to OK. Only time spent in OK can be reported as observed.
3. Blank frames lead to BLANK, frozen video to FROZEN, and a source that delivers no frames to DOWN. The caller
   applies the timeouts, so a single blank or repeated frame does not interrupt OK.
4. Leaving OK ends all tracks. Count bins continue to close, with no observed time.
5. ENDED is final.

    STARTING --> OK <--> BLANK, FROZEN, DOWN          (any state) --> ENDED

Whether the camera has shifted from its reference view is independent of this state: a shifted camera is still OK.
"""

from __future__ import annotations

from enum import Enum, auto


class CameraState(Enum):
    """The values are published in the health message."""

    STARTING = "starting"
    OK = "ok"
    DOWN = "down"
    FROZEN = "frozen"
    BLANK = "blank"
    ENDED = "ended"


class CameraEvent(Enum):
    INFERENCE_COMPLETED = auto()
    SOURCE_TIMED_OUT = auto()
    IMAGE_FROZEN = auto()
    IMAGE_BLANK = auto()
    STREAM_ENDED = auto()


_STATE_AFTER_EVENT = {
    CameraEvent.INFERENCE_COMPLETED: CameraState.OK,
    CameraEvent.SOURCE_TIMED_OUT: CameraState.DOWN,
    CameraEvent.IMAGE_FROZEN: CameraState.FROZEN,
    CameraEvent.IMAGE_BLANK: CameraState.BLANK,
    CameraEvent.STREAM_ENDED: CameraState.ENDED,
}


def get_next_state(state: CameraState, event: CameraEvent) -> CameraState:
    """Return the state that follows `state` on `event`."""
    if state is CameraState.ENDED:
        raise ValueError(f"event {event.name} is invalid in state ENDED")
    return _STATE_AFTER_EVENT[event]
