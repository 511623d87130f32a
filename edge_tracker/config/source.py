"""The files and command line arguments of a daemon's configuration, kept for reloading, and its hash."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from edge_tracker.config.credentials import split_credentials
from edge_tracker.config.loader import load_settings_and_config, validate_settings
from edge_tracker.config.models import Config
from edge_tracker.config.yaml_reader import Settings
from edge_tracker.errors import ConfigError

CONFIG_HASH_LENGTH = 16
_SECRET_PARAMETER_PATTERN = r"(?i)(pass|pwd|token|key|auth|sig|secret)[\w-]*=[^&;]*"


class LoadedConfig(NamedTuple):
    settings: Settings  # the merged files, without the command line's SOURCE
    config: Config


@dataclass(frozen=True)
class ConfigSource:
    """The command line's --config files, SOURCE and --camera."""

    paths: tuple[Path, ...]
    source: str | None = None
    camera_name: str | None = None

    def load_files(self) -> LoadedConfig:
        """Read the files. Raise ConfigError unless they are valid and every camera has a source."""
        settings, config = load_settings_and_config(self.paths)
        return LoadedConfig(settings, self._select_cameras(config))

    def load_settings(self, settings: Settings) -> LoadedConfig:
        """Like `load_files`, with `settings` instead of the files' contents."""
        return LoadedConfig(settings, self._select_cameras(validate_settings(settings)))

    def _select_cameras(self, config: Config) -> Config:
        if self.source:
            return config.override_source(self.source, self.camera_name)
        if not config.cameras:
            raise ConfigError("no camera is configured: pass a SOURCE, or a --config with cameras")
        config.require_sources()
        return config


def compute_config_hash(config: Config) -> str:
    """Hash the values that are set, regardless of comments, key order and number formats.

    The hash is published, so it excludes passwords: it could otherwise be used to test guesses.
    """
    values = _remove_url_secrets(config.model_dump(mode="json", exclude_unset=True))  # masks each `password`
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:CONFIG_HASH_LENGTH]


def _remove_url_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _remove_url_secrets(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_remove_url_secrets(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return re.sub(_SECRET_PARAMETER_PATTERN, "", split_credentials(value).url)
    return value
