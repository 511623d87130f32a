"""Random access to the frames of a recording, as masked JPEG images. A live camera cannot be opened here."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge_tracker.geometry.polygons import PolygonVertices
from edge_tracker.vision.frame import Frame, Recording
from edge_tracker.vision.masking import fill_masks
from edge_tracker.vision.resizing import resize_image
from edge_tracker.vision.sources.recording_plan import RecordingPlan
from edge_tracker.vision.sources.recordings import open_planned_recording
from edge_tracker.vision.stabilization.transforms import IDENTITY
from edge_tracker.vision.stabilization.warping import warp_to_reference

MAX_IMAGE_SIDE_PIXELS = 1920
JPEG_QUALITY = 85
MAX_READ_AHEAD_SECONDS = 3.0  # a later frame is reached faster by seeking
MAX_FRAME_DURATION_SECONDS = 1.5
MAX_DECODER_COUNT = 2  # two tabs can play different positions without seeking for each frame
TIME_TOLERANCE_SECONDS = 1e-4


class EncodedFrame(NamedTuple):
    time: float
    jpeg: bytes


class TransformHistory:
    """The reference-to-frame homography of a stabilized camera over time. Only changes are stored."""

    def __init__(self) -> None:
        self._times = array("d", [-math.inf])
        self._elements = array("d", IDENTITY.flat)

    def add_transform(self, time: float, reference_to_frame: np.ndarray | None) -> None:
        """Append the transform of an inference pass. None stands for the identity."""
        elements = array("d", (IDENTITY if reference_to_frame is None else reference_to_frame).flat)
        if elements != self._elements[-IDENTITY.size :]:
            self._times.append(time)
            self._elements.extend(elements)

    def get_transform(self, time: float) -> np.ndarray | None:
        """Return the last transform at or before `time`, or None for the identity."""
        offset = (bisect_right(self._times, time + TIME_TOLERANCE_SECONDS) - 1) * IDENTITY.size
        transform = np.reshape(self._elements[offset : offset + IDENTITY.size], IDENTITY.shape)
        return None if np.array_equal(transform, IDENTITY) else transform


@dataclass
class _Decoder:
    recording: Recording
    requested_time: float
    frame: EncodedFrame | None = None  # the first at or after `requested_time`


class RecordingPlayer:
    """Returns frames as the detector saw them: warped into the reference view, then masked. It is not thread-safe."""

    def __init__(self, plan: RecordingPlan, masks: Sequence[PolygonVertices], transforms: TransformHistory) -> None:
        self._plan = plan
        self._masks = masks
        self._transforms = transforms
        self._decoders: list[_Decoder] = []  # the most recently used is last

    def read_frame(self, time: float) -> EncodedFrame | None:
        """Return the first frame at or after `time`, else the last frame, or None if `time` is well past the end."""
        frame = self._advance_decoder(self._select_decoder(time), time)
        if frame is None:
            earlier_time = max(time - MAX_FRAME_DURATION_SECONDS, 0)
            decoder = self._select_decoder(earlier_time)
            self._advance_decoder(decoder, earlier_time)
            frame = self._advance_decoder(decoder, time)
        return frame

    def close(self) -> None:
        while self._decoders:
            self._decoders.pop().recording.close()

    def _advance_decoder(self, decoder: _Decoder, time: float) -> EncodedFrame | None:
        if decoder.frame is None or decoder.frame.time < time - TIME_TOLERANCE_SECONDS:
            frame = decoder.recording.read_frame(time - TIME_TOLERANCE_SECONDS)
            if frame is not None:
                decoder.frame = self._encode_frame(frame)
        decoder.requested_time = time
        return decoder.frame

    def _select_decoder(self, time: float) -> _Decoder:
        for index, decoder in enumerate(self._decoders):
            position = max(decoder.requested_time, decoder.frame.time if decoder.frame else -math.inf)
            if decoder.requested_time <= time <= position + MAX_READ_AHEAD_SECONDS:
                self._decoders.append(self._decoders.pop(index))
                return decoder
        if len(self._decoders) == MAX_DECODER_COUNT:
            self._decoders.pop(0).recording.close()
        recording = open_planned_recording(self._plan, seek_seconds=max(time - TIME_TOLERANCE_SECONDS, 0))
        self._decoders.append(_Decoder(recording, time))
        return self._decoders[-1]

    def _encode_frame(self, frame: Frame) -> EncodedFrame:
        image = frame.image
        warp_to_reference(image, self._transforms.get_transform(frame.time))
        fill_masks(image, self._masks)
        scale = MAX_IMAGE_SIDE_PIXELS / max(frame.size)
        if scale < 1:
            width, height = frame.size
            image = resize_image(image, (max(round(width * scale), 1), max(round(height * scale), 1)))
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
        return EncodedFrame(frame.time, jpeg.tobytes())
