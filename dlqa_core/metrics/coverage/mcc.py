"""Manifold combination coverage (MCC) measures how well inputs spread over the latent space of a VAE."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.errors import InputError, require
from dlqa_core.base.user_code import Reference
from dlqa_core.data.images import Data, Images
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.manifold.features import own_features
from dlqa_core.manifold.grid import LatentGrid
from dlqa_core.manifold.vae import Manifold, Vae
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.criteria import CellIndex, Criterion, KeyCriterion

_MOST_ITEMS, _MOST_CHOICES, _MOST_DIMENSIONS, _MOST_WAYS = 1 << 24, 5000, 64, 4


@dataclass(frozen=True, kw_only=True)
class ManifoldCoverage(Metric):
    """MCC covers combinations of the `sections` of each dimension of a VAE's code, and ignores the model.

    It is for images. With far more combinations than tests, nearly every input is new, so choose `sections` to the
    power of `dimensions` near the budget. Memory follows the number that are hit.
    """

    name = "mcc"
    paper = "Byun 2022"
    needs = frozenset()

    # The sections of each dimension.
    sections: int = 5
    # The dimensions of the code.
    dimensions: int = 7
    # Cover every combination of only so many dimensions: up to 4, with 5,000 choices and 16 million targets.
    ways: int | None = None
    # Whether sections hold equal shares of the training images' codes, or of the prior.
    cuts: Literal["training", "gaussian"] = "training"
    # The options of the VAE.
    vae: Vae = Vae()  # noqa: RUF009 (frozen)
    # In place of the VAE, `file.py:name` of a function from a tensor of images to `dimensions` numbers each.
    encoder: Reference | None = None

    def __post_init__(self) -> None:
        require(2 <= self.sections <= 1000, "sections", "from 2 to 1,000", self.sections)
        require(
            1 <= self.dimensions <= _MOST_DIMENSIONS, "dimensions", f"from 1 to {_MOST_DIMENSIONS}", self.dimensions
        )
        if self.ways not in (None, self.dimensions):
            most = min(_MOST_WAYS, self.dimensions)
            require(1 <= (self.ways or 0) <= most, "ways", f"from 1 to {most}, or all the dimensions", self.ways)
            fits = self._target_count <= _MOST_ITEMS and math.comb(self.dimensions, self.ways or 1) <= _MOST_CHOICES
            require(fits, "ways", f"few enough for {_MOST_CHOICES:,} choices and {_MOST_ITEMS:,} items", self.ways)

    @property
    def _target_count(self) -> int:
        ways = self.ways or self.dimensions
        return math.comb(self.dimensions, ways) * self.sections**ways

    @property
    def manifold(self) -> Manifold:
        return Manifold(vae=self.vae, dimensions=self.dimensions)

    def check(self, data: Data) -> None:
        if not isinstance(data, Images):
            raise InputError("mcc is for images.")
        if self.encoder is None:
            Manifold.check(data)
        elif (width := own_features(self.encoder, torch.tensor(data.test.inputs[:4])).shape[1]) != self.dimensions:
            raise InputError(f"The encoder gives {width} numbers for an image, but dimensions is {self.dimensions}.")

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return [] if self.encoder else [self.manifold]

    def codes(self, subject: Subject[Images], images: Tensor) -> Tensor:
        """Encode the images, with the user's encoder or else with the VAE."""
        return (
            own_features(self.encoder, images) if self.encoder else self.manifold.autoencoder(subject).encode(images)[0]
        )

    def training_codes(self, subject: Subject[Images]) -> Tensor:
        key = ("codes", self.manifold, self.encoder)
        return subject.original.remember(
            key, lambda: self.codes(subject, subject.model.stored(subject.data.train.inputs))
        )

    def grid(self, subject: Subject[Images]) -> LatentGrid:
        return LatentGrid.of(self.training_codes(subject), self.sections, gaussian=self.cuts == "gaussian")

    def fit(self, subject: Subject[Images]) -> Criterion:
        grid, ways = self.grid(subject), self.ways or self.dimensions

        def codes(trace: Trace) -> Tensor:
            assert trace.inputs is not None
            return self.codes(subject, trace.inputs)

        if ways == self.dimensions:
            return KeyCriterion(lambda trace: grid.keys(codes(trace)), float(self._target_count))
        return CellIndex(lambda trace: grid.items(codes(trace), ways), self._target_count)

    def seconds_per_input(self, neurons: int) -> float:
        return 3e-5
