"""Define Network in Network (NIN), which has no dense layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import nn

from dlqa_core.models.for_images import KnownArchitecture


@dataclass(frozen=True, kw_only=True)
class NetworkInNetwork(KnownArchitecture):
    """Network in Network has three convolutions, each followed by two of 1x1, and global average pooling."""

    name = "nin"
    paper = "Lin et al. 2014"

    def module(self, shape: Sequence[int], classes: int) -> nn.Module:
        blocks = ((5, (shape[0], 192, 160, 96)), (5, (96, 192, 192, 192)), (3, (192, 192, 192, classes)))
        layers: list[nn.Module] = []
        for kernel, widths in blocks:
            layers += [nn.MaxPool2d(3, 2, 1), nn.Dropout()] if layers else []
            for size, ends in zip((kernel, 1, 1), pairwise(widths), strict=True):
                convolution = nn.Conv2d(*ends, size, padding=size // 2)
                # With the default, nine layers without normalisation hardly start to learn.
                nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
                layers += [convolution, nn.ReLU(inplace=True)]
        return nn.Sequential(*layers[:-1], nn.AdaptiveAvgPool2d(1), nn.Flatten())
