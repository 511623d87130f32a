"""The checks of `check` without `--live`: the files that a configuration refers to. They open no connection."""

from __future__ import annotations

import os
from collections.abc import Iterator

from edge_tracker.config import CameraConfig, Config
from edge_tracker.config.detector import DetectorConfig
from edge_tracker.config.mqtt import MqttConfig
from edge_tracker.config.yaml_reader import FILE_KEY_SUFFIX
from edge_tracker.daemon.check_results import CheckResult, CheckStatus
from edge_tracker.daemon.credentials import resolve_secrets


def run_file_checks(config: Config) -> Iterator[tuple[str, CheckResult]]:
    """Yield the subject and result of each check. Raise ConfigError if `run` would reject a model or a secret.

    An absent secret is a warning, because a fleet's files are also checked on machines that do not have its secrets.
    """
    sections: dict[str, MqttConfig | CameraConfig] = {
        f"cameras.{name}": camera for name, camera in config.cameras.items()
    }
    if config.mqtt:
        sections["mqtt"] = config.mqtt
    incomplete_key_paths = set()
    for key_path, section in sections.items():
        for description in _describe_absent_secrets(section):
            incomplete_key_paths.add(key_path)
            yield "secrets", CheckResult(CheckStatus.WARNING, f"{key_path}.{description}; `run` would fail here")
    cameras = {name: camera for name, camera in config.cameras.items() if f"cameras.{name}" not in incomplete_key_paths}
    mqtt_config = None if "mqtt" in incomplete_key_paths else config.mqtt
    resolve_secrets(config.model_copy(update={"cameras": cameras, "mqtt": mqtt_config}))

    # On the CPU, because a GPU can take minutes to build an engine, and the files may be for another machine.
    cpu_config = config.detector.model_copy(update={"provider": "cpu"})
    if cpu_config != DetectorConfig(provider="cpu"):
        from edge_tracker.daemon.model_loading import load_detector  # Keeps ONNX Runtime out of most checks.

        detector = load_detector(cpu_config, state_directory=None)
        yield "model", CheckResult(CheckStatus.OK, f"{detector.digest}, {detector.path}")


def _describe_absent_secrets(section: MqttConfig | CameraConfig) -> Iterator[str]:
    if section.password_env and section.password_env not in os.environ:
        yield "password_env: the environment variable is not set"
    for key, path in section:
        if key.endswith(FILE_KEY_SUFFIX) and path and not os.access(path, os.R_OK):
            yield f"{key}: {path} is missing or unreadable"
