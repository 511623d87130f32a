"""Selects the configuration and the model that run, at start-up and at each reload.

Rules:

1. The files are applied as a whole, or not at all.
2. If they or their model are invalid, the last good configuration and model run, and the error is reported.
3. That fallback takes every valid privacy setting of the files that is stricter than its own, and their valid masks.
4. A reload keeps the running values of RESTART_KEYS, and reports that a restart is required if they differ.
5. Only a configuration with a live camera has a fallback. A run on recordings fails instead.
"""

from __future__ import annotations

import contextlib
import logging
import os
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from edge_tracker.config import Config
from edge_tracker.config.fallback import RecoveredSettings, recover_settings, tighten_privacy
from edge_tracker.config.loader import validate_settings
from edge_tracker.config.source import ConfigSource, LoadedConfig, compute_config_hash
from edge_tracker.config.yaml_reader import Settings
from edge_tracker.daemon import model_loading
from edge_tracker.daemon.credentials import Secrets, resolve_secrets
from edge_tracker.daemon.last_good import LastGoodConfig, LastGoodStore
from edge_tracker.daemon.state_directory import lock_state_directory
from edge_tracker.errors import ConfigError, UserError, describe_os_error
from edge_tracker.protocol.schema import ReloadError
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.sources.reader import is_live_source

RESTART_KEYS = ("sensor_id", "state_dir", "mqtt", "outbox", "metrics_port", "metrics_host")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ActiveConfig:
    """A valid configuration, with everything that is needed to run it."""

    settings: Settings
    config: Config
    config_hash: str
    secrets: Secrets
    detector: Detector | None  # None if no camera is live; a recording may not need one
    model_file_versions: list[model_loading.FileVersion] | None  # None if `detector` was loaded from a stored copy
    reload_error: ReloadError | None = None


class _RejectedError(Exception):
    """The files cannot be applied."""

    def __init__(self, code: ReloadError, cause: UserError | OSError) -> None:
        super().__init__(describe_os_error(cause) if isinstance(cause, OSError) else str(cause))
        self.code = code
        self.cause = cause


def has_live_camera(config: Config) -> bool:
    return any(is_live_source(camera) for camera in config.cameras.values())


def load_at_start(source: ConfigSource, resources: contextlib.ExitStack) -> ActiveConfig:
    """Return the files' configuration or the fallback, or raise the files' error if there is no fallback.

    If the configuration needs its state directory, that stays locked until `resources` is closed.
    """
    try:
        loaded = source.load_files()
    except ConfigError as error:
        state_directory = _recover_state_directory(source)
        last_good = LastGoodStore(state_directory, source.paths).load_config()
        if last_good is None:
            raise
        resources.enter_context(lock_state_directory(state_directory))
        return _start_fallback(source, last_good, _RejectedError("invalid_config", error))

    config = loaded.config
    last_good = LastGoodStore(config.state_dir, source.paths).load_config()
    missing_source_error = _find_missing_source(config) if last_good and not source.source else None
    if has_live_camera(config) or config.mqtt or missing_source_error:
        resources.enter_context(lock_state_directory(config.state_dir))
    if last_good and missing_source_error:
        return _start_fallback(source, last_good, _RejectedError("invalid_config", missing_source_error))
    if not has_live_camera(config):
        return ActiveConfig(*loaded, compute_config_hash(config), resolve_secrets(config), None, None)
    try:
        return _activate_config(source, loaded)
    except _RejectedError as rejection:
        if last_good is None:
            raise rejection.cause from None
        return _start_fallback(source, last_good, rejection)


def load_at_reload(source: ConfigSource, running: ActiveConfig, cancellation: threading.Event) -> ActiveConfig:
    """Return the configuration that replaces `running`. This can take minutes, unless `cancellation` is set."""
    try:
        loaded, restart_keys = _load_reloadable_settings(source, running)
        active = _activate_config(source, loaded, running, cancellation)
    except _RejectedError as rejection:
        if cancellation.is_set():
            return running
        return _apply_fallback_rules(source, running, rejection)
    if active.secrets.broker != running.secrets.broker:
        restart_keys.append("the broker's password")
        active = replace(active, secrets=active.secrets._replace(broker=running.secrets.broker))
    if restart_keys:
        logger.warning("reloaded, except for %s; restart the daemon to apply that", ", ".join(restart_keys))
        return replace(active, reload_error="restart_required")
    logger.info("reloaded configuration %s", active.config_hash)
    return active


