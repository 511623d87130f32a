"""The teacher: a detector on DINOv2, trained on the incomplete labels. It generalizes to the objects that they miss."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Dinov2Model

from edge_tracker.vision.detection.model_adapter import PADDING_GRAY

from ..augmentation.batches import BatchGenerator
from ..augmentation.mosaic import SAMPLE_SIDE_PIXELS
from ..device import DEVICE, IS_GPU, upload_array
from ..image_store import ImageStore
from ..learner import Learner, PeakRates
from ..loss import decode_boxes
from ..network import INPUT_DEVIATION, PyramidLevel, create_conv_block, normalize_images, run_pyramid
from ..recipe import SetSettings
from ..tensor_boxes import compute_sizes
from ..training_loop import TrainingRun
from .merging import suppress_duplicates
from .pretrained import normalize_for_imagenet

MODEL_NAME = "facebook/dinov2-base"
TOKENS_PER_SIDE = SAMPLE_SIDE_PIXELS // 8  # the input is enlarged, so that a token covers 8 of its pixels
TAPPED_LAYERS = (5, 8, 11)
TRAINING_BATCH_SIZE = 32 if IS_GPU else 2
INFERENCE_BATCH_SIZE = 128 if IS_GPU else 2
LAST_LAYER_RATE = 1.2e-4
LAYER_RATE_DECAY = 0.8  # towards the input
EMBEDDING_RATE = 1e-5
HEAD_RATES = PeakRates(muon=0.008, adam=1.5e-3)

# Each image is labeled in overlapping tiles at several scales. Each scale is used for a range of object sizes.
TILE_STRIDE_PIXELS = 196
SCALE_STEP = 2.2
SINGLE_TILE_BELOW_PIXELS = 1.3 * SAMPLE_SIDE_PIXELS
MIN_DOWNSCALED_OBJECT_PIXELS = 17
MAX_TILED_OBJECT_PIXELS = 120
TILE_BORDER_PIXELS = 2
MIN_SCORE = 0.1


class TeacherNetwork(nn.Module):
    def __init__(self, model_name: str) -> None:
        super().__init__()
        backbone = Dinov2Model.from_pretrained(model_name)
        backbone.embeddings.mask_token.requires_grad_(False)
        self.input_side = TOKENS_PER_SIDE * backbone.config.patch_size
        self.embeddings = backbone.embeddings
        self.layers = backbone.encoder.layer
        self.fusion = create_conv_block(len(TAPPED_LAYERS) * backbone.config.hidden_size, 256)
        # A few convolutions on the pixels restore the detail that box edges need.
        self.detail = nn.Sequential(
            create_conv_block(3, 32, 3, 2), create_conv_block(32, 64, 3, 2), create_conv_block(64, 128, 3, 2)
        )
        self.downsampling = nn.ModuleList(create_conv_block(256, 256, 3, 2) for _ in range(2))
        self.levels = nn.ModuleList(PyramidLevel(channels, 192, is_separable=False) for channels in (384, 256, 256))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        rgb_images = normalize_for_imagenet(images * INPUT_DEVIATION + PADDING_GRAY)
        tokens = self.embeddings(F.interpolate(rgb_images, self.input_side, mode="bilinear"))
        tapped_tokens = []
        for index, layer in enumerate(self.layers):
            tokens = layer(tokens)
            if index in TAPPED_LAYERS:
                tapped_tokens.append(F.layer_norm(tokens[:, 1:], tokens.shape[2:]))  # without the class token
        token_grid = torch.cat(tapped_tokens, 2).unflatten(1, (TOKENS_PER_SIDE, TOKENS_PER_SIDE)).permute(0, 3, 1, 2)
        stride_8_features = self.fusion(token_grid)
        stride_16_features = self.downsampling[0](stride_8_features)
        stride_32_features = self.downsampling[1](stride_16_features)
        detailed_features = torch.cat([stride_8_features, self.detail(images)], 1)
        return run_pyramid(self.levels, [detailed_features, stride_16_features, stride_32_features])

    def compile_layers(self) -> None:
        """Compile the transformer layers one by one: they share their code, so that takes seconds, not minutes."""
        if IS_GPU:
            for layer in self.layers:
                layer.compile(dynamic=False)


def get_peak_rates(parameter_name: str) -> PeakRates:
    module_name, index, *_ = parameter_name.split(".")
    if module_name == "layers":
        return PeakRates(muon=0, adam=LAST_LAYER_RATE * LAYER_RATE_DECAY ** (TAPPED_LAYERS[-1] - int(index)))
    return PeakRates(muon=0, adam=EMBEDDING_RATE) if module_name == "embeddings" else HEAD_RATES


def train_teacher(generator: BatchGenerator, model_name: str, seconds: float, output_directory: Path) -> nn.Module:
    learner = Learner(TeacherNetwork(model_name), TRAINING_BATCH_SIZE, get_peak_rates, use_bfloat16=IS_GPU)
    learner.network.compile_layers()
    learner.average_network.compile_layers()
    run = TrainingRun(generator, {"teacher": learner}, output_directory)
    run.train_networks(max_sample_count=math.inf, max_seconds=seconds)
    return learner.average_network


class Tile(NamedTuple):
    image_index: int
    scale: float
    left: float  # in pixels of the scaled image
    top: float
    min_object_pixels: float
    max_object_pixels: float


def list_tiles(image_index: int, image_size: np.ndarray, scale: float) -> Iterator[Tile]:
    min_object_pixels = 0
    while image_size.max() * scale >= SINGLE_TILE_BELOW_PIXELS:
        lefts, tops = (
            np.linspace(0, span, math.ceil(span / TILE_STRIDE_PIXELS - 0.02) + 1)
            for span in (image_size * scale - SAMPLE_SIDE_PIXELS).clip(0)
        )
        for top in tops:
            for left in lefts:
                yield Tile(image_index, scale, left, top, min_object_pixels, MAX_TILED_OBJECT_PIXELS)
        scale /= SCALE_STEP
        min_object_pixels = MIN_DOWNSCALED_OBJECT_PIXELS
    yield Tile(image_index, SAMPLE_SIDE_PIXELS / image_size.max(), 0, 0, min_object_pixels, math.inf)


@torch.no_grad()
def detect_in_tiles(network: nn.Module, store: ImageStore, tiles: Tensor) -> Tensor:
    """Return rows of an image index and a detection. `tiles` has a row for each Tile."""
    image_indices, scales, lefts, tops, min_pixels, max_pixels = tiles.unbind(1)
    image_indices = image_indices.long()
    corners = torch.stack([lefts, tops], 1)
    identities = torch.eye(2, device=DEVICE).expand(len(tiles), 2, 2)
    affines = torch.cat([identities, corners[..., None]], 2) / scales[:, None, None]
    images = store.extract_crops(image_indices, affines, SAMPLE_SIDE_PIXELS, SAMPLE_SIDE_PIXELS)
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=IS_GPU):
        logits, sides = network(normalize_images(images))
    scores, class_ids = logits.float().sigmoid().max(2)
    xyxy = decode_boxes(sides)

    image_ends = store.image_sizes[image_indices] * scales[:, None] - corners  # in tile coordinates
    is_start_truncated = (xyxy[..., :2] < TILE_BORDER_PIXELS) & (corners[:, None] > 1)
    is_end_truncated = xyxy[..., 2:] > SAMPLE_SIDE_PIXELS - TILE_BORDER_PIXELS
    is_end_truncated &= image_ends[:, None] > SAMPLE_SIDE_PIXELS + 1
    longer_sides = compute_sizes(xyxy).amax(2)
    is_kept = (scores > MIN_SCORE) & ~(is_start_truncated | is_end_truncated).any(2)
    is_kept &= (longer_sides >= min_pixels[:, None]) & (longer_sides <= max_pixels[:, None])
    rows, anchors = is_kept.nonzero(as_tuple=True)
    xyxy = torch.minimum(xyxy[rows, anchors].clamp(min=0), image_ends[rows].repeat(1, 2))
    xyxy = (xyxy + corners[rows].repeat(1, 2)) / scales[rows, None]
    return torch.column_stack([image_indices[rows], class_ids[rows, anchors], xyxy, scores[rows, anchors]])


def detect_with_teacher(network: nn.Module, store: ImageStore, settings: Sequence[SetSettings]) -> list[np.ndarray]:
    """Return a detection table for each image."""
    image_sizes = store.image_sizes.cpu().numpy()
    tiles = [
        tile
        for index, entry in enumerate(settings)
        for tile in list_tiles(index, image_sizes[index], entry.teacher_scale)
    ]
    tiles += tiles[:1] * (-len(tiles) % INFERENCE_BATCH_SIZE)  # padding: a shorter batch would be recompiled
    batches = upload_array(tiles).split(INFERENCE_BATCH_SIZE)
    rows = torch.cat([detect_in_tiles(network, store, batch) for batch in batches])
    rows = rows[rows[:, 0].argsort()].cpu().numpy().astype(float)
    image_starts = np.searchsorted(rows[:, 0], np.arange(1, len(settings)))
    return [suppress_duplicates(table) for table in np.split(rows[:, 1:], image_starts)]
