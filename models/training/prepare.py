"""Convert labeled images into a prepared set for training.

The source is a YOLO-format directory (images/ beside labels/, with this project's class ids), or a .jsonl.gz index of
images in git repositories. models/README.md describes both.
"""

from __future__ import annotations

import argparse
import gzip
import io
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.geometry import boxes

from .dataset import (
    ANY_CLASS,
    BOX_COLUMNS,
    CLASS_COUNT,
    COLUMN_COUNT,
    IGNORED,
    POSITIVE,
    LabeledImage,
    get_class_ids,
    write_set,
)
from .labeling.merging import add_detections
from .recipe import SetSettings, get_set_settings

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
WEBP_QUALITY = 64
MIN_LONGER_SIDE_PIXELS = 256
MIN_BOX_SIDE_PIXELS = 2
SMALL_OBJECT_PERCENTILE = 25
TEACHER_POSITIVE_SCORE = 0.5
TEACHER_IGNORED_SCORE = 0.15


@dataclass(frozen=True)
class SourceImage:
    pixels: np.ndarray  # (height, width, 3) BGR
    boxes: list[list[float]]  # class id, center x, center y, width and height as fractions of the image
    ignored_boxes: list[list[float]]  # the same, without the class id
    labeled_class_ids: list[int]


def decode_source_image(data: bytes, name: object) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise SystemExit(f"{name}: not an image")
    return pixels


def read_index(index_path: Path, repository_pattern: str, max_image_count: int | None) -> Iterator[SourceImage]:
    lines = gzip.decompress(index_path.read_bytes()).splitlines()
    for line_index in np.unique(np.linspace(0, len(lines) - 1, max_image_count or len(lines)).round().astype(int)):
        entry = json.loads(lines[line_index])
        owner, name = entry["repository"].split("/")
        command = ["git", "-C", repository_pattern.format(owner=owner, name=name), "cat-file", "blob", entry["blob"]]
        data = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        class_ids = [CLASS_NAMES.index(label.replace("person", "pedestrian")) for label in entry["labelled"]]
        yield SourceImage(decode_source_image(data, entry["blob"]), entry["boxes"], entry["ignore"], class_ids)


def read_yolo_directory(directory: Path, class_ids: list[int]) -> Iterator[SourceImage]:
    image_directory = directory / "images"
    image_paths = sorted(path for path in image_directory.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not image_paths:
        raise SystemExit(f"{image_directory}: no images")
    for image_path in image_paths:
        label_path = (directory / "labels" / image_path.relative_to(image_directory)).with_suffix(".txt")
        lines = label_path.read_text("utf-8-sig").splitlines() if label_path.exists() else []
        rows = [[float(value) for value in line.split()] for line in lines if line.strip()]
        if any(len(row) != 5 or row[0] not in class_ids for row in rows):
            raise SystemExit(f"{label_path}: each line must be `class x y width height` with a class from {class_ids}")
        yield SourceImage(decode_source_image(image_path.read_bytes(), image_path), rows, [], class_ids)


def choose_stored_size(source: SourceImage, settings: SetSettings) -> tuple[int, int]:
    """Return the width and height to store: no more pixels than training can use."""
    size = np.array(source.pixels.shape[1::-1], float)
    if settings.original_aspect_ratio and size[0] == size[1]:
        size *= (settings.original_aspect_ratio**0.25, settings.original_aspect_ratio**-0.75)
    scale = min(1.0, settings.max_side_pixels / size.max())
    if source.boxes:
        object_sizes = np.sqrt((np.array(source.boxes)[:, 3:] * size).prod(axis=1))
        small_object_size = max(np.percentile(object_sizes, SMALL_OBJECT_PERCENTILE), 1)
        scale = min(scale, max(settings.max_object_pixels / small_object_size, MIN_LONGER_SIDE_PIXELS / size.max()))
    width, height = (size * scale).round().astype(int).tolist()
    return width, height


def convert_image(source: SourceImage, settings: SetSettings) -> LabeledImage:
    size = choose_stored_size(source, settings)
    pixels = cv2.resize(source.pixels, size, interpolation=cv2.INTER_AREA)
    encoded_image = io.BytesIO()
    Image.fromarray(pixels[..., ::-1]).save(encoded_image, "WEBP", quality=WEBP_QUALITY, method=2)

    rows = [[*box, POSITIVE] for box in source.boxes] + [[ANY_CLASS, *box, IGNORED] for box in source.ignored_boxes]
    labels = np.array(rows, float).reshape(-1, COLUMN_COUNT)
    xyxy = boxes.cxcywh_to_xyxy(labels[:, BOX_COLUMNS]).clip(0, 1) * np.tile(size, 2)
    labels[:, BOX_COLUMNS] = xyxy
    labels = labels[(xyxy[:, 2:] - xyxy[:, :2]).min(axis=1) >= MIN_BOX_SIDE_PIXELS]
    negative_weights = np.isin(np.arange(CLASS_COUNT), source.labeled_class_ids).astype(float)
    return LabeledImage(encoded_image.getvalue(), size, labels, negative_weights)


def complete_labels(images: Iterator[LabeledImage], teacher_path: Path) -> Iterator[LabeledImage]:
    """Label the classes that each image leaves unlabeled with the ONNX detector at `teacher_path`."""
    from edge_tracker.config.detector import DetectorConfig
    from edge_tracker.vision.detection.detector import Detector

    teacher = Detector(DetectorConfig(model=teacher_path))
    for image in images:
        detections = teacher.detect_objects(image.decode_image())
        xyxy = detections.xyxy.clip(0, np.tile(image.size, 2))
        table = np.column_stack([detections.classes, xyxy, detections.scores])
        is_labeled_class = image.negative_weights[get_class_ids(table)] == 1
        is_confident = detections.scores > TEACHER_POSITIVE_SCORE
        is_ignored = np.where(is_labeled_class, is_confident, detections.scores > TEACHER_IGNORED_SCORE)
        labels = add_detections(image.labels, table, is_confident & ~is_labeled_class, is_ignored)
        yield replace(image, labels=labels, negative_weights=np.ones(CLASS_COUNT))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path, help="the prepared set: OUT.images and OUT.json")
    parser.add_argument("--repositories", default="{owner}/{name}", help="where an index's repositories are cloned")
    parser.add_argument(
        "--labelled", nargs="+", choices=CLASS_NAMES, default=CLASS_NAMES, help="the classes that a directory labels"
    )
    parser.add_argument("--teacher", type=Path, help="an ONNX detector that labels the other classes")
    args = parser.parse_args()
    if args.out.suffix:
        parser.error(f"out: the name {args.out.name} must not contain a dot")
    cv2.setNumThreads(0)
    settings = get_set_settings(args.out.stem)
    if args.source.is_dir():
        sources = read_yolo_directory(args.source, [CLASS_NAMES.index(name) for name in args.labelled])
    else:
        sources = read_index(args.source, args.repositories, settings.max_image_count)
    images = (convert_image(source, settings) for source in sources)
    write_set(args.out, complete_labels(images, args.teacher) if args.teacher else images)


if __name__ == "__main__":
    main()
