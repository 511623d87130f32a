"""Describes validation errors. A description quotes no value, since it may be a password."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edge_tracker.config.keys import get_keys_by_section, get_section_keys
from edge_tracker.config.yaml_reader import Settings

MAX_REPORTED_ERRORS = 5
MIN_SUGGESTION_SIMILARITY = 0.75  # difflib's ratio. Unrelated words such as timezone and timeout reach 0.7.

Location = Sequence[str | int]  # keys and list indices


def describe_validation_error(error: ValidationError, settings_by_file: Mapping[Path, Settings]) -> str:
    """Return one line, with `FILE: key.path: reason` for each of the first errors."""
    descriptions = []
    for details in error.errors(include_input=False)[:MAX_REPORTED_ERRORS]:
        location = [part for part in details["loc"] if part != "[key]"]
        file_names = ", ".join(map(str, _find_defining_files(location, settings_by_file)))
        description = _describe_error_details(details, location)
        descriptions.append(f"{file_names}: {description}" if file_names else description)
    return "; ".join(descriptions)


def _find_defining_files(location: Location, settings_by_file: Mapping[Path, Settings]) -> list[Path]:
    """Return the last file that sets the value at `location`, or all files that contribute to the section there."""
    values = dict[Path, Any](settings_by_file)
    for key in location:
        child_values = {path: value[key] for path, value in values.items() if isinstance(value, dict) and key in value}
        if not child_values:
            break
        values = child_values
    paths = list(values)
    is_section = all(isinstance(value, dict) for value in values.values())
    return paths if is_section else paths[-1:]


def _describe_error_details(details: Mapping[str, Any], location: Location) -> str:
    """Format one entry of `ValidationError.errors()` as `key.path: reason`."""
    if details["type"] == "extra_forbidden":
        return _describe_unknown_key(location[:-1], key=str(location[-1]))

    exceeds_one = details["type"] == "less_than_equal" and details["ctx"]["le"] == 1
    if exceeds_one and isinstance(location[-1], int):  # a coordinate, probably in pixels
        reason = "points are fractions of the frame, from 0 to 1"
    else:
        reason = details["msg"].removeprefix("Value error, ")
    return f"{_format_location(location)}: {reason}" if location else reason


def _describe_unknown_key(section_location: Location, key: str) -> str:
    if ":" in key or " " in key:
        # YAML parses `{password:secret}` as a single key, so only its first word is safe to print.
        first_word = key.replace(":", " ").strip().partition(" ")[0]
        return f"{_format_location([*section_location, first_word])}: needs a colon and a space after it"

    key_path = _format_location([*section_location, key])
    section_keys = get_section_keys(section_location)
    other_sections = [".".join(path) or "the top level" for path, keys in get_keys_by_section().items() if key in keys]
    if other_sections:
        return f"{key_path}: unknown key in this section (it belongs in {' or '.join(other_sections)})"
    suggestions = difflib.get_close_matches(key.lower(), section_keys, n=1, cutoff=MIN_SUGGESTION_SIMILARITY)
    suggestions = suggestions or [section_key for section_key in section_keys if section_key.startswith(f"{key}_")]
    if suggestions:
        return f"{key_path}: unknown key (did you mean {' or '.join(suggestions)}?)"
    return f"{key_path}: unknown key (the keys of this section are {', '.join(sorted(section_keys))})"


def _format_location(location: Location) -> str:
    return ".".join(map(str, location))
