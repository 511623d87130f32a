"""Maps a model's class indices to the class ids of road users."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.errors import ConfigError

LABEL_SYNONYMS = {
    "person": "pedestrian",
    "people": "pedestrian",
    "cyclist": "bicycle",
    "motorbike": "motorcycle",
    "motor": "motorcycle",
    "van": "car",
    "taxi": "car",
    "lorry": "truck",
}
AMBIGUOUS_LABELS = {"bike", "scooter", "two-wheeler", "vehicle"}  # road users that fit more than one class

# COCO's 80 classes are numbered either contiguously from 0, or from 1 to 90 with gaps (91 scores per box).
COCO_CLASS_COUNT = 80
SPARSE_COCO_CLASS_COUNT = 91
COCO_LABELS = {0: "person", 1: "bicycle", 2: "car", 3: "motorcycle", 5: "bus", 7: "truck"}
SPARSE_COCO_LABELS = {index + 1: label for index, label in COCO_LABELS.items()}

MAX_METADATA_CHARACTERS = 200_000
MAX_CLASS_INDEX_DIGITS = 5


def parse_labels(metadata_value: str | None) -> dict[int, str]:
    """Parse a model's `names` metadata: a Python or JSON list of labels, or a mapping from class index to label.

    Returns the labels by class index, or an empty dict if `metadata_value` is missing or malformed.
    """
    if metadata_value is None:
        return {}
    try:
        labels = ast.literal_eval(metadata_value[:MAX_METADATA_CHARACTERS])
        indexed_labels = labels.items() if isinstance(labels, dict) else enumerate(labels)
        return {int(index): str(label) for index, label in indexed_labels}
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return {}


def build_class_mapping(
    labels: dict[int, str], class_count: int | None, configured_classes: Mapping[str, str]
) -> dict[int, int]:
    """Return the road user class id for each of the model's class indices that has one.

    Args:
        labels: the model's labels by class index; empty if it has none.
        class_count: the number of class scores per box, if the model's outputs show it.
        configured_classes: `detector.classes`, which maps a label or a class index to a class name or "ignore".
    """
    if labels and class_count not in (None, len(labels)):
        raise ConfigError(
            f"the model has {len(labels)} labels but {class_count} scores per box, so it is not a plain box detector"
        )
    class_count = class_count or len(labels)
    if not labels and not any(key.isdecimal() for key in configured_classes):
        labels = _infer_coco_labels(class_count)

    normalized_labels = {index: _normalize_label(label) for index, label in labels.items()}
    class_names = {index: LABEL_SYNONYMS.get(label, label) for index, label in normalized_labels.items()}
    for key, class_name in configured_classes.items():
        for index in _resolve_class_key(key, normalized_labels, class_count):
            class_names[index] = class_name

    ambiguous_labels = AMBIGUOUS_LABELS.intersection(class_names.values())
    if ambiguous_labels:
        example = ", ".join(f"{label}: ..." for label in sorted(ambiguous_labels))
        raise ConfigError(
            f"the model has ambiguous labels: set detector.classes to {{{example}}}, "
            f"where each value is one of {', '.join(CLASS_NAMES)} or ignore"
        )
    class_mapping = {
        index: CLASS_NAMES.index(class_name)
        for index, class_name in class_names.items()
        if class_name in CLASS_NAMES and index >= 0
    }
    if not class_mapping:
        reason = "none of the model's labels is a road user" if labels else "the model has no class labels"
        raise ConfigError(f"{reason}: set detector.classes, for example to {{0: pedestrian, 2: car}}")
    return class_mapping


def _infer_coco_labels(class_count: int) -> dict[int, str]:
    if class_count == COCO_CLASS_COUNT:
        return COCO_LABELS
    if class_count == SPARSE_COCO_CLASS_COUNT:
        return SPARSE_COCO_LABELS
    return {}


def _normalize_label(label: str) -> str:
    return label.strip().lower()


def _resolve_class_key(key: str, normalized_labels: dict[int, str], class_count: int) -> list[int]:
    """Return the class indices that a `detector.classes` key refers to. `class_count` is 0 if it is unknown."""
    indices = [index for index, label in normalized_labels.items() if label == _normalize_label(key)]
    if indices:
        return indices
    is_index = key.isdecimal() and len(key) <= MAX_CLASS_INDEX_DIGITS
    if is_index and (not class_count or int(key) < class_count):
        return [int(key)]
    raise ConfigError(f"detector.classes: the model has no class {key!r}")
