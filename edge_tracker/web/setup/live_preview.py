"""Tracks a live camera. It exposes only tracks and the backdrop, never a frame."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterable

import numpy as np

from edge_tracker.config import Config
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.pipeline.outputs import InferencePass, TrackerReset, get_track_batches
from edge_tracker.pipeline.tracking_pipeline import TrackingPipeline
from edge_tracker.vision.backdrop import BackdropRenderer
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.frame import Frame, Size
from edge_tracker.vision.sources.reader import FrameReader, open_frame_reader
from edge_tracker.web.setup.preview import MAX_TRACK_ROWS, PreviewThread, SceneSnapshot

BACKDROP_UPDATE_INTERVAL_SECONDS = 5.0
IMAGE_NOTE = "The backdrop is the empty street without fine detail. No frame of a live camera is shown."


class _SceneAccumulator:
    """The backdrop and the latest MAX_TRACK_ROWS finalized track rows of one camera view."""

    def __init__(self, frame_size: Size) -> None:
        self.backdrop_renderer = BackdropRenderer(frame_size)
        self._frame_size = frame_size
        self._batches: deque[Tracks] = deque()
        self._row_count = 0

    def add_batches(self, batches: Iterable[Tracks]) -> None:
        for batch in batches:
            if len(batch.ids) or batch.ended:
                self._batches.append(batch)
                self._row_count += len(batch.ids)
        while self._row_count > MAX_TRACK_ROWS:
            self._row_count -= len(self._batches.popleft().ids)

    def take_snapshot(self, frame_time: float) -> SceneSnapshot:
        return SceneSnapshot(self._frame_size, Tracks.concatenate_batches(self._batches, frame_time))


class LivePreview(PreviewThread):
    def __init__(self, config: Config, camera_name: str, detector: Detector) -> None:
        super().__init__(config.cameras[camera_name], "Waiting for the camera", IMAGE_NOTE)
        self._config = config
        self._camera_name = camera_name
        self._detector = detector
        self._backdrop_jpeg: bytes | None = None

    def read_image(self, time_seconds: float) -> bytes | None:
        return self._backdrop_jpeg

    def _track_source(self) -> None:
        with open_frame_reader(self._camera_name, self.camera) as read_frame:
            while not self._is_stop_requested:
                first_frame = read_frame(-math.inf)
                if first_frame:
                    self.status = "Live"
                    self._process_frames(first_frame, read_frame)
                self.status = "No frames from the camera; run edge-tracker check --live for the reason"

    def _process_frames(self, first_frame: Frame, read_frame: FrameReader) -> None:
        """Process frames until the source times out."""
        pipeline = TrackingPipeline(self._config, self.camera, self._detector)
        accumulator = _SceneAccumulator(first_frame.size)
        frame: Frame | None = first_frame
        frame_time = first_frame.time
        while frame and not self._is_stop_requested:
            frame_time = frame.time
            outputs = pipeline.process_frame(frame)
            predictions = pipeline.predict_tracks(frame_time)
            for output in outputs:
                if isinstance(output, TrackerReset):
                    # The frame size or the view has changed, so the backdrop and the tracks no longer align with it.
                    accumulator = _SceneAccumulator(output.frame_size)
                    self.scene = accumulator.take_snapshot(frame_time)
                    self.image_version = None
                elif isinstance(output, InferencePass):
                    road_user_xyxy = np.concatenate([predictions.xyxy, output.observation.detections.xyxy])
                    if accumulator.backdrop_renderer.add_frame(frame, road_user_xyxy):
                        self._update_backdrop(accumulator.backdrop_renderer)
                elif isinstance(output, Tracks):
                    accumulator.add_batches([output])
            self.predictions = predictions
            if self.scene.is_update_due:
                self.scene = accumulator.take_snapshot(frame_time)
            frame = read_frame(pipeline.due_time)

        accumulator.add_batches(get_track_batches(pipeline.finish_stream(frame_time)))
        self.predictions = None
        self.scene = accumulator.take_snapshot(frame_time)

    def _update_backdrop(self, renderer: BackdropRenderer) -> None:
        if self.image_version is None or time.monotonic() > self.image_version + BACKDROP_UPDATE_INTERVAL_SECONDS:
            self._backdrop_jpeg = renderer.render_jpeg()
            self.image_version = time.monotonic() if self._backdrop_jpeg else None
