"""Lists the configuration keys by inspecting the models."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, get_args, get_origin

from edge_tracker.config.models import Config

WILDCARD = "NAME"  # in a section's path: a name chosen by the user, or a list index

SectionPath = tuple[str, ...]


@functools.cache
def get_keys_by_section() -> dict[SectionPath, tuple[str, ...]]:
    """Return the keys of `Config` and of each section nested in it, by paths such as ("cameras", WILDCARD)."""
    return dict(_iterate_sections(Config, section_path=()))


@functools.cache
def get_known_keys() -> frozenset[str]:
    """Return the keys of all sections."""
    return frozenset(key for keys in get_keys_by_section().values() for key in keys)


def get_section_keys(key_path: Sequence[object]) -> tuple[str, ...]:
    """Return the keys of the section at `key_path`. There are none if its children are names chosen by the user."""
    for section_path, keys in get_keys_by_section().items():
        if len(section_path) == len(key_path) and all(map(_is_matching_part, section_path, key_path)):
            return keys
    return ()


def _is_matching_part(section_part: str, key: object) -> bool:
    return section_part in (WILDCARD, key)


def _iterate_sections(annotation: Any, section_path: SectionPath) -> Iterator[tuple[SectionPath, tuple[str, ...]]]:
    """Yield the path and keys of every model in a type annotation, such as `dict[Name, CameraConfig]`."""
    fields = {field.alias or name: field for name, field in getattr(annotation, "model_fields", {}).items()}
    if fields:
        yield section_path, tuple(fields)
    for key, field in fields.items():
        yield from _iterate_sections(field.annotation, (*section_path, key))
    is_container = get_origin(annotation) in (dict, tuple)
    for type_argument in get_args(annotation):
        yield from _iterate_sections(type_argument, (*section_path, WILDCARD) if is_container else section_path)
