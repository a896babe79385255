"""Define the plain networks for images."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from torch import nn

from dlqa_core.base.errors import InputError, require
from dlqa_core.models.for_images import KnownArchitecture


@dataclass(frozen=True, kw_only=True)
class _PlainArchitecture(KnownArchitecture, ABC):
    """A plain network has stages of convolutions, each followed by pooling, and then dense layers."""

    # The widths of the convolutions before each pooling, and those of the hidden dense layers.
    stages: ClassVar[tuple[tuple[int, ...], ...]]
    dense: ClassVar[tuple[int, ...]]
    kernel: ClassVar[int]
    is_padded: ClassVar[bool] = True
    # The dense layers, the output included, that have any dropout before them.
    dropped: ClassVar[tuple[int, ...]]

    # The rate of dropout among the dense layers.
    dropout: float = 0.0
    # The rate of dropout after each pooling. Prefer it for the `dropout` prioritiser in a regression.
    conv_dropout: float = 0.0

    def __post_init__(self) -> None:
        require(0 <= self.dropout < 1, "dropout", "at least 0 and below 1", self.dropout)
        require(0 <= self.conv_dropout < 1, "conv_dropout", "at least 0 and below 1", self.conv_dropout)
        if self.conv_dropout and not self.stages:
            raise InputError(f"{self.name} has no convolutions, so give it `dropout`.", "conv_dropout")

    def module(self, shape: Sequence[int], classes: int) -> nn.Module:
        channels, height, width = shape
        padding = self.kernel // 2 if self.is_padded else 0
        layers: list[nn.Module] = []
        for stage in self.stages:
            for ends in pairwise((channels, *stage)):
                layers += [nn.Conv2d(*ends, self.kernel, padding=padding), nn.ReLU(inplace=True)]
            layers.append(nn.MaxPool2d(2))
            layers += [nn.Dropout(self.conv_dropout)] if self.conv_dropout else []
            lost = len(stage) * (self.kernel - 1 - 2 * padding)
            channels, height, width = stage[-1], (height - lost) // 2, (width - lost) // 2
        layers.append(nn.Flatten())
        for number, ends in enumerate(pairwise((channels * height * width, *self.dense, classes))):
            layers += [nn.Dropout(self.dropout)] if self.dropout and number in self.dropped else []
            layers += [nn.Linear(*ends), nn.ReLU(inplace=True)]
        for layer in layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):  # as in Keras, which the published networks used
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
        return nn.Sequential(*layers[:-1])


@dataclass(frozen=True, kw_only=True)
class LeNet1(_PlainArchitecture):
    """LeNet-1 has two small convolutions, and no hidden dense layer."""

    name = "lenet1"
    paper = "LeCun et al. 1998"
    stages, dense, kernel = ((4,), (12,)), (), 5
    dropped = (0,)


@dataclass(frozen=True, kw_only=True)
class LeNet5(_PlainArchitecture):
    """LeNet-5 has two convolutions and two hidden dense layers.

    The convolutions are 5x5 and padded, and the dense layers have 120 and 84 units.
    """

    name = "lenet5"
    paper = "LeCun et al. 1998"
    stages, dense, kernel = ((6,), (16,)), (120, 84), 5
    dropped = (1, 2)


@dataclass(frozen=True, kw_only=True)
class ConvNet1(_PlainArchitecture):
    """ConvNet-1 has four unpadded convolutions, a hidden dense layer and dropout."""

    name = "convnet1"
    paper = "Chen et al. 2023"
    stages, dense, kernel = ((32, 32), (64, 64)), (512,), 3
    is_padded, dropped, smallest_side = False, (1,), 16

    dropout: float = 0.5


@dataclass(frozen=True, kw_only=True)
class ConvNet2(_PlainArchitecture):
    """ConvNet-2 has six convolutions, two hidden dense layers and dropout."""

    name = "convnet2"
    paper = "Chen et al. 2023"
    stages, dense, kernel = ((32, 32), (64, 64), (128, 128)), (1024, 512), 3
    dropped, smallest_side = (0, 1, 2), 8

    dropout: float = 0.5


@dataclass(frozen=True, kw_only=True)
class Dense(_PlainArchitecture):
    """The dense network has no convolution, and three hidden dense layers with dropout after the first.

    The layers have 128, 64 and 32 units.
    """

    name = "dense"
    paper = "Byun 2022"
    stages, dense, kernel = (), (128, 64, 32), 1
    dropped, smallest_side = (1,), 1

    dropout: float = 0.2