def _load_reloadable_settings(source: ConfigSource, running: ActiveConfig) -> tuple[LoadedConfig, list[str]]:
    """Return the files' configuration with the running values of RESTART_KEYS, and the keys that differed."""
    try:
        settings, config = source.load_files()
        _require_same_recordings(config, running.config)
        restart_keys = [key for key in RESTART_KEYS if getattr(config, key) != getattr(running.config, key)]
        settings = {key: value for key, value in settings.items() if key not in restart_keys}
        settings |= {key: value for key, value in running.settings.items() if key in restart_keys}
        if "mqtt" in restart_keys:
            # The new privacy settings are meant for the new broker, so the running destination must not get more.
            running_privacy = {"privacy": running.settings.get("privacy", {})}
            settings |= tighten_privacy(running_privacy, RecoveredSettings(settings, is_complete=True))
        return source.load_settings(settings), restart_keys
    except ConfigError as error:
        raise _RejectedError("invalid_config", error) from None


def _require_same_recordings(config: Config, running_config: Config) -> None:
    """Raise ConfigError unless the reload affects only live cameras. A mistyped URL is a path, and so a recording."""
    recordings, running_recordings = (
        {(name, camera.source) for name, camera in cameras.items() if not is_live_source(camera)}
        for cameras in (config.cameras, running_config.cameras)
    )
    if changed_recordings := recordings ^ running_recordings:
        name = min(name for name, _ in changed_recordings)
        raise ConfigError(f"cameras.{name}.source: a reload cannot add or remove a recording; expected a live camera")
    if not has_live_camera(config):
        raise ConfigError("cameras: a reload cannot remove the last live camera")


def _activate_config(
    source: ConfigSource,
    loaded: LoadedConfig,
    running: ActiveConfig | None = None,
    cancellation: threading.Event | None = None,
) -> ActiveConfig:
    """Read the secrets, load the model unless `running` already has it, and store the result as the last good one."""
    config = loaded.config
    try:
        secrets = resolve_secrets(config)
    except (UserError, OSError) as error:
        raise _RejectedError("invalid_config", error) from None
    try:
        file_versions = model_loading.get_model_file_versions(config.detector)
        if running and running.config.detector == config.detector and running.model_file_versions == file_versions:
            detector = running.detector
        else:
            if cancellation:
                model_loading.verify_model_in_subprocess(config.detector, config.state_dir, cancellation)
            detector = model_loading.load_detector(config.detector, config.state_dir)
    except (UserError, OSError) as error:
        raise _RejectedError("invalid_model", error) from None

    assert detector
    if not model_loading.is_bundled_model(config.detector):
        model_paths = model_loading.list_model_files(config.detector)
        LastGoodStore(config.state_dir, source.paths).save_model(detector.digest, model_paths)
    active = ActiveConfig(*loaded, compute_config_hash(config), secrets, detector, file_versions)
    _save_last_good(source, active)
    return active


def _start_fallback(source: ConfigSource, last_good: LastGoodConfig, rejection: _RejectedError) -> ActiveConfig:
    """Load `last_good`. If that fails too, raise the error of the files, which is the one to correct."""
    try:
        loaded = source.load_settings(last_good.settings)
        config = loaded.config
        if not has_live_camera(config):
            raise rejection.cause
        secrets = resolve_secrets(config)
        detector_config = config.detector.model_copy(update={"model": last_good.model_path or config.detector.model})
        detector = model_loading.load_detector(detector_config, config.state_dir)
    except (UserError, OSError):
        raise rejection.cause from None
    active = ActiveConfig(*loaded, compute_config_hash(config), secrets, detector, model_file_versions=None)
    return _apply_fallback_rules(source, active, rejection)


def _apply_fallback_rules(source: ConfigSource, last_good: ActiveConfig, rejection: _RejectedError) -> ActiveConfig:
    settings, config = source.load_settings(tighten_privacy(last_good.settings, recover_settings(source.paths)))
    config_hash = compute_config_hash(config)
    fallback = replace(last_good, settings=settings, config=config, config_hash=config_hash)
    _save_last_good(source, fallback)
    is_tightened = settings != last_good.settings
    detail = ", with the stricter privacy settings of the files" if is_tightened else ""
    logger.error("%s; running the last good configuration %s%s", str(rejection), config_hash, detail)
    return replace(fallback, reload_error=rejection.code)


def _save_last_good(source: ConfigSource, active: ActiveConfig) -> None:
    assert active.detector
    if source.paths:
        store = LastGoodStore(active.config.state_dir, source.paths)
        store.save_config(active.settings, active.detector.digest, active.detector.path.name)


def _find_missing_source(config: Config) -> ConfigError | None:
    """Return an error for a source that is neither live nor a file, such as a mistyped URL."""
    for name, camera in config.cameras.items():
        if not is_live_source(camera) and not os.path.exists(camera.source or ""):  # noqa: PTH110 - never raises
            return ConfigError(f"cameras.{name}.source: not a stream URL, a camera device or an existing file")
    return None


def _recover_state_directory(source: ConfigSource) -> Path:
    """Return the `state_dir` of invalid files, or the default if they have none that can be read."""
    state_directory = recover_settings(source.paths).settings.get("state_dir")
    settings = {"state_dir": state_directory} if isinstance(state_directory, str) else {}
    return validate_settings(settings).state_dir
