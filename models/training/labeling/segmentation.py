"""Cuts unoccluded road users out of the training images with Segment Anything."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import SamModel

from edge_tracker.datatypes.classes import PEDESTRIAN, TWO_WHEELER_GROUP
from edge_tracker.geometry import boxes

from ..augmentation.copy_paste import CUTOUT_SIDE_PIXELS, Cutouts
from ..dataset import BOX_COLUMNS, CLASS_COUNT, POSITIVE, LabeledImage, get_class_groups, get_class_ids
from ..device import DEVICE, upload_array
from ..image_store import ImageStore
from ..recipe import WeightedDataset, list_image_settings, list_images, list_training_flags
from ..tensor_boxes import compute_centers, compute_sizes
from .merging import compute_contained_fraction
from .pretrained import INFERENCE_DTYPE, normalize_for_imagenet

MODEL_NAME = "facebook/sam-vit-base"
MAX_CANDIDATES_PER_CLASS = 3000
MIN_OBJECT_PIXELS = 34
MIN_BORDER_PIXELS = 3
MAX_OVERLAP_FRACTION = 0.1
MIN_PEDESTRIAN_HEIGHT_RATIO = 1.9  # excludes portraits and seated people
MIN_RIDER_CONTAINED_FRACTION = 0.8

# The model's input size is fixed, so the objects are segmented on a contact sheet.
SHEET_SIDE_PIXELS = 1024
CELLS_PER_SIDE = 5
CELL_SIDE_PIXELS = SHEET_SIDE_PIXELS // CELLS_PER_SIDE
OBJECT_FRACTION_OF_CELL = 0.84

MIN_PREDICTED_IOU = 0.8
MASK_FILL_RANGE = (0.25, 0.93)  # of the box
MIN_MASK_EXTENT = 0.85  # of the box's width and height

# Columns of a candidate table. The part box is a two-wheeler's rider, and otherwise repeats the object's box.
IMAGE_INDEX_COLUMN = 0
CLASS_ID_COLUMN = 1
OBJECT_BOX_COLUMNS = slice(2, 6)
PART_BOX_COLUMNS = slice(6, 10)


def find_candidates(image_index: int, image: LabeledImage, detr_detections: np.ndarray) -> np.ndarray:
    """Return the candidate table of the image's large, whole and unoccluded objects."""
    labels = image.get_labels(POSITIVE)
    xyxy = labels[:, BOX_COLUMNS]
    width, height = (xyxy[:, 2:] - xyxy[:, :2]).T
    overlap_counts = (compute_contained_fraction(xyxy, image.labels[:, BOX_COLUMNS]) > MAX_OVERLAP_FRACTION).sum(axis=1)
    is_candidate = (overlap_counts == 1) & (width * height > MIN_OBJECT_PIXELS**2)
    is_candidate &= np.hstack([xyxy[:, :2], image.size - xyxy[:, 2:]]).min(axis=1) > MIN_BORDER_PIXELS
    is_candidate &= (get_class_ids(labels) != PEDESTRIAN) | (height > MIN_PEDESTRIAN_HEIGHT_RATIO * width)

    part_xyxy = xyxy.copy()
    person_xyxy = detr_detections[get_class_ids(detr_detections) == PEDESTRIAN, BOX_COLUMNS]
    if len(person_xyxy):
        is_contained = compute_contained_fraction(person_xyxy, xyxy) > MIN_RIDER_CONTAINED_FRACTION
        rider_areas = is_contained * boxes.compute_area(person_xyxy)[:, None]
        has_rider = is_contained.any(axis=0) & (get_class_groups(labels) == TWO_WHEELER_GROUP)
        part_xyxy[has_rider] = person_xyxy[rider_areas.argmax(axis=0)[has_rider]]
    table = np.column_stack([np.full(len(labels), image_index), get_class_ids(labels), xyxy, part_xyxy])
    return table[is_candidate]


def select_candidates(candidates: np.ndarray, is_pole_view: np.ndarray) -> np.ndarray:
    """Keep at most MAX_CANDIDATES_PER_CLASS of each class, at random but with a preference for pole views."""
    priorities = np.random.default_rng(0).random(len(candidates))
    priorities += 0.5 * is_pole_view[candidates[:, IMAGE_INDEX_COLUMN].astype(int)]
    candidates = candidates[np.argsort(-priorities)]
    class_ids = candidates[:, CLASS_ID_COLUMN]
    return np.vstack([candidates[class_ids == class_id][:MAX_CANDIDATES_PER_CLASS] for class_id in range(CLASS_COUNT)])


