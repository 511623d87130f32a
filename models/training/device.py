"""The training device, and tensors and random numbers on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

IS_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if IS_GPU else "cpu")

Function = TypeVar("Function", bound=Callable[..., Any])


def compile_on_gpu(function: Function) -> Function:
    return torch.compile(function, dynamic=False) if IS_GPU else function


def upload_array(values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.tensor(np.array(values), dtype=dtype, device=DEVICE)


def sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.rand(*shape, device=DEVICE) * (high - low) + low


def sample_log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return sample_uniform(math.log(low), math.log(high), *shape).exp()


def sample_normal(deviation: float, *shape: int) -> Tensor:
    return torch.randn(*shape, device=DEVICE) * deviation


def sample_bernoulli(probability: float, *shape: int) -> Tensor:
    return torch.rand(*shape, device=DEVICE) < probability


def sample_signs(count: int) -> Tensor:
    return torch.where(sample_bernoulli(0.5, count), 1.0, -1.0)


class WeightedSampler:
    """Draws indices with replacement, in proportion to `weights`."""

    def __init__(self, weights: np.ndarray) -> None:
        self._cumulative_weights = upload_array(weights.cumsum() / weights.sum(), torch.float64)

    def sample_indices(self, count: int) -> Tensor:
        quantiles = torch.rand(count, dtype=torch.float64, device=DEVICE)
        return torch.searchsorted(self._cumulative_weights, quantiles).clamp(max=len(self._cumulative_weights) - 1)
