"""The interface of the threads that track a camera's source while the page is open."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from edge_tracker.config import CameraConfig
from edge_tracker.datatypes.detections import TrackPredictions
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.errors import UserError
from edge_tracker.vision.frame import Size

MAX_TRACK_ROWS = 40_000
SCENE_UPDATE_INTERVAL_SECONDS = 1.5
PLACEHOLDER_FRAME_SIZE = (1600, 900)  # gives the page an aspect ratio until the first frame arrives


@dataclass(frozen=True)
class SceneSnapshot:
    frame_size: Size
    tracks: Tracks
    creation_time: float = field(default_factory=time.monotonic)

    @property
    def is_update_due(self) -> bool:
        return time.monotonic() > self.creation_time + SCENE_UPDATE_INTERVAL_SECONDS


class PreviewThread(threading.Thread, ABC):
    """Other threads may read the public attributes without a lock: they are replaced, never mutated."""

    def __init__(self, camera: CameraConfig, status: str, image_note: str) -> None:
        super().__init__(name="preview", daemon=True)
        self.camera = camera
        self.status = status
        self.image_note = image_note  # tells the user what the image shows
        self.image_version: float | None = None  # changes with the result of `read_image`; None if there is no image
        self.seekable_seconds = 0.0  # the maximum argument of `read_image`
        self.predictions: TrackPredictions | None = None
        self.scene = SceneSnapshot(PLACEHOLDER_FRAME_SIZE, Tracks(0))
        self._is_stop_requested = False

    def run(self) -> None:
        try:
            self._track_source()
        except (UserError, OSError) as error:
            self.status = str(error)

    def close(self) -> None:
        self._is_stop_requested = True
        self.join()

    @abstractmethod
    def read_image(self, time_seconds: float) -> bytes | None:
        """Return the JPEG image to draw the shapes on."""

    @abstractmethod
    def _track_source(self) -> None:
        """Update the attributes until the source ends or a stop is requested."""