@torch.no_grad()
def segment_sheet(model: nn.Module, store: ImageStore, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """Return the BGRA cutouts of one contact sheet's candidates, and whether each mask is plausible."""
    count = len(candidates)
    image_indices = candidates[:, IMAGE_INDEX_COLUMN].long()
    xyxy = candidates[:, OBJECT_BOX_COLUMNS]
    pixel_sizes = compute_sizes(xyxy).amax(1, keepdim=True) / (OBJECT_FRACTION_OF_CELL * CELL_SIDE_PIXELS)
    crop_corners = compute_centers(xyxy) - pixel_sizes * CELL_SIDE_PIXELS / 2
    affines = torch.cat([torch.diag_embed(pixel_sizes.expand(-1, 2)), crop_corners[..., None]], 2)
    crops = store.extract_crops(image_indices, affines, CELL_SIDE_PIXELS, CELL_SIDE_PIXELS)
    cell_corners = np.column_stack(np.divmod(np.arange(count), CELLS_PER_SIDE)) * CELL_SIDE_PIXELS
    sheet = torch.zeros(1, 3, SHEET_SIDE_PIXELS, SHEET_SIDE_PIXELS, device=DEVICE)
    for crop, (left, top) in zip(normalize_for_imagenet(crops), cell_corners.tolist(), strict=True):
        sheet[0, :, top : top + CELL_SIDE_PIXELS, left : left + CELL_SIDE_PIXELS] = crop

    prompts = torch.stack([xyxy, candidates[:, PART_BOX_COLUMNS]])
    prompts = (prompts - crop_corners.repeat(1, 2)) / pixel_sizes + upload_array(np.tile(cell_corners, 2))
    output = model(
        pixel_values=sheet.to(INFERENCE_DTYPE),
        input_boxes=prompts.view(1, -1, 4).to(INFERENCE_DTYPE),
        multimask_output=False,
    )
    mask_logits = output.pred_masks[0].float().unflatten(0, (2, count)).amax(0)  # the union of object and part
    half_extents = torch.diag_embed(compute_sizes(prompts[0]) / SHEET_SIDE_PIXELS)
    centers = 2 * compute_centers(prompts[0]) / SHEET_SIDE_PIXELS - 1
    cutout_shape = [count, 1, CUTOUT_SIDE_PIXELS, CUTOUT_SIDE_PIXELS]
    grid = F.affine_grid(torch.cat([half_extents, centers[..., None]], 2), cutout_shape, align_corners=False)
    alpha = F.grid_sample(mask_logits, grid, align_corners=False).sigmoid()

    affines = torch.cat([torch.diag_embed(compute_sizes(xyxy) / CUTOUT_SIDE_PIXELS), xyxy[:, :2, None]], 2)
    colors = store.extract_crops(image_indices, affines, CUTOUT_SIDE_PIXELS, CUTOUT_SIDE_PIXELS)
    masks = alpha[:, 0] > 0.5
    fills = masks.float().mean((1, 2))
    extents = torch.minimum(masks.any(1).float().mean(1), masks.any(2).float().mean(1))
    is_plausible = (fills > MASK_FILL_RANGE[0]) & (fills < MASK_FILL_RANGE[1]) & (extents > MIN_MASK_EXTENT)
    is_plausible &= output.iou_scores[0, :count, 0] > MIN_PREDICTED_IOU
    return torch.cat([colors, 255 * alpha], 1).round().byte(), is_plausible


def extract_cutouts(
    store: ImageStore, datasets: Sequence[WeightedDataset], detr_tables: Sequence[np.ndarray], model_name: str
) -> Cutouts:
    settings = list_image_settings(datasets)
    is_pole_view = np.array([entry.is_pole_view for entry in settings])
    is_usable = np.array([not (entry.is_top_down or entry.is_thermal) for entry in settings])
    is_usable &= list_training_flags(datasets)
    images = list_images(datasets)
    tables = [find_candidates(index, images[index], detr_tables[index]) for index in np.flatnonzero(is_usable).tolist()]
    candidates = select_candidates(np.vstack(tables), is_pole_view)

    model = SamModel.from_pretrained(model_name).to(DEVICE, INFERENCE_DTYPE).eval()
    results = [segment_sheet(model, store, sheet) for sheet in upload_array(candidates).split(CELLS_PER_SIDE**2)]
    cutout_images, is_plausible = (torch.cat(parts).cpu().numpy() for parts in zip(*results, strict=True))
    candidates = candidates[is_plausible]
    _, _, width, height = boxes.xyxy_to_cxcywh(candidates[:, OBJECT_BOX_COLUMNS]).T
    return Cutouts(
        images=cutout_images[is_plausible],
        aspect_ratios=width / height,
        class_ids=candidates[:, CLASS_ID_COLUMN].astype(int),
        is_pole_view=is_pole_view[candidates[:, IMAGE_INDEX_COLUMN].astype(int)],
    )
