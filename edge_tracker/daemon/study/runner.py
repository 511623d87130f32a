"""The CameraRunner of a recording or a track file."""

from __future__ import annotations

from edge_tracker.config import Config
from edge_tracker.daemon.camera_runners import SourceStatistics
from edge_tracker.pipeline.recording_pipeline import RecordingPipeline
from edge_tracker.pipeline.track_readers import ReadProgress
from edge_tracker.protocol.schema import Message
from edge_tracker.vision.detection.detector import Detector


class RecordingRunner:
    """Processes a recording at full speed. It loads and saves no learned state."""

    def __init__(self, pipeline: RecordingPipeline, progress: ReadProgress) -> None:
        self.pipeline = pipeline
        self._progress = progress

    def process_next_frame(self) -> list[Message] | None:
        return self.pipeline.process_next_outputs()

    def run_periodic_tasks(self) -> list[Message]:
        return []

    def reconfigure(self, config: Config, detector: Detector) -> list[Message]:
        return self.pipeline.reconfigure(config, detector)

    def finish_stream(self) -> list[Message]:
        return self.pipeline.finish_stream()

    def get_source_statistics(self) -> SourceStatistics:
        return SourceStatistics(self._progress.frame_count)
