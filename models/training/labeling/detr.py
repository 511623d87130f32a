"""Detects road users with DETR, which knows every class from COCO but misses small objects and high views."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from transformers import DetrForObjectDetection

from edge_tracker.datatypes.classes import BUS, CLASS_GROUPS, TRUCK
from edge_tracker.geometry import boxes

from ..dataset import BOX_COLUMNS, CLASS_COUNT, COLUMN_COUNT, SCORE_COLUMN
from ..device import DEVICE, IS_GPU, upload_array
from ..image_store import ImageStore
from ..recipe import SetSettings
from .merging import suppress_duplicates
from .pretrained import INFERENCE_DTYPE, normalize_for_imagenet

MODEL_NAME = "facebook/detr-resnet-50"
INPUT_SIZES = np.array([(896, 512), (768, 576), (640, 640), (544, 768)])  # an image takes the nearest aspect ratio
BATCH_SIZE = 48 if IS_GPU else 1
MIN_SCORE = 0.3
LARGE_OBJECT_AREA_FRACTION = 0.02  # such objects are also taken from a pass at half the resolution

COCO_CLASS_IDS = [1, 2, 4, 3, 6, 8]  # in the order of this project's classes
COCO_TRAIN = 7  # often a bus seen from above
COCO_AIRPLANE_AND_BOAT = [5, 9]  # often a white roof
WHITE_ROOF_WEIGHT = 0.6


def convert_probabilities(logits: Tensor) -> np.ndarray:
    """Return (n, queries, CLASS_COUNT) probabilities from logits of the COCO classes."""
    coco_probabilities = logits.float().softmax(2).cpu().numpy()
    probabilities = coco_probabilities[..., COCO_CLASS_IDS]
    probabilities[..., BUS] += coco_probabilities[..., COCO_TRAIN]
    probabilities[..., TRUCK] += WHITE_ROOF_WEIGHT * coco_probabilities[..., COCO_AIRPLANE_AND_BOAT].sum(axis=-1)
    return probabilities


def build_detection_table(probabilities: np.ndarray, cxcywh: np.ndarray, image_size: np.ndarray) -> np.ndarray:
    """A detection's score is the probability of its class group."""
    class_ids = probabilities.argmax(axis=1)
    is_same_group = CLASS_GROUPS[class_ids, None] == CLASS_GROUPS[:CLASS_COUNT]
    scores = (probabilities * is_same_group).sum(axis=1)
    xyxy = boxes.cxcywh_to_xyxy(cxcywh).clip(0, 1) * np.tile(image_size, 2)
    table = np.column_stack([class_ids, xyxy, scores])
    return table[table[:, SCORE_COLUMN] > MIN_SCORE]


@torch.no_grad()
def detect_at_scale(model: nn.Module, store: ImageStore, indices: np.ndarray, divisor: int) -> dict[int, np.ndarray]:
    image_sizes = store.image_sizes.cpu().numpy()
    aspect_ratios = image_sizes[indices, :1] / image_sizes[indices, 1:]
    size_choices = abs(np.log(aspect_ratios * INPUT_SIZES[:, 1] / INPUT_SIZES[:, 0])).argmin(axis=1)
    tables = {}
    for size_choice, (width, height) in enumerate((INPUT_SIZES // divisor).tolist()):
        members = indices[size_choices == size_choice]
        for start in range(0, len(members), BATCH_SIZE * divisor**2):
            batch = members[start : start + BATCH_SIZE * divisor**2]
            affines = np.eye(2, 3) * (image_sizes[batch] / (width, height))[..., None]
            images = store.extract_crops(upload_array(batch, torch.long), upload_array(affines), width, height)
            output = model(pixel_values=normalize_for_imagenet(images).to(INFERENCE_DTYPE))
            all_cxcywh = output.pred_boxes.float().cpu().numpy()
            for index, probabilities, cxcywh in zip(
                batch, convert_probabilities(output.logits), all_cxcywh, strict=True
            ):
                tables[index] = build_detection_table(probabilities, cxcywh, image_sizes[index])
    return tables


def detect_with_detr(store: ImageStore, settings: Sequence[SetSettings], model_name: str) -> list[np.ndarray]:
    """Return a detection table for each image. It is empty for top-down and thermal images, on which DETR fails."""
    model = DetrForObjectDetection.from_pretrained(model_name)
    model = model.to(DEVICE, INFERENCE_DTYPE, memory_format=torch.channels_last).eval()
    indices = np.flatnonzero([not (entry.is_top_down or entry.is_thermal) for entry in settings])
    full_tables = detect_at_scale(model, store, indices, divisor=1)
    half_tables = detect_at_scale(model, store, indices, divisor=2)
    tables = [np.empty((0, COLUMN_COUNT))] * len(settings)
    image_areas = store.image_sizes.prod(1).tolist()
    for index, half_table in half_tables.items():
        is_large = boxes.compute_area(half_table[:, BOX_COLUMNS]) > LARGE_OBJECT_AREA_FRACTION * image_areas[index]
        tables[index] = suppress_duplicates(np.vstack([full_tables[index], half_table[is_large]]))
    return tables
