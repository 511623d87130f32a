"""The top-level configuration model and its small sections."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_state_path
from pydantic import Field, field_validator

from edge_tracker.config.camera import CameraConfig
from edge_tracker.config.detector import DetectorConfig
from edge_tracker.config.fields import MAX_NAME_LENGTH, ConfigModel, Name
from edge_tracker.config.mqtt import MqttConfig
from edge_tracker.config.privacy import PrivacyConfig
from edge_tracker.errors import ConfigError

SolverName = Literal["hierarchical", "flow", "mht"]

SECONDS_PER_DAY = 86_400
DEFAULT_TRACKING_DELAY_SECONDS = 5.0
DEFAULT_SOLVER: SolverName = "flow"
DEFAULT_CAMERA_NAME = "camera"
FALLBACK_SENSOR_ID = "sensor"
DEFAULT_METRICS_HOST = "127.0.0.1"


class OutboxConfig(ConfigModel):
    """The on-disk queue of messages that the broker has not acknowledged."""

    megabytes: float = Field(256, ge=0.1, le=100_000)
    flush_seconds: float = Field(5, ge=0.1, le=60)
    history_days: float = Field(30, ge=0, le=3650)  # acknowledged counts are kept this long, to be sent again


class CountsConfig(ConfigModel):
    bin_seconds: int = Field(900, ge=1, le=SECONDS_PER_DAY)

    @field_validator("bin_seconds")
    @classmethod
    def _validate_bin_seconds(cls, bin_seconds: int) -> int:
        if SECONDS_PER_DAY % bin_seconds != 0:
            raise ValueError("must divide a day evenly (60, 300, 900, 3600, ...), because bins are aligned to UTC")
        return bin_seconds


class AttentionConfig(ConfigModel):
    """The inference scheduler."""

    budget: float = Field(1.0, ge=0.05, le=100)  # detector input per camera, in megapixels per second


class TrackingConfig(ConfigModel):
    delay: float = Field(DEFAULT_TRACKING_DELAY_SECONDS, ge=0, le=30)  # seconds until a position is finalized
    solver: SolverName = DEFAULT_SOLVER


def _get_default_sensor_id() -> str:
    """Return the short hostname, converted to a valid name."""
    short_hostname = platform.node().partition(".")[0]
    sanitized = re.sub(r"[^\w-]", "-", short_hostname)
    return sanitized[:MAX_NAME_LENGTH].strip("-") or FALLBACK_SENSOR_ID


def _get_default_state_directory() -> Path:
    # systemd sets STATE_DIRECTORY to a colon-separated list.
    systemd_directory = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    return Path(systemd_directory or user_state_path("edge-tracker"))


def _get_default_metrics_port() -> Any:
    """Return the environment variable's text, or None. The field validates it and converts it to an integer."""
    return os.environ.get("EDGE_TRACKER_METRICS_PORT") or None


def _get_default_metrics_host() -> str:
    return os.environ.get("EDGE_TRACKER_METRICS_HOST") or DEFAULT_METRICS_HOST


class Config(ConfigModel):
    """The complete configuration of a sensor."""

    sensor_id: Name = Field(default_factory=_get_default_sensor_id)
    state_dir: Path = Field(default_factory=_get_default_state_directory)
    mqtt: MqttConfig | None = None
    outbox: OutboxConfig = OutboxConfig()
    health_seconds: float = Field(60, ge=1, le=SECONDS_PER_DAY)
    metrics_port: int | None = Field(default_factory=_get_default_metrics_port, validate_default=True, ge=1, le=65535)
    metrics_host: str = Field(default_factory=_get_default_metrics_host, min_length=1)  # the address to bind
    privacy: PrivacyConfig = PrivacyConfig()
    counts: CountsConfig = CountsConfig()
    detector: DetectorConfig = DetectorConfig()
    attention: AttentionConfig = AttentionConfig()
    tracking: TrackingConfig = TrackingConfig()
    cameras: dict[Name, CameraConfig] = Field({}, max_length=64)

    def require_sources(self) -> None:
        """Raise ConfigError if a camera has neither `source` nor `command`."""
        for camera_name, camera in self.cameras.items():
            if not (camera.source or camera.command):
                raise ConfigError(f"cameras.{camera_name}.source: missing; set it, or pass a SOURCE argument")

    def override_source(self, source: str, camera_name: str | None = None) -> Config:
        """Return a copy whose only camera is `camera_name`, reading from `source` (the command line's SOURCE).

        `camera_name` may be None if at most one camera is configured.
        """
        if camera_name is None and len(self.cameras) > 1:
            raise ConfigError(f"--camera must select the settings that apply to SOURCE: {', '.join(self.cameras)}")
        if camera_name is not None and camera_name not in self.cameras:
            raise ConfigError(f"--camera: the configuration has no camera named {camera_name!r}")
        camera_name = camera_name or next(iter(self.cameras), DEFAULT_CAMERA_NAME)
        camera = self.cameras.get(camera_name, CameraConfig())

        # A command that has a `source` decodes the stream piped to it, so it can also decode another URL.
        command = camera.command if camera.source and "://" in source else None
        camera = camera.model_copy(update={"source": source, "command": command})
        return self.model_copy(update={"cameras": {camera_name: camera}})
