"""The runners of all cameras. A reload opens, reconfigures and closes those of live cameras."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from edge_tracker.config.camera import SourceConfig
from edge_tracker.daemon.active_config import ActiveConfig
from edge_tracker.daemon.camera_runners import CameraRunner, LiveCameraRunner
from edge_tracker.daemon.clock import WallClock
from edge_tracker.pipeline.camera_state import CameraState
from edge_tracker.protocol.schema import Message
from edge_tracker.vision.sources.live_camera import LiveCamera
from edge_tracker.vision.sources.reader import is_live_source


class CameraSet:
    """`frame_ready` is set by a live camera when it has a frame."""

    def __init__(self, recording_runners: Sequence[CameraRunner], clock: WallClock) -> None:
        self.frame_ready = threading.Event()
        self._clock = clock
        self._runners = {runner.pipeline.name: runner for runner in recording_runners}
        self._sources: dict[str, LiveCamera] = {}
        self._stopped_sources: list[LiveCamera] = []  # Their threads may still be blocked on a camera.

    def get_runners(self) -> list[CameraRunner]:
        return list(self._runners.values())

    def get_active_runners(self) -> list[CameraRunner]:
        return [runner for runner in self._runners.values() if runner.pipeline.state is not CameraState.ENDED]

    def open_live_cameras(self, active: ActiveConfig) -> None:
        """Open each live camera of `active` that has no runner."""
        for name, camera in active.config.cameras.items():
            if is_live_source(camera) and name not in self._runners:
                assert active.detector
                source = LiveCamera(name, camera, self.frame_ready)
                self._sources[name] = source
                self._runners[name] = LiveCameraRunner(active.config, name, active.detector, source, self._clock)

    def apply_reload(self, previous: ActiveConfig, active: ActiveConfig) -> list[Message]:
        """Switch to `active`. A camera whose source is unchanged keeps its connection and its tracks."""
        assert previous.detector
        assert active.detector
        messages: list[Message] = []
        for runner in self.get_active_runners():
            name = runner.pipeline.name
            if _get_source_settings(previous, name) != _get_source_settings(active, name):
                # The final messages are subject to the new privacy settings.
                final_config = previous.config.model_copy(update={"privacy": active.config.privacy})
                messages += runner.reconfigure(final_config, previous.detector)
                messages += runner.finish_stream()
                del self._runners[name]
                self._stopped_sources.append(self._sources.pop(name))
            elif _get_pipeline_settings(previous, name) != _get_pipeline_settings(active, name):
                messages += runner.reconfigure(active.config, active.detector)
        self._stopped_sources = [source for source in self._stopped_sources if not source.close(timeout_seconds=0)]
        self.open_live_cameras(active)
        return messages

    def close(self) -> None:
        sources = [*self._sources.values(), *self._stopped_sources]
        for source in sources:
            source.request_stop()
        for source in sources:
            source.close()


def _get_source_settings(active: ActiveConfig, camera_name: str) -> list[object] | None:
    """Return what the camera's connection depends on, or None if the camera is not configured."""
    camera = active.config.cameras.get(camera_name)
    if camera is None:
        return None
    if not is_live_source(camera):
        return [camera.source]
    source_keys = [key for key in SourceConfig.model_fields if key != "stabilize"]
    return [active.secrets.camera_sources[camera_name], *(getattr(camera, key) for key in source_keys)]


def _get_pipeline_settings(active: ActiveConfig, camera_name: str) -> list[object]:
    """Return what the camera's pipeline depends on: everything but the other cameras."""
    config = active.config
    return [active.detector, config.model_copy(update={"cameras": {camera_name: config.cameras[camera_name]}})]
