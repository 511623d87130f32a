"""Merges configuration files and validates the result."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edge_tracker.config.keys import get_section_keys
from edge_tracker.config.models import Config
from edge_tracker.config.validation_errors import describe_validation_error
from edge_tracker.config.yaml_reader import UNSET, KeyPath, Settings, read_yaml_file
from edge_tracker.errors import ConfigError

# A section may have only one of these, so a later file's key replaces all of them.
PASSWORD_KEYS = ("password", "password_file", "password_env")


def load_config(*paths: Path, overrides: Settings | None = None) -> Config:
    """Return the defaults, overridden by each file in `paths` in order and then by `overrides`.

    A relative path in a file is resolved against that file's directory.
    """
    _, config = load_settings_and_config(paths, overrides)
    return config


def load_settings_and_config(paths: Iterable[Path], overrides: Settings | None = None) -> tuple[Settings, Config]:
    """Like `load_config`, but also return the merged settings, which consist of dicts, lists and strings."""
    file_settings = [(path, read_yaml_file(path)) for path in paths]
    merged_settings = merge_settings([*(settings for _, settings in file_settings), overrides or {}])
    return merged_settings, validate_settings(merged_settings, dict(file_settings))


def validate_settings(settings: Settings, settings_by_file: dict[Path, Settings] | None = None) -> Config:
    """Return the configuration, or raise a ConfigError that names the invalid files of `settings_by_file`."""
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise ConfigError(describe_validation_error(error, settings_by_file or {})) from None


def merge_settings(layers: Iterable[Settings]) -> Settings:
    """Merge `layers` key by key. Later layers override earlier ones."""
    merged_settings: Settings = {}
    for layer in layers:
        merged_settings = _merge_values(merged_settings, layer, key_path=())
    return merged_settings


def _merge_values(base: Any, override: Any, key_path: KeyPath) -> Any:
    """Merge two dicts recursively. For any other pair of values, `override` replaces `base`."""
    if isinstance(override, list):
        return [_merge_values(None, item, (*key_path, str(index))) for index, item in enumerate(override)]
    if not isinstance(override, dict):
        return override

    merged = dict(base) if isinstance(base, dict) else {}
    section_keys = get_section_keys(key_path)
    if any(key in section_keys and isinstance(override.get(key), str) for key in PASSWORD_KEYS):
        merged = {key: value for key, value in merged.items() if key not in PASSWORD_KEYS}
    for key, value in override.items():
        if value is UNSET and key in merged:
            del merged[key]
        elif value is not None and value is not UNSET:
            merged[key] = _merge_values(merged.get(key), value, (*key_path, key))
        elif key not in section_keys:
            # A name or an unknown key is validated even without a value. A known key without one is ignored, such as
            # a section whose lines are all commented out.
            merged.setdefault(key, {})
    return merged
