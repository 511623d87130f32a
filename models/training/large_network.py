"""The large detector: ResNet-18 without its last block, and a wider pyramid with dense convolutions."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional as F

from .network import PyramidLevel, PyramidNetwork, create_conv_block

PYRAMID_CHANNELS = 128


class ResidualBlock(nn.Module):
    """Halves the resolution if it doubles the channels."""

    def __init__(self, input_channels: int, output_channels: int) -> None:
        super().__init__()
        stride = output_channels // input_channels
        self.residual = nn.Sequential(
            create_conv_block(input_channels, output_channels, 3, stride),
            create_conv_block(output_channels, output_channels, 3, relu=False),
        )
        self.shortcut = nn.Identity()
        if stride > 1:
            self.shortcut = create_conv_block(input_channels, output_channels, 1, stride, relu=False)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(self.shortcut(features) + self.residual(features))


class LargeDetectorNetwork(PyramidNetwork):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            create_conv_block(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1), ResidualBlock(64, 64), ResidualBlock(64, 64)
        )
        self.stages = nn.ModuleList(
            [
                nn.Sequential(ResidualBlock(64, 128), ResidualBlock(128, 128)),
                nn.Sequential(ResidualBlock(128, 256), ResidualBlock(256, 256)),
                ResidualBlock(256, 512),
            ]
        )
        self.levels = nn.ModuleList(
            PyramidLevel(channels, PYRAMID_CHANNELS, is_separable=False) for channels in (128, 256, 512)
        )
