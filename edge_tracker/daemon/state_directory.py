"""The state directory: its lock, and the view file that holds each live camera's learned state.

A disk error is logged, and never stops the daemon from counting.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from edge_tracker.config.camera import CameraConfig, SourceConfig
from edge_tracker.config.credentials import split_credentials
from edge_tracker.config.geometry import LABEL_FIELDS
from edge_tracker.errors import UserError
from edge_tracker.pipeline.tracking_pipeline import LearnedState
from edge_tracker.privacy.path_usage import remove_path_usage
from edge_tracker.vision.stabilization.stabilizer import remove_reference_view

VIEW_FORMAT_VERSION = 2  # Version 1 has a subset of the arrays, and is read without conversion.
FORMAT_VERSION_KEY = "format"
VIEW_HASH_KEY = "setup"
VIEW_HASH_LENGTH = 16

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def lock_state_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`. A lock on the directory itself needs no disk space, and ends with the process."""
    with contextlib.ExitStack() as stack:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{directory}: in use by another edge-tracker; give each its own state_dir") from None
        except OSError as error:
            logger.warning("%s: %s; no state will persist across restarts", directory, error.strerror)
        yield


class ViewFile:
    """The file `view-NAME.npz`, which keeps a live camera's learned state across restarts."""

    def __init__(self, state_directory: Path, camera_name: str, camera: CameraConfig) -> None:
        self._path = state_directory / f"view-{camera_name}.npz"
        self._view_hash = compute_view_hash(camera)

    def load_learned_state(self) -> LearnedState:
        arrays = load_view_file(self._path)
        if str(arrays.get(VIEW_HASH_KEY)) != self._view_hash:
            # Changed geometry or a changed source means that an operator has accepted the current view. It becomes
            # the new reference for shift detection, and the path statistics of the old view are dropped.
            return remove_path_usage(remove_reference_view(arrays))
        return arrays

    def save_learned_state(self, learned_state: LearnedState) -> None:
        save_view_file(self._path, {**learned_state, VIEW_HASH_KEY: self._view_hash})


def compute_view_hash(camera: CameraConfig) -> str:
    """Hash the camera's geometry without labels, and its source without credentials.

    View files store the result. A change to the names, order or defaults of CameraConfig's fields changes it, and
    would discard every camera's reference view on upgrade.
    """
    geometry_json = camera.model_dump_json(exclude={**dict.fromkeys(SourceConfig.model_fields, True), **LABEL_FIELDS})
    source = split_credentials(camera.source or "").url
    return hashlib.sha256((geometry_json + source).encode()).hexdigest()[:VIEW_HASH_LENGTH]


def load_view_file(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays that `save_view_file` was given, or an empty dict if the file is missing or corrupt."""
    try:
        with path.open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        format_version = int(arrays.pop(FORMAT_VERSION_KEY))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except Exception:  # A corrupt archive can raise almost any exception type.
        logger.warning("%s: cannot be read; the camera's view will be learned again", path)
        return {}
    if format_version > VIEW_FORMAT_VERSION:
        raise UserError(f"{path}: written by a newer edge-tracker (format {format_version}); upgrade, or move the file")
    return arrays


def save_view_file(path: Path, arrays: Mapping[str, Any]) -> None:
    """Replace the file at `path` atomically."""
    temporary_path = path.with_suffix(".partial")
    try:
        with temporary_path.open("wb") as file:
            np.savez_compressed(file, **{FORMAT_VERSION_KEY: VIEW_FORMAT_VERSION, **arrays})
        temporary_path.replace(path)
    except OSError as error:
        logger.warning("%s: %s; the camera's learned state was not saved", path, error.strerror)
