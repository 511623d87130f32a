"""Creates a detector network from saved weights, or from its ImageNet backbone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from edge_tracker.vision.detection.model_adapter import PADDING_GRAY

from .large_network import LargeDetectorNetwork
from .network import IMAGENET_RGB_DEVIATION, IMAGENET_RGB_MEAN, INPUT_DEVIATION, DetectorNetwork, PyramidNetwork

SMALL_BACKBONE_NAME = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
LARGE_BACKBONE_NAME = "timm/resnet18.a1_in1k"
LARGE_NETWORK_KEY = "stages.2.shortcut.0.weight"  # only the large network has it
NORM_KEYS = ("weight", "bias", "running_mean", "running_var")

LayerNames = tuple[str, str]  # of a convolution and its batch norm, in a backbone's weights


def load_network(path: Path) -> PyramidNetwork:
    weights = torch.load(path, map_location="cpu")
    network = LargeDetectorNetwork() if LARGE_NETWORK_KEY in weights else DetectorNetwork()
    network.load_state_dict(weights)
    return network


def save_network(network: nn.Module, path: Path) -> None:
    """Write the weights atomically, with the kernels in half precision."""
    weights = {
        name: (tensor.half() if tensor.dim() > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    save_atomically(weights, path)


def save_atomically(value: object, path: Path) -> None:
    partial_path = path.with_suffix(".partial")
    torch.save(value, partial_path)
    partial_path.replace(path)


def download_backbone(name: str) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    return load_file(hf_hub_download(name, "model.safetensors"))


def create_small_network(backbone: Mapping[str, Tensor]) -> PyramidNetwork:
    layers = [("conv_stem", "bn1")]
    layers += [(f"blocks.{block}.conv", f"blocks.{block}.bn1") for block in ("0.0", "0.1", "1.0", "1.1")]
    parts = ("dw_start", "pw_exp", "dw_mid", "pw_proj")
    names = [f"blocks.{stage}.{block}.{part}" for stage in (2, 3) for block in range(6) for part in parts]
    layers += [(f"{name}.conv", f"{name}.bn") for name in names if f"{name}.conv.weight" in backbone]
    network = DetectorNetwork()
    copy_backbone(network, backbone, layers)
    return network


def create_large_network(backbone: Mapping[str, Tensor]) -> PyramidNetwork:
    parts = (("conv1", "bn1"), ("conv2", "bn2"), ("downsample.0", "downsample.1"))
    blocks = [f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)]
    layers = [("conv1", "bn1")] + [(f"{block}.{conv}", f"{block}.{norm}") for block in blocks for conv, norm in parts]
    network = LargeDetectorNetwork()
    copy_backbone(network, backbone, [names for names in layers if f"{names[0]}.weight" in backbone])
    return network


@torch.no_grad()
def copy_backbone(network: PyramidNetwork, backbone: Mapping[str, Tensor], layers: Sequence[LayerNames]) -> None:
    """Copy `layers` in order, until the network has no more. A narrower layer gets the strongest channels."""
    weights = dict(backbone)
    first_conv, first_norm = layers[0]
    mean = torch.tensor(IMAGENET_RGB_MEAN).view(1, 3, 1, 1)
    deviation = torch.tensor(IMAGENET_RGB_DEVIATION).view(1, 3, 1, 1)
    # Fold the change of input normalization, and of RGB to BGR, into the first layer.
    first_kernel = weights[f"{first_conv}.weight"]
    mean_shift = (first_kernel * (PADDING_GRAY - mean) / deviation).sum((1, 2, 3))
    weights[f"{first_norm}.running_mean"] = weights[f"{first_norm}.running_mean"] - mean_shift
    weights[f"{first_conv}.weight"] = (first_kernel * INPUT_DEVIATION / deviation).flip(1)

    modules = [*network.stem.modules(), *network.stages.modules()]
    convolutions = [module for module in modules if isinstance(module, nn.Conv2d)]
    norms = [module for module in modules if isinstance(module, nn.BatchNorm2d)]
    kept_channels = torch.arange(3)
    for convolution, norm, (conv_name, norm_name) in zip(convolutions, norms, layers, strict=False):
        kernel = weights[f"{conv_name}.weight"]
        if convolution.groups == 1:
            if kernel.shape[1] != convolution.in_channels:
                kernel = kernel[:, kept_channels]
            strengths = weights[f"{norm_name}.weight"].abs()
            kept_channels = strengths.topk(convolution.out_channels).indices.sort().values
        convolution.weight.copy_(kernel[kept_channels])
        for key in NORM_KEYS:
            getattr(norm, key).copy_(weights[f"{norm_name}.{key}"][kept_channels])
