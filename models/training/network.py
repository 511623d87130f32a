"""The small detector: a narrowed MobileNetV4, a top-down feature pyramid and a light head.

It uses ReLU only, which quantizes without loss. The attribute names are the keys of the saved weights.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edge_tracker.vision.detection.model_adapter import PADDING_GRAY

from .dataset import CLASS_COUNT

PYRAMID_CHANNELS = 64
INPUT_DEVIATION = 58.0  # the input is (BGR - PADDING_GRAY) / INPUT_DEVIATION, so that zero padding is gray
INITIAL_PROBABILITY = 1 / 500
INITIAL_LOG_DISTANCE = 0.5
IMAGENET_RGB_MEAN = (123.675, 116.28, 103.53)
IMAGENET_RGB_DEVIATION = (58.395, 57.12, 57.375)


class BlockShape(NamedTuple):
    first_kernel: int  # of the depthwise convolution before the expansion; 0 for none
    middle_kernel: int  # of the one after it; 0 for none
    stride: int
    expanded_channels: int
    output_channels: int


STRIDE_16_BLOCKS = (
    BlockShape(5, 5, 2, 128, 96),
    *[BlockShape(0, 3, 1, 160, 96)] * 4,
    BlockShape(3, 0, 1, 256, 96),
)
STRIDE_32_BLOCKS = (
    BlockShape(3, 3, 2, 384, 128),
    BlockShape(5, 5, 1, 320, 128),
    *[BlockShape(0, 5, 1, 320, 128)] * 2,
    BlockShape(0, 3, 1, 320, 128),
)


def normalize_images(images: Tensor) -> Tensor:
    """Convert (n, 3, height, width) BGR values from 0 to 255 to the networks' input."""
    return ((images - PADDING_GRAY) / INPUT_DEVIATION).contiguous(memory_format=torch.channels_last)


def create_conv_block(
    input_channels: int, output_channels: int, kernel: int = 1, stride: int = 1, groups: int = 1, relu: bool = True
) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(output_channels, momentum=0.03),
        nn.ReLU(inplace=True) if relu else nn.Identity(),
    )


def create_separable_block(channels: int, kernel: int) -> nn.Module:
    depthwise = create_conv_block(channels, channels, kernel, groups=channels, relu=False)
    return nn.Sequential(depthwise, create_conv_block(channels, channels))


class InvertedBottleneck(nn.Sequential):
    def __init__(self, input_channels: int, shape: BlockShape) -> None:
        expanded = shape.expanded_channels
        layers = []
        if shape.first_kernel:
            layers.append(
                create_conv_block(input_channels, input_channels, shape.first_kernel, groups=input_channels, relu=False)
            )
        layers.append(create_conv_block(input_channels, expanded))
        if shape.middle_kernel:
            layers.append(create_conv_block(expanded, expanded, shape.middle_kernel, shape.stride, groups=expanded))
        layers.append(create_conv_block(expanded, shape.output_channels, relu=False))
        super().__init__(*layers)
        self.is_residual = shape.stride == 1

    def forward(self, features: Tensor) -> Tensor:
        output = super().forward(features)
        return features + output if self.is_residual else output


def create_stage(input_channels: int, shapes: Sequence[BlockShape]) -> nn.Module:
    blocks = []
    for shape in shapes:
        blocks.append(InvertedBottleneck(input_channels, shape))
        input_channels = shape.output_channels
    return nn.Sequential(*blocks)


class PyramidLevel(nn.Module):
    """One level of the pyramid, with one branch for class logits and one for log distances to the box's sides."""

    def __init__(self, input_channels: int, channels: int, *, is_separable: bool) -> None:
        super().__init__()
        self.lateral = create_conv_block(input_channels, channels)
        if is_separable:
            side_channels = channels
            self.mix = create_separable_block(channels, 5)
            self.shared = create_separable_block(channels, 5)
            logit_block = create_separable_block(channels, 3)
            side_block = create_separable_block(channels, 3)
        else:
            side_channels = channels // 2
            self.mix = create_conv_block(channels, channels, 3)
            self.shared = nn.Identity()
            logit_block = create_conv_block(channels, channels, 3)
            side_block = create_conv_block(channels, side_channels, 3)
        self.logits = nn.Sequential(logit_block, nn.Conv2d(channels, CLASS_COUNT, 1))
        self.sides = nn.Sequential(side_block, nn.Conv2d(side_channels, 4, 1))
        nn.init.constant_(self.logits[1].bias, math.log(INITIAL_PROBABILITY))
        nn.init.constant_(self.sides[1].bias, INITIAL_LOG_DISTANCE)
        nn.init.normal_(self.sides[1].weight, std=0.01)

    def forward(self, features: Tensor, coarser_features: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        features = self.lateral(features)
        if coarser_features is not None:
            features = features + F.interpolate(coarser_features, scale_factor=2.0)
        features = self.mix(features)
        shared_features = self.shared(features)
        logits = self.logits(shared_features).permute(0, 2, 3, 1).flatten(1, 2)
        sides = self.sides(shared_features).permute(0, 2, 3, 1).flatten(1, 2)
        return features, logits, sides


def run_pyramid(levels: nn.ModuleList, feature_maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the (n, anchors, classes) logits and (n, anchors, 4) log distances in strides, finest level first."""
    coarser_features = None
    logits: list[Tensor] = []
    sides: list[Tensor] = []
    for index in reversed(range(len(levels))):
        coarser_features, level_logits, level_sides = levels[index](feature_maps[index], coarser_features)
        logits.insert(0, level_logits)
        sides.insert(0, level_sides)
    return torch.cat(logits, 1), torch.cat(sides, 1)


class PyramidNetwork(nn.Module):
    """A `stem`, three `stages` whose outputs have strides 8, 16 and 32, and a pyramid level for each."""

    stem: nn.Module
    stages: nn.ModuleList
    levels: nn.ModuleList

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.stem(images)
        feature_maps = []
        for stage in self.stages:
            features = stage(features)
            feature_maps.append(features)
        return run_pyramid(self.levels, feature_maps)


class DetectorNetwork(PyramidNetwork):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            create_conv_block(3, 16, 3, 2), create_conv_block(16, 32, 3, 2), create_conv_block(32, 32)
        )
        stride_8_stage = nn.Sequential(create_conv_block(32, 64, 3, 2), create_conv_block(64, 64))
        self.stages = nn.ModuleList(
            [stride_8_stage, create_stage(64, STRIDE_16_BLOCKS), create_stage(96, STRIDE_32_BLOCKS)]
        )
        self.levels = nn.ModuleList(
            PyramidLevel(channels, PYRAMID_CHANNELS, is_separable=True) for channels in (64, 96, 128)
        )
