"""Camera runners, each of which connects a frame source to a CameraPipeline."""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass
from typing import Protocol

from edge_tracker.config import Config
from edge_tracker.daemon.clock import WallClock
from edge_tracker.daemon.state_directory import ViewFile
from edge_tracker.pipeline.camera_pipeline import CameraPipeline
from edge_tracker.pipeline.camera_state import CameraState
from edge_tracker.pipeline.recording_pipeline import RecordingPipeline
from edge_tracker.protocol.schema import Message
from edge_tracker.vision.attention.throttle import BudgetThrottle
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.sources.live_camera import LiveCamera
from edge_tracker.vision.sources.timestamps import MAX_LAG_SECONDS

VIEW_SAVE_INTERVAL_SECONDS = 900.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceStatistics:
    """The counters are totals since the start."""

    frame_count: int  # Includes the frames that were not needed.
    dropped_frame_count: int = 0  # Frames that were needed, but replaced by a newer one before they were processed.
    reconnect_count: int = 0
    lag_seconds: float = 0.0  # From the capture of the last processed frame to the end of its processing.


class CameraRunner(Protocol):
    """The main loop's interface to one camera. Methods return the messages to publish."""

    @property
    def pipeline(self) -> CameraPipeline | RecordingPipeline: ...

    def process_next_frame(self) -> list[Message] | None:
        """Process one frame. Return None at once if no frame is ready."""

    def run_periodic_tasks(self) -> list[Message]:
        """Do the work that is due with or without frames. Called about twice per second."""

    def reconfigure(self, config: Config, detector: Detector) -> list[Message]:
        """Switch to the settings and the detector of a reload. The source is unchanged."""

    def finish_stream(self) -> list[Message]:
        """End all tracks and close all bins. The pipeline's state is then ENDED."""

    def get_source_statistics(self) -> SourceStatistics: ...


class LiveCameraRunner:
    """Processes the frames of a live camera as they arrive. The constructor loads the camera's view file."""

    def __init__(
        self, config: Config, camera_name: str, detector: Detector, source: LiveCamera, clock: WallClock
    ) -> None:
        camera = config.cameras[camera_name]
        self._source = source
        self._clock = clock
        self._timeout_seconds = camera.timeout
        self._view_file = ViewFile(config.state_dir, camera_name, camera)
        self._throttle = BudgetThrottle()
        self._start_time = time.monotonic()
        self._last_save_time = self._start_time
        self._lag_seconds = 0.0
        self._logged_state = CameraState.STARTING
        self._logged_error: str | None = None
        self.pipeline = CameraPipeline(
            config,
            camera_name,
            detector,
            start_time=self._start_time,
            utc_offset=clock.utc_offset,
            is_clock_synced=clock.is_synchronized,
            learned_state=self._view_file.load_learned_state(),
        )

    def process_next_frame(self) -> list[Message] | None:
        frame = self._source.take_frame()
        if frame is None:
            return None
        self._throttle.update_fraction(frame, self.pipeline.due_time)
        messages = self.pipeline.process_frame(frame, self._throttle.budget_fraction)
        self._source.request_frame(self.pipeline.due_time)
        self._lag_seconds = time.monotonic() - frame.time
        return messages

    def run_periodic_tasks(self) -> list[Message]:
        now = time.monotonic()
        messages = self.pipeline.set_clock(self._clock.utc_offset, self._clock.is_synchronized)
        if now > max(self._source.last_frame_time, self._start_time) + self._timeout_seconds:
            # The next frame's time can be up to MAX_LAG_SECONDS before its arrival, and must not be in the past.
            messages += self.pipeline.mark_down(now - MAX_LAG_SECONDS)
        self._log_state_change()
        if now > self._last_save_time + VIEW_SAVE_INTERVAL_SECONDS:
            self._save_view()
        return messages

    def reconfigure(self, config: Config, detector: Detector) -> list[Message]:
        messages = self.pipeline.reconfigure(config, detector)
        self._view_file = ViewFile(config.state_dir, self.pipeline.name, config.cameras[self.pipeline.name])
        self._source.request_frame(self.pipeline.due_time)
        return messages

    def finish_stream(self) -> list[Message]:
        self._source.request_stop()
        messages = self.pipeline.finish_stream(time.monotonic())
        self._save_view()
        return messages

    def get_source_statistics(self) -> SourceStatistics:
        return SourceStatistics(
            frame_count=self._source.frame_count,
            dropped_frame_count=self._source.dropped_frame_count,
            reconnect_count=self._source.reconnect_count,
            lag_seconds=self._lag_seconds,
        )

    def _log_state_change(self) -> None:
        state = self.pipeline.state
        error = self._source.last_error if state is CameraState.DOWN else None
        if state is self._logged_state and error == self._logged_error:
            return
        self._logged_state = state
        self._logged_error = error
        # The log's rate limit applies per format string, so each state has its own.
        if state is CameraState.DOWN:
            logger.info("camera %s: down: %s; reconnecting", self.pipeline.name, error)
        else:
            logger.info(f"camera %s: {state.value}", self.pipeline.name)

    def _save_view(self) -> None:
        self._last_save_time = time.monotonic()
        self._view_file.save_learned_state(self.pipeline.export_learned_state())
