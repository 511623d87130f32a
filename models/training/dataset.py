"""A prepared set of training images: NAME.images holds the encoded images, and NAME.json their labels.

A label table has shape (n, 6): class id, x1, y1, x2, y2 in pixels, and a state. A detection table has the same shape,
with a score in place of the state.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge_tracker.datatypes.classes import CLASS_GROUPS, CLASS_NAMES

FORMAT_VERSION = 1
# Taken from the end of each set, because adjacent images are often near-duplicates.
HELD_OUT_FRACTION = 0.03

CLASS_COLUMN = 0
BOX_COLUMNS = slice(1, 5)
STATE_COLUMN = 5
SCORE_COLUMN = 5
COLUMN_COUNT = 6

PADDING = 0
IGNORED = 1  # a detection of the same class group inside the box is neither true nor false
POSITIVE = 2

CLASS_COUNT = len(CLASS_NAMES)
ANY_CLASS = CLASS_COUNT  # the class id of an ignored box that applies to every class


@dataclass(frozen=True)
class LabeledImage:
    encoded_image: bytes
    size: tuple[int, int]  # width and height in pixels
    labels: np.ndarray  # a label table
    # (CLASS_COUNT,) loss weight of the background: 1 where all objects of the class are known to be labeled.
    negative_weights: np.ndarray

    def decode_image(self) -> np.ndarray:
        """Return the (height, width, 3) BGR pixels."""
        return np.asarray(cv2.imdecode(np.frombuffer(self.encoded_image, np.uint8), cv2.IMREAD_COLOR))

    def get_labels(self, state: int) -> np.ndarray:
        return self.labels[self.labels[:, STATE_COLUMN] == state]


def get_class_ids(table: np.ndarray) -> np.ndarray:
    return table[:, CLASS_COLUMN].astype(int)


def get_class_groups(table: np.ndarray) -> np.ndarray:
    """Return the class group of each row; that of ANY_CLASS is UNKNOWN_GROUP."""
    return CLASS_GROUPS[get_class_ids(table)]


def write_set(path: Path, images: Iterable[LabeledImage]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    all_images = list(images)
    path.with_suffix(".images").write_bytes(b"".join(image.encoded_image for image in all_images))
    _write_index(path.with_suffix(".json"), all_images)
    _get_model_labels_path(path).unlink(missing_ok=True)


def write_model_labels(path: Path, images: Sequence[LabeledImage]) -> None:
    """Store completed labels beside the set's own, which they replace in `read_set`."""
    _write_index(_get_model_labels_path(path), images)


def read_set(path: Path, *, use_model_labels: bool = True) -> list[LabeledImage]:
    index_path = _get_model_labels_path(path)
    if not (use_model_labels and index_path.exists()):
        index_path = path.with_suffix(".json")
    if not (index_path.exists() and path.with_suffix(".images").exists()):
        raise SystemExit(f"{path}: no prepared set of format {FORMAT_VERSION}; create it with training.prepare")
    index = json.loads(index_path.read_text())
    if index["version"] != FORMAT_VERSION:
        raise SystemExit(f"{index_path}: format {index['version']} is not supported; run training.prepare again")
    with path.with_suffix(".images").open("rb") as image_file:
        return [
            LabeledImage(
                encoded_image=image_file.read(entry["byte_count"]),
                size=tuple(entry["size"]),
                labels=np.array(entry["labels"], np.float32).reshape(-1, COLUMN_COUNT),
                negative_weights=np.array(entry["negative_weights"], np.float32),
            )
            for entry in index["images"]
        ]


def get_training_count(image_count: int) -> int:
    """Return how many leading images of a set are for training. The rest are held out for evaluation."""
    return image_count - int(HELD_OUT_FRACTION * image_count)


def _get_model_labels_path(path: Path) -> Path:
    return path.with_suffix(".model-labels.json")


def _write_index(index_path: Path, images: Sequence[LabeledImage]) -> None:
    entries = [
        {
            "byte_count": len(image.encoded_image),
            "size": image.size,
            "labels": image.labels.astype(float).round(1).tolist(),
            "negative_weights": image.negative_weights.astype(float).round(2).tolist(),
        }
        for image in images
    ]
    index_path.write_text(json.dumps({"version": FORMAT_VERSION, "images": entries}))
