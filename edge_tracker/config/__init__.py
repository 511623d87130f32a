"""The YAML configuration: immutable pydantic models that reject unknown keys, and their loader."""

from edge_tracker.config.camera import CameraConfig
from edge_tracker.config.loader import load_config
from edge_tracker.config.models import Config

__all__ = ["CameraConfig", "Config", "load_config"]
