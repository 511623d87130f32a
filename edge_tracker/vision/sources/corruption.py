"""Withholds the frames that a damaged packet has corrupted.

Each frame is predicted from earlier ones, so damage spreads along moving objects until the next key frame. Tracking
tolerates that for a short time. Over a long key frame interval, it loses up to half of the road users. A damaged key
frame is not tolerated at all, because no earlier image shows through it.
"""

from __future__ import annotations

import enum
from collections.abc import Set as AbstractSet

import cv2

from edge_tracker.vision.sources.ffmpeg_log import DECODER_EVENTS, LogEvent

MAX_TOLERATED_SECONDS = 2.0
MAX_CORRUPTION_SECONDS = 30.0  # a stream with periodic intra refresh recovers without any key frame
MAX_DECODER_DELAY_FRAMES = 2  # with B-frames, the decoder logs an error this long before it returns the frame
MAX_LEADING_FRAMES = 8  # the B-frames that are decoded after a key frame, but displayed before it
INTRA_FRAME_TYPE = ord("I")


class Damage(enum.IntEnum):
    """In order of severity."""

    NONE = 0
    PREDICTED_FRAME = 1
    KEY_FRAME = 2


class CorruptionFilter:
    """Follows the decoded frames of one `capture`, which must not be reading raw packets."""

    def __init__(self, capture: cv2.VideoCapture) -> None:
        self._capture = capture
        self._damage = Damage.NONE  # the worst since the last intact key frame
        self._first_damage_timestamp: float | None = None  # since the last key frame
        self._suspect_frame_count = 0  # a key frame among this many next frames may precede or contain the damage

    def is_frame_corrupt(self, timestamp: float | None, packet_damage: Damage, events: AbstractSet[LogEvent]) -> bool:
        """Call this for every grabbed frame, with the `events` that its grab has logged.

        `packet_damage` is that of the packets since the previous frame, up to and including this frame's.
        """
        damage = packet_damage
        if events & DECODER_EVENTS:
            is_key_frame_concealed = LogEvent.CONCEALED_KEY_FRAME in events
            damage = max(damage, Damage.KEY_FRAME if is_key_frame_concealed else Damage.PREDICTED_FRAME)
            self._suspect_frame_count = MAX_DECODER_DELAY_FRAMES + 1
        if packet_damage is Damage.KEY_FRAME:
            self._suspect_frame_count = MAX_LEADING_FRAMES + 1
        self._damage = max(self._damage, damage)
        if not self._damage:
            return False

        is_suspect = self._suspect_frame_count > 0
        self._suspect_frame_count = max(self._suspect_frame_count - 1, 0)
        if self._capture.get(cv2.CAP_PROP_FRAME_TYPE) == INTRA_FRAME_TYPE:
            self._first_damage_timestamp = None
            if self._damage is Damage.KEY_FRAME:
                self._suspect_frame_count = 0  # this is the damaged one
            if not is_suspect:
                self._damage = Damage.NONE
                return False
        return self._is_damage_intolerable(timestamp)

    def _is_damage_intolerable(self, timestamp: float | None) -> bool:
        if timestamp is None:
            return self._damage is Damage.KEY_FRAME
        if self._first_damage_timestamp is None:
            self._first_damage_timestamp = timestamp
        elapsed_seconds = abs(timestamp - self._first_damage_timestamp)
        if elapsed_seconds > MAX_CORRUPTION_SECONDS:
            self._damage = Damage.NONE
            self._first_damage_timestamp = None
            return False
        return self._damage is Damage.KEY_FRAME or elapsed_seconds > MAX_TOLERATED_SECONDS
