"""What the pretrained labeling models have in common."""

from __future__ import annotations

import torch
from torch import Tensor

from ..device import IS_GPU, upload_array
from ..network import IMAGENET_RGB_DEVIATION, IMAGENET_RGB_MEAN

INFERENCE_DTYPE = torch.float16 if IS_GPU else torch.float32

_MEAN = upload_array(IMAGENET_RGB_MEAN).view(1, 3, 1, 1)
_DEVIATION = upload_array(IMAGENET_RGB_DEVIATION).view(1, 3, 1, 1)


def normalize_for_imagenet(images: Tensor) -> Tensor:
    """Convert (n, 3, height, width) BGR values from 0 to 255 to normalized RGB."""
    return (images.flip(1) - _MEAN) / _DEVIATION
