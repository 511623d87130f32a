"""One preview for each camera that a tab of the page shows."""

from __future__ import annotations

import time
from collections.abc import Sequence

from edge_tracker.config import CameraConfig, Config
from edge_tracker.errors import ConfigError
from edge_tracker.pipeline.track_source import ENGINE_DIRECTORY_NAME, RecordingOptions
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.sources.reader import is_live_source
from edge_tracker.web.setup.live_preview import LivePreview
from edge_tracker.web.setup.preview import PreviewThread
from edge_tracker.web.setup.recording_preview import RecordingPreview

PREVIEW_KEYS = {"source", "command", "masks", "exclude"}  # Camera keys that change what a preview may show.
UNUSED_TIMEOUT_SECONDS = 90  # A browser runs the timers of a hidden tab once a minute.


class PreviewPool:
    def __init__(self, options: RecordingOptions, video_paths: Sequence[str]) -> None:
        self._options = options
        self._video_paths = video_paths
        self._previews: dict[str, PreviewThread] = {}
        self._last_use_times: dict[str, float] = {}

    def get_preview(self, config: Config, camera_name: str) -> PreviewThread:
        """Return the camera's preview, which is started again if one of PREVIEW_KEYS has changed."""
        now = time.monotonic()
        self._last_use_times[camera_name] = now
        settings = _dump_preview_settings(config.cameras[camera_name])
        for name, preview in list(self._previews.items()):
            is_outdated = name == camera_name and _dump_preview_settings(preview.camera) != settings
            if is_outdated or now > self._last_use_times[name] + UNUSED_TIMEOUT_SECONDS:
                self._previews.pop(name).close()
        if camera_name not in self._previews:
            self._previews[camera_name] = self._create_preview(config, camera_name)
            self._previews[camera_name].start()
        return self._previews[camera_name]

    def close(self) -> None:
        for preview in self._previews.values():
            preview.close()

    def _create_preview(self, config: Config, camera_name: str) -> PreviewThread:
        def load_detector() -> Detector:
            return Detector(config.detector, config.state_dir / ENGINE_DIRECTORY_NAME)

        if not is_live_source(config.cameras[camera_name]):
            return RecordingPreview(config, camera_name, self._options, self._video_paths, load_detector)
        if self._video_paths or self._options.start_time is not None:
            raise ConfigError("--video and --start apply only to recordings")
        return LivePreview(config, camera_name, load_detector())


def _dump_preview_settings(camera: CameraConfig) -> dict[str, object]:
    return camera.model_dump(include=PREVIEW_KEYS)
