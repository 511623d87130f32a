"""Stores the last configuration that ran, and a copy of its model, for a start with invalid files.

The file `last-good.json` holds the merged settings, including passwords that are written in the configuration, and is
readable by its owner only. A disk error is logged, and never stops the daemon from counting.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edge_tracker.config.yaml_reader import Settings

FORMAT_VERSION = 1
SETTINGS_FILE_NAME = "last-good.json"
MODELS_DIRECTORY_NAME = "last-good-models"
OWNER_ONLY_MODE = 0o600

logger = logging.getLogger(__name__)


class LastGoodConfig(NamedTuple):
    settings: Settings
    model_path: Path | None  # the stored copy, or None if there is none


class LastGoodStore:
    """Settings that were saved for other `config_paths` are ignored, since they describe another sensor."""

    def __init__(self, state_directory: Path, config_paths: Sequence[Path]) -> None:
        self._settings_path = state_directory / SETTINGS_FILE_NAME
        self._models_directory = state_directory / MODELS_DIRECTORY_NAME
        self._config_paths = [os.path.abspath(path) for path in config_paths]  # noqa: PTH100 - keeps symbolic links

    def load_config(self) -> LastGoodConfig | None:
        """Return None if nothing usable is stored."""
        try:
            document = json.loads(self._settings_path.read_bytes())
            if document["format"] != FORMAT_VERSION or document["config_paths"] != self._config_paths:
                return None
            model_path = self._models_directory / document["model_digest"] / document["model_name"]
            return LastGoodConfig(document["settings"], model_path if model_path.is_file() else None)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save_config(self, settings: Settings, model_digest: str, model_name: str) -> None:
        """Replace the stored settings atomically, and delete the copies of all other models."""
        document = {
            "format": FORMAT_VERSION,
            "config_paths": self._config_paths,
            "settings": settings,
            "model_digest": model_digest,
            "model_name": model_name,
        }
        try:
            self._write_settings_file(json.dumps(document).encode())
        except OSError as error:
            logger.warning("%s: %s; there is no fallback for the next start", self._settings_path, error.strerror)
            # The previous settings may publish more than these.
            with contextlib.suppress(OSError):
                self._settings_path.unlink()
        for directory in self._models_directory.glob("*"):
            if directory.name != model_digest:
                shutil.rmtree(directory, ignore_errors=True)

    def save_model(self, model_digest: str, model_paths: Sequence[Path]) -> None:
        """Copy the files of a model, because an update may overwrite them with invalid ones."""
        directory = self._models_directory / model_digest
        try:
            directory.mkdir(parents=True, exist_ok=True)
            for path in model_paths:
                if not (directory / path.name).exists():
                    _write_atomically(directory / path.name, path.read_bytes())
        except OSError as error:
            logger.warning("%s: %s; the model was not copied for a fallback", directory, error.strerror)

    def _write_settings_file(self, content: bytes) -> None:
        is_unchanged = self._settings_path.is_file() and self._settings_path.read_bytes() == content
        if not is_unchanged:
            _write_atomically(self._settings_path, content)


def _write_atomically(path: Path, content: bytes) -> None:
    temporary_path = path.with_name(f"{path.name}.partial")
    temporary_path.touch(OWNER_ONLY_MODE)
    with temporary_path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)
