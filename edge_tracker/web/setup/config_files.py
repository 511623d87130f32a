"""The --config files of `setup`, combined with its SOURCE arguments."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from edge_tracker.config import CameraConfig, Config, load_config
from edge_tracker.config.credentials import split_credentials
from edge_tracker.errors import ConfigError
from edge_tracker.vision.sources.recordings import is_recording
from edge_tracker.web.setup.config_writer import Renames, save_geometry
from edge_tracker.web.setup.shapes import Geometry


class ConfigFiles:
    """Edits the last of `paths`. If there are `sources`, they override the camera's, and that file may be new."""

    def __init__(self, paths: Sequence[Path], sources: Sequence[str], camera_name: str | None) -> None:
        self.edited_path = paths[-1]
        self._directory = self.edited_path.resolve().parent
        if not self._directory.is_dir():
            raise ConfigError(f"--config: the directory {self._directory} does not exist, so nothing could be saved")
        if len(sources) > 1 and not all(map(is_recording, sources)):
            raise ConfigError("SOURCE: a stream or a camera device must be the only source")
        self._paths = paths
        self._sources = sources
        self._requested_camera_name = camera_name
        self.reload_config()
        self.default_camera_name = camera_name or next(iter(self.config.cameras))

    def reload_config(self) -> None:
        camera_name = self._requested_camera_name
        if self._sources:
            paths = self._paths if self.edited_path.exists() else self._paths[:-1]
            # The override adds the camera if the files do not have it yet.
            saved_config = load_config(*paths, overrides={"cameras": {camera_name: {}}} if camera_name else {})
            config = saved_config.override_source(self._sources[0], camera_name)
        else:
            saved_config = load_config(*self._paths)
            config = saved_config
        if not config.cameras:
            raise ConfigError("no camera is configured: pass a SOURCE, or a --config with cameras")
        if camera_name and camera_name not in config.cameras:
            raise ConfigError(f"--camera: the configuration has no camera named {camera_name!r}")
        config.require_sources()
        self.config: Config = config
        self._saved_cameras = saved_config.cameras

    def save_camera(self, camera_name: str, old_geometry: Geometry, new_geometry: Geometry, renames: Renames) -> None:
        new_source = self._get_new_source(camera_name)
        save_geometry(self._paths, camera_name, old_geometry, new_geometry, source=new_source, renames=renames)
        self.reload_config()

    def list_notices(self, camera_name: str) -> list[str]:
        """Return what the user should know about saving before they start to draw."""
        notices = []
        if not os.access(self._directory, os.W_OK):
            notices.append(f"Saving will fail: this user cannot write to {self._directory}. Start setup as its owner.")
        saved_source = self._saved_cameras.get(camera_name, CameraConfig()).source
        if len(self._sources) > 1:
            notices.append("A configuration cannot list several files as its source, so pass them to run as well.")
        elif self._sources and not self._get_new_source(camera_name) and not self._is_shown_source(saved_source):
            notices.append(
                "The configuration has another source for this camera, and saving does not change it. "
                "To count the source that is shown here, pass it to run as well."
            )
        return notices

    def _is_shown_source(self, source: str | None) -> bool:
        if source and is_recording(source):
            return Path(source).resolve() == Path(self._sources[0]).resolve()
        return source is not None and _normalize_source(source) == _normalize_source(self._sources[0])

    def _get_new_source(self, camera_name: str) -> str | None:
        """Return the source to save: the only SOURCE, if the camera has none yet."""
        saved_camera = self._saved_cameras.get(camera_name, CameraConfig())
        if len(self._sources) != 1 or saved_camera.source or saved_camera.command:
            return None
        return _normalize_source(self._sources[0])


def _normalize_source(source: str) -> str:
    """Return an absolute path, or a URL without credentials."""
    return str(Path(source).absolute()) if is_recording(source) else split_credentials(source).url
