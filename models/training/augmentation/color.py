"""Random changes of hue, saturation, white balance, exposure and gamma."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..device import sample_bernoulli, sample_normal, sample_uniform, upload_array

GRAYSCALE_PROBABILITY = 0.07
RANDOM_HUE_PROBABILITY = 0.2  # the sets have few vehicles of strong colors
LOW_CONTRAST_PROBABILITY = 0.12  # dusk, fog and veiling glare
HIGH_GAMMA_PROBABILITY = 0.06  # night

_CHROMA_PROJECTION = upload_array(np.eye(3) - 1 / 3)
_CHROMA_QUARTER_TURN = upload_array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


def sample_color_transforms(count: int) -> Tensor:
    """Return (count, 11) rows of a flattened 3x3 color matrix, an offset and a gamma."""
    saturations = sample_uniform(0.5, 1.5, count, 1, 1) * ~sample_bernoulli(GRAYSCALE_PROBABILITY, count, 1, 1)
    is_random_hue = sample_bernoulli(RANDOM_HUE_PROBABILITY, count)
    hues = torch.where(is_random_hue, sample_uniform(-math.pi, math.pi, count), sample_normal(0.15, count))
    hues = hues[:, None, None]
    matrices = 1 / 3 + saturations * (hues.cos() * _CHROMA_PROJECTION + hues.sin() * _CHROMA_QUARTER_TURN)
    is_low_contrast = sample_bernoulli(LOW_CONTRAST_PROBABILITY, count)
    gains = torch.where(is_low_contrast, sample_uniform(0.25, 0.6, count), sample_uniform(0.65, 1.5, count))
    white_balances = sample_normal(0.05, count, 3, 1).exp()
    matrices = matrices * gains[:, None, None] * white_balances
    offsets = (1 - gains) * sample_uniform(0, 1, count) * torch.where(gains < 1, 220, 110)
    gamma_increases = sample_bernoulli(HIGH_GAMMA_PROBABILITY, count) * sample_uniform(0.3, 1.2, count)
    gammas = sample_normal(0.2, count).exp() + gamma_increases
    return torch.cat([matrices.flatten(1), offsets[:, None], gammas[:, None]], 1)


def apply_color_transform(images: Tensor, transform: Sequence[Tensor]) -> Tensor:
    """Map (n, height, width, 3) `images` to (n, 3, height, width). The 11 elements of `transform` broadcast."""
    *matrix, offset, gamma = transform
    blue, green, red = (255 * (images / 255 + 1e-4) ** gamma[..., None]).unbind(-1)
    channels = [blue * matrix[row] + green * matrix[row + 1] + red * matrix[row + 2] + offset for row in (0, 3, 6)]
    return torch.stack(channels, 1).clamp(0, 255)
