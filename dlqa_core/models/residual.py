"""Define the narrow residual networks that He et al. (2016) made for CIFAR-10."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import nn

from dlqa_core.models.for_images import KnownArchitecture

_WIDTHS = (16, 32, 64)


@dataclass(frozen=True, kw_only=True)
class ResNet20(KnownArchitecture):
    """ResNet-20 has three stages of three residual blocks, 16 to 64 channels wide."""

    name = "resnet20"
    paper = "He et al. 2016"
    blocks: ClassVar[int] = 3

    def module(self, shape: Sequence[int], classes: int) -> nn.Module:
        from torchvision.models.resnet import BasicBlock, conv1x1, conv3x3  # importing it takes seconds

        channels = _WIDTHS[0]
        layers: list[nn.Module] = [conv3x3(shape[0], channels), nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        for width in (width for width in _WIDTHS for _ in range(self.blocks)):
            halving = nn.Sequential(conv1x1(channels, width, 2), nn.BatchNorm2d(width)) if width > channels else None
            layers.append(BasicBlock(channels, width, 2 if halving else 1, halving))
            channels = width
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


@dataclass(frozen=True, kw_only=True)
class ResNet32(ResNet20):
    """ResNet-32 has three stages of five residual blocks."""

    name = "resnet32"
    blocks = 5
