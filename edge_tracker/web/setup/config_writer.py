"""Writes a camera's geometry to the last configuration file. The result is validated, then replaces it atomically."""

from __future__ import annotations

import contextlib
import copy
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from edge_tracker.config import CameraConfig, load_config
from edge_tracker.errors import UserError
from edge_tracker.web.setup.shapes import GEOMETRY_KEYS, Geometry, ShapeSet, dump_geometry
from edge_tracker.web.setup.yaml_editor import KeyPath, rename_keys, update_value

BYTE_ORDER_MARK = "\ufeff"
# The mappings of a camera whose keys are the names of each type of shape.
NAMED_MAPPINGS: dict[str, list[KeyPath]] = {
    "line": [("lines",), ("line_directions",)],
    "zone": [("zones",)],
    "arm": [("intersection", "arms"), ("intersection", "compass"), ("intersection", "sumo_edges")],
    "corner": [("intersection", "corners")],
}

Renames = dict[KeyPath, dict[str, str]]  # for each mapping, the new names by old name


def list_renames(shape_set: ShapeSet) -> Renames:
    renames: Renames = {}
    for shape in shape_set.shapes:
        if shape.saved_name and shape.saved_name != shape.name:
            for key_path in NAMED_MAPPINGS.get(shape.type, []):
                renames.setdefault(key_path, {})[shape.saved_name] = shape.name
    return renames


def save_geometry(
    config_paths: Sequence[Path],
    camera_name: str,
    old_geometry: Geometry,
    new_geometry: Geometry,
    *,
    source: str | None = None,
    renames: Renames | None = None,
) -> None:
    """Change the geometry of `camera_name` from `old_geometry`, which the page loaded, to `new_geometry`.

    `source` is written too, unless it is None. The keys in `renames` keep their positions and comments.
    """
    *base_paths, config_path = config_paths
    saved_geometries = _load_geometries(config_paths if config_path.exists() else base_paths)
    if saved_geometries.get(camera_name, dump_geometry(CameraConfig())) != old_geometry:
        raise UserError(f"{config_path}: camera {camera_name!r} has changed since the page was opened; reload the page")
    expected_geometries = {**saved_geometries, camera_name: new_geometry}

    target_path = config_path.resolve()  # A symbolic link must remain one.
    try:
        old_text = target_path.read_bytes().decode() if target_path.exists() else ""
        new_text = _edit_text(old_text, camera_name, old_geometry, new_geometry, source, renames or {})
        with tempfile.TemporaryDirectory(dir=target_path.parent) as temporary_directory:
            temporary_path = Path(temporary_directory, target_path.name)
            _write_synced_file(temporary_path, new_text.encode())
            if _load_geometries([*base_paths, temporary_path]) != expected_geometries:
                raise ValueError("a changed shape is defined in an earlier file or a YAML anchor; change it there")
            if target_path.exists():
                _copy_permissions(target_path, temporary_path)
            temporary_path.replace(target_path)
    except yaml.YAMLError:
        raise UserError(f"{config_path}: not saved: its YAML structure cannot be edited automatically") from None
    except OSError as error:
        raise UserError(f"{config_path}: not saved: {error.strerror or error}") from None
    except ValueError as error:
        raise UserError(f"{config_path}: not saved: {error}") from None


def _load_geometries(config_paths: Sequence[Path]) -> dict[str, Geometry]:
    return {name: dump_geometry(camera) for name, camera in load_config(*config_paths).cameras.items()}


def _edit_text(
    file_text: str,
    camera_name: str,
    old_geometry: Geometry,
    new_geometry: Geometry,
    new_source: str | None,
    renames: Renames,
) -> str:
    """Return the edited `file_text`, with the same byte order mark and line endings."""
    prefix = BYTE_ORDER_MARK if file_text.startswith(BYTE_ORDER_MARK) else ""
    line_ending = "\r\n" if "\r\n" in file_text else "\n"
    text = file_text.removeprefix(prefix).replace("\r\n", "\n")
    text = update_value(text, ("cameras", camera_name, "source"), None, new_source)
    old_geometry = copy.deepcopy(old_geometry)
    for key_path, new_names in renames.items():
        mapping = old_geometry
        for key in key_path:
            mapping = mapping.get(key, {})
        text = _rename_entries(text, ("cameras", camera_name, *key_path), mapping, new_names)
    for key in GEOMETRY_KEYS:
        text = update_value(text, ("cameras", camera_name, key), old_geometry.get(key), new_geometry.get(key))
    return prefix + text.replace("\n", line_ending)


def _rename_entries(text: str, key_path: KeyPath, mapping: dict[str, object], new_names: dict[str, str]) -> str:
    """Rename keys both in `text` and in `mapping`, its value at `key_path`. A replaced entry is deleted."""
    kept_entries = {
        name: value for name, value in mapping.items() if name in new_names or name not in new_names.values()
    }
    text = rename_keys(update_value(text, key_path, mapping, kept_entries), key_path, new_names)
    mapping.clear()
    mapping.update({new_names.get(name, name): value for name, value in kept_entries.items()})
    return text


def _write_synced_file(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _copy_permissions(source_path: Path, destination_path: Path) -> None:
    """Copy the mode and, if this process is permitted to, the owner and the group."""
    status = source_path.stat()
    destination_path.chmod(status.st_mode)
    with contextlib.suppress(PermissionError):
        os.chown(destination_path, status.st_uid, status.st_gid)
