"""Recovers the valid privacy settings of an invalid configuration, so that a fallback cannot publish more."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from edge_tracker.config.camera import CameraConfig
from edge_tracker.config.loader import merge_settings
from edge_tracker.config.privacy import PrivacyConfig
from edge_tracker.config.yaml_reader import Settings, read_valid_sections, read_yaml_file
from edge_tracker.errors import ConfigError

LEVELS_BY_STRICTNESS = ("live", "tracks", "counts")  # For the numeric privacy keys, a larger value is stricter.


class RecoveredSettings(NamedTuple):
    settings: Settings  # not validated
    is_complete: bool  # False if a file, or a section of one, could not be parsed


def recover_settings(paths: Iterable[Path]) -> RecoveredSettings:
    """Merge every section of the files that can be parsed."""
    layers = []
    is_complete = True
    for path in paths:
        try:
            layers.append(read_yaml_file(path))
        except ConfigError:
            layers.extend(read_valid_sections(path))
            is_complete = False
    return RecoveredSettings(merge_settings(layers), is_complete)


def tighten_privacy(valid_settings: Settings, recovered: RecoveredSettings) -> Settings:
    """Return `valid_settings`, with each valid privacy key of `recovered` that is stricter, and its valid masks."""
    settings = copy.deepcopy(valid_settings)
    current_privacy = PrivacyConfig.model_validate(settings.get("privacy", {}))
    for key, value in _get_valid_privacy_values(recovered).items():
        if _get_strictness(key, value) > _get_strictness(key, getattr(current_privacy, key)):
            settings.setdefault("privacy", {})[key] = value

    recovered_cameras = _get_section(recovered.settings, "cameras")
    for camera_name, camera_settings in settings.get("cameras", {}).items():
        _add_valid_masks(camera_settings, _get_section(recovered_cameras, camera_name).get("masks"))
    return settings


def _get_section(settings: Settings, key: str) -> Settings:
    section = settings.get(key)
    return section if isinstance(section, dict) else {}


def _get_valid_privacy_values(recovered: RecoveredSettings) -> dict[str, Any]:
    """Validate each key by itself. An absent key has its default, unless it may be in an unparsed section."""
    section = _get_section(recovered.settings, "privacy")
    values = PrivacyConfig().model_dump() if recovered.is_complete else {}
    for key, value in section.items():
        try:
            values[key] = getattr(PrivacyConfig.model_validate({key: value}), key)
        except ValidationError:
            values.pop(key, None)
    return values


def _get_strictness(key: str, value: Any) -> float:
    return LEVELS_BY_STRICTNESS.index(value) if key == "level" else value


def _add_valid_masks(camera_settings: Settings, candidate_masks: Any) -> None:
    if not isinstance(candidate_masks, list):
        return
    known_masks = set(CameraConfig.model_validate(camera_settings).masks)
    for candidate_mask in candidate_masks:
        try:
            [mask] = CameraConfig.model_validate({"masks": [candidate_mask]}).masks
        except ValidationError:
            continue
        if mask not in known_masks:
            known_masks.add(mask)
            camera_settings.setdefault("masks", []).append(candidate_mask)
