"""One network with its optimizers and its moving average."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .augmentation.mosaic import Batch
from .device import DEVICE, IS_GPU
from .loss import compute_losses
from .muon import Muon
from .network import normalize_images

MAX_GRADIENT_NORM = 10
KERNEL_WEIGHT_DECAY = 0.04
VECTOR_WEIGHT_DECAY = 0.004
AVERAGE_UPDATE_RATE = 0.004  # for each step
LOSS_UPDATE_RATE = 0.02


class PeakRates(NamedTuple):
    muon: float  # for dense kernels that batch norm follows
    adam: float  # for every other parameter


class Learner:
    """`get_peak_rates` takes a parameter's name."""

    def __init__(
        self, network: nn.Module, batch_size: int, get_peak_rates: Callable[[str], PeakRates], *, use_bfloat16: bool
    ) -> None:
        self.network = network.to(DEVICE, memory_format=torch.channels_last).train()
        self.average_network = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.batch_size = batch_size
        self.recent_losses = torch.zeros(2, device=DEVICE)
        self._use_bfloat16 = use_bfloat16
        self._optimizers = create_optimizers(self.network, get_peak_rates)

    def train_on_batch(self, batch: Batch, rate_fraction: Tensor) -> None:
        """Take one step on the first `batch_size` samples, at `rate_fraction` of the peak learning rates."""
        batch = batch.slice_samples(slice(self.batch_size))
        # Autocast's cache of cast weights cannot be used in a CUDA graph.
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=self._use_bfloat16, cache_enabled=False):
            logits, sides = self.network(normalize_images(batch.images))
        losses = compute_losses(logits, sides, batch)
        self.network.zero_grad()
        losses.sum().backward()
        with torch.no_grad():
            nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
            for optimizer in self._optimizers:
                for group in optimizer.param_groups:
                    group["lr"].copy_(group["peak"] * rate_fraction)
                optimizer.step()
            averages = list_float_tensors(self.average_network)
            torch._foreach_lerp_(averages, list_float_tensors(self.network), AVERAGE_UPDATE_RATE)
            self.recent_losses.lerp_(losses, LOSS_UPDATE_RATE)

    def export_state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in (self.network, self.average_network, *self._optimizers)]

    def restore_state(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip((self.network, self.average_network, *self._optimizers), states, strict=True):
            part.load_state_dict(state)


def list_float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def create_optimizers(network: nn.Module, get_peak_rates: Callable[[str], PeakRates]) -> list[torch.optim.Optimizer]:
    convolutions = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
    dense_kernels = {module.weight for module in convolutions if module.groups == 1 and module.bias is None}
    kernels_by_rate_and_shape = defaultdict(list)
    parameters_by_rate_and_decay = defaultdict(list)
    for name, parameter in network.named_parameters():
        rates = get_peak_rates(name)
        if parameter in dense_kernels:
            kernels_by_rate_and_shape[rates.muon, parameter.shape].append(parameter)
        else:
            weight_decay = KERNEL_WEIGHT_DECAY if parameter.dim() > 1 else VECTOR_WEIGHT_DECAY
            parameters_by_rate_and_decay[rates.adam, weight_decay].append(parameter)

    def create_group(parameters: list[Tensor], peak_rate: float, **options: float) -> dict[str, Any]:
        # The rate is a tensor, so that a CUDA graph reads its current value.
        return {"params": parameters, "peak": peak_rate, "lr": torch.tensor(0.0, device=DEVICE), **options}

    muon_groups = [create_group(kernels, rate) for (rate, _), kernels in kernels_by_rate_and_shape.items()]
    adam_groups = [
        create_group(parameters, rate, weight_decay=weight_decay)
        for (rate, weight_decay), parameters in parameters_by_rate_and_decay.items()
    ]
    return [Muon(muon_groups), torch.optim.AdamW(adam_groups, betas=(0.9, 0.98), fused=IS_GPU, capturable=IS_GPU)]
