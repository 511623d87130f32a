"""Opens the cameras whose source is a recording or a track file."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing
from pathlib import Path

from edge_tracker.config import Config
from edge_tracker.daemon.camera_runners import CameraRunner
from edge_tracker.daemon.model_loading import load_detector
from edge_tracker.daemon.study.runner import RecordingRunner
from edge_tracker.errors import ConfigError
from edge_tracker.formats.track_file import TrackFileWriter
from edge_tracker.pipeline.progress_display import ProgressDisplay
from edge_tracker.pipeline.recording_pipeline import RecordingPipeline
from edge_tracker.pipeline.track_source import RecordingOptions, TrackSource
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.sources.reader import is_live_source


class ProgressBars:
    """The progress of all recordings."""

    def __init__(self) -> None:
        self.displays: list[ProgressDisplay] = []

    def update_bar(self) -> None:
        for display in self.displays:
            display.update_display()

    def close(self) -> None:
        for display in self.displays:
            display.close()


class RecordingCameras:
    """`track_path` is the value of --save-tracks. If `detector` is None, it is loaded when a recording needs it."""

    def __init__(
        self, config: Config, options: RecordingOptions, track_path: Path | None, detector: Detector | None
    ) -> None:
        names = [name for name, camera in config.cameras.items() if not is_live_source(camera)]
        _validate_options(config, names, options, track_path)
        self.detector = detector
        self.runners: list[CameraRunner] = []
        self.progress = ProgressBars()
        began = time.time()

        def get_detector() -> Detector:
            if self.detector is None:
                self.detector = load_detector(config.detector, config.state_dir)
            return self.detector

        with ExitStack() as resources:
            for name in names:
                source = resources.enter_context(closing(TrackSource(config, name, options, get_detector)))
                writer = None
                if track_path:
                    if source.plan is None:
                        raise ConfigError("--save-tracks: the source is already a track file")
                    track_path.parent.mkdir(parents=True, exist_ok=True)
                    writer = resources.enter_context(closing(TrackFileWriter(track_path, source.info)))
                pipeline = RecordingPipeline(config, name, source, began, writer)
                self.runners.append(RecordingRunner(pipeline, source.reader.progress))
                if len(names) == len(config.cameras):
                    self.progress.displays.append(resources.enter_context(closing(source.create_progress_display())))
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()


def _validate_options(
    config: Config, recording_names: list[str], options: RecordingOptions, track_path: Path | None
) -> None:
    if track_path and len(recording_names) < len(config.cameras):
        raise ConfigError("--save-tracks applies only to a recording; exact tracks of a live camera are never stored")
    if track_path and len(recording_names) > 1:
        raise ConfigError("--save-tracks needs a single camera: pass SOURCE and --camera")
    if recording_names:
        return
    if len(options.sources) > 1:
        raise ConfigError("SOURCE: expected one stream or camera device, or recordings only")
    for option, value in (("--start", options.start_time), ("--timezone", options.timezone)):
        if value is not None:
            raise ConfigError(f"{option} applies only to a recording; a live camera uses the system clock")
