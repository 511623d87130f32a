"""Locates the models that ship with the package."""

from __future__ import annotations

from pathlib import Path

from edge_tracker.config.detector import BUNDLED_MODEL_NAMES

_FILE_NAMES = {"small": "street.onnx"}  # one entry for each of BUNDLED_MODEL_NAMES
_PACKAGE_DIRECTORY = Path(__file__).parent  # in an installed wheel
_CHECKOUT_DIRECTORY = Path(__file__).parents[3] / "models"


def resolve_model_path(model: Path | None) -> Path:
    """Return the file that a value of `detector.model` selects: a bundled model's name, a path, or None."""
    name = str(model or BUNDLED_MODEL_NAMES[0])
    if name not in _FILE_NAMES:
        return Path(name)
    packaged_path = _PACKAGE_DIRECTORY / _FILE_NAMES[name]
    return packaged_path if packaged_path.exists() else _CHECKOUT_DIRECTORY / _FILE_NAMES[name]
