"""Define what all architectures for images share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from dlqa_core.base.errors import InputError, unknown
from dlqa_core.data.images import Images
from dlqa_core.models.augmentation import AUGMENTATIONS
from dlqa_core.models.base import Architecture, Network, Size, TrainingSpec
from dlqa_core.models.fitting import fit_new
from dlqa_core.models.image_network import ImageNetwork
from dlqa_core.models.schedules import SCHEDULES
from dlqa_core.models.space import Choices, Hyperparameter, Range, Recipe
from dlqa_core.models.trades import Trades

_OPTIMISERS = Choices(("adam", "sgd"))
_HYPERPARAMETERS = (
    Hyperparameter("learning_rate", 1e-3, Range(1e-4, 1e-2, log=True), Range(0.0, 1e6, log=True)),
    Hyperparameter("l2", 0.0, Range(1e-6, 1e-2, log=True), Range(0.0, 1e6, log=True)),
    Hyperparameter("batch_size", 64, Choices((32, 64, 128, 256)), Range(1, 65_536)),
    Hyperparameter("epochs", 10, Range(5, 20), Range(1, 100_000)),
    Hyperparameter("optimiser", "adam", _OPTIMISERS, _OPTIMISERS),
    Hyperparameter("augmentation", "none", Choices(("none",)), Choices(AUGMENTATIONS), is_optional=True),
    Hyperparameter("schedule", "constant", Choices(("constant",)), Choices(tuple(SCHEDULES)), is_optional=True),
    # Of early stopping, in epochs. With 0 there is none.
    Hyperparameter("patience", 0, Choices((0,)), Range(0, 100_000), is_optional=True),
)
_sizes: dict[Hashable, Size] = {}


@dataclass(frozen=True, kw_only=True)
class ImageArchitecture(Architecture[Images], ABC):
    """Architectures for images have the same hyperparameters, and train one network at a time."""

    modality = "images"

    # With `true`, or the options of TRADES, the network is trained adversarially, at about ten times the cost.
    trades: Trades | None = None

    def check(self, data: Images) -> None:
        if self.trades and data.regression:
            raise InputError("TRADES needs classes, and not a regression.", "trades")

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return _HYPERPARAMETERS

    def train(self, data: Images, specs: Sequence[TrainingSpec], device: torch.device) -> list[Network]:
        return [fit_new(lambda spec: self.build(data, spec.recipe), spec, device, self.trades) for spec in specs]

    def shape(self, recipe: Recipe) -> Hashable:
        return ()

    def stack_limit(self, data: Images, recipe: Recipe) -> int:
        return 1  # a convolution's step is mostly arithmetic, which a stack would not save

    def size(self, data: Images, recipe: Recipe) -> Size:
        if (key := (self, data.identity)) not in _sizes:
            network = self.build(data, recipe)
            layers = network.frozen_on(torch.device("cpu")).describe_layers(torch.zeros(2, *data.input_shape))
            products = max(sum(each.products for each in layers), sum(each.numel() for each in network.parameters()))
            _sizes[key] = Size(products, sum(each.values for each in layers), len(layers))
        return _sizes[key]

    def training_seconds(self, data: Images, recipe: Recipe, members: int) -> float:
        return (
            members
            * (2 + 0.8 * self.trades.steps if self.trades else 1)
            * self.size(data, recipe).training_seconds(len(data.train), recipe)
        )


@dataclass(frozen=True, kw_only=True)
class KnownArchitecture(ImageArchitecture, ABC):
    """A known architecture is one of dlqa's own networks for images, which a study can ask for by name."""

    # Smaller images are enlarged to this, or the last feature map would be empty.
    smallest_side: ClassVar[int] = 4

    @abstractmethod
    def module(self, shape: Sequence[int], classes: int) -> nn.Module:
        """Return an untrained module for images of that (channels, height, width)."""

    def build(self, data: Images, recipe: Recipe) -> Network:
        network = ImageNetwork(self.fitted_to(data.input_shape, len(data.label.words)))
        network.is_regression = bool(data.regression)
        return network

    def fitted_to(self, shape: Sequence[int], classes: int) -> nn.Module:
        """Return an untrained module for that shape, which first enlarges images that are too small for it."""
        channels, *sides = shape
        if (scale := math.ceil(self.smallest_side / min(sides))) == 1:
            return self.module(shape, classes)
        larger = (channels, *(side * scale for side in sides))
        return nn.Sequential(nn.Upsample(scale_factor=scale), self.module(larger, classes))


def require_image_models(names: Sequence[str]) -> None:
    """Raise `InputError` unless every name is that of an architecture for images."""
    known = [name for name, each in Architecture.available().items() if each.modality == "images"]
    for name in names:
        if name not in known:
            raise unknown("model for images", name, known)
