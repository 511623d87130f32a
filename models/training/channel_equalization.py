"""Equalizes the ranges of a layer's channels, which share one scale in int8. The float output does not change."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn

from .large_network import ResidualBlock
from .network import DetectorNetwork, InvertedBottleneck, PyramidLevel, PyramidNetwork

MAX_GAIN = 16.0


def find_layer_pairs(network: PyramidNetwork) -> Iterator[tuple[nn.BatchNorm2d, nn.Conv2d]]:
    """Yield each batch norm whose output goes to one convolution only, with that convolution."""
    chains: list[nn.Module] = []
    if isinstance(network, DetectorNetwork):
        chains.append(nn.Sequential(network.stem, network.stages[0]))
    for module in network.modules():
        if isinstance(module, InvertedBottleneck):
            chains.append(module)
        elif isinstance(module, ResidualBlock):
            chains.append(module.residual)
        elif isinstance(module, PyramidLevel):
            chains += [module.mix, module.shared, module.logits, module.sides]
    for chain in chains:
        layers = [module for module in chain.modules() if isinstance(module, nn.BatchNorm2d | nn.Conv2d)]
        for layer, next_layer in pairwise(layers):
            if isinstance(layer, nn.BatchNorm2d) and isinstance(next_layer, nn.Conv2d):
                yield layer, next_layer


@torch.no_grad()
def equalize_channels(network: PyramidNetwork, images: Tensor) -> None:
    input_ranges: dict[nn.Module, Tensor] = {}

    def record_input_range(convolution: nn.Module, inputs: tuple[Tensor]) -> None:
        input_ranges[convolution] = inputs[0].abs().amax((0, 2, 3))

    pairs = list(find_layer_pairs(network))
    hooks = [convolution.register_forward_pre_hook(record_input_range) for _, convolution in pairs]
    network(images)
    for hook in hooks:
        hook.remove()
    for norm, convolution in pairs:
        gains = (input_ranges[convolution].max() / input_ranges[convolution]).clamp(max=MAX_GAIN)
        if convolution.groups == 1:
            # The gain widens the range of a dense kernel's weights, which share a scale too, so apply half of it.
            gains = gains.sqrt()
            convolution.weight /= gains.view(1, -1, 1, 1)
        else:
            convolution.weight /= gains.view(-1, 1, 1, 1)
        norm.weight *= gains
        norm.bias *= gains
