"""Every sampler implements the interface `Sampler`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.base.methods import Method
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Data, Images
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.manifold.vae import Manifold, Vae
from dlqa_core.metrics.novelty.spacing import Spacing
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_bytes
from dlqa_core.models.space import Recipe

_PER_ROUND, _SMALL_DIMENSIONS, _PUBLISHED_DIMENSIONS = 250, 6, 32


class Proposals(NamedTuple):
    """Proposals are candidate tests: codes of the VAE, their labels, and the images that they decode to."""

    codes: Tensor
    labels: Tensor
    images: Tensor


@dataclass(frozen=True, kw_only=True)
class Sampler(Method, ABC):
    """A sampler makes labelled test images by decoding well-spaced codes of a VAE."""

    family = "sampler"
    paper = "Byun 2022"
    needs = frozenset({"classes"})
    is_conditional: ClassVar[bool] = True

    # By default 6, or the published 32. With more, a small VAE puts the class in its code and ignores the label.
    dimensions: int | None = None
    # The options of the VAE.
    vae: Vae = Vae()  # noqa: RUF009 (frozen)
    # The least distance between two codes of one label, at 32 dimensions.
    spacing: float = 1.0
    # The most candidates for each test that is wanted.
    attempts: int = 5

    def __post_init__(self) -> None:
        require(0 <= self.spacing <= 100, "spacing", "from 0 to 100", self.spacing)
        require(1 <= self.attempts <= 100_000, "attempts", "from 1 to 100,000", self.attempts)
        _ = self.manifold

    @property
    def manifold(self) -> Manifold:
        usual = _PUBLISHED_DIMENSIONS if self.vae.size == "published" else _SMALL_DIMENSIONS
        return Manifold(
            vae=self.vae,
            dimensions=usual if self.dimensions is None else self.dimensions,
            stages=2,
            is_conditional=self.is_conditional,
        )

    @property
    def asks_the_model(self) -> bool:
        """Return whether the tests depend on the model under test."""
        return False

    def check(self, data: Data) -> None:
        Manifold.check(data)

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return [self.manifold]

    def seconds_per_test(self) -> float:
        return 1e-4

    @abstractmethod
    def proposer(self, subject: Subject[Images], rng: TorchRng) -> Callable[[Tensor], Proposals]:
        """Return a function from a wanted label for each attempt to at most that many candidates."""

    def decoded(
        self, subject: Subject[Images], codes: Tensor, labels: Tensor, rng: TorchRng | None = None
    ) -> Proposals:
        """Decode the codes into candidates with those labels."""
        autoencoder = self.manifold.autoencoder(subject)
        return Proposals(
            codes, labels, as_bytes(autoencoder.decode(autoencoder.to_first_stage(codes, labels, rng), labels))
        )

    def sample(self, subject: Subject[Images], count: int, seed: str) -> Tensors:
        """Return at most `count` images, as bytes, with the labels that they were made for."""
        rng, spacing = TorchRng(subject.model.device, "sampling", seed), self.spacing
        spaced = Spacing(spacing * math.sqrt(self.manifold.dimensions / _PUBLISHED_DIMENSIONS))
        propose, kept, left = self.proposer(subject, rng), [], self.attempts * count
        while count and left:
            size = min(left, _PER_ROUND)
            made = propose(rng.whole((size,), 0, len(subject.data.label.words) - 1))
            # One more coordinate puts different labels out of each other's reach.
            rows = spaced.admit(torch.cat([made.codes, 10_000.0 * made.labels.unsqueeze(1)], dim=1), count)
            kept.append((made.images[rows], made.labels[rows]))
            count, left = count - len(rows), left - size
        images, labels = map(torch.cat, zip(*kept, strict=True))
        return {"images": images, "labels": labels}


@dataclass(frozen=True, kw_only=True)
class Sampled(Prerequisite):
    """The tests of a sampler that never asks the model are built once, and serve every model of the dataset."""

    name = "sampled"
    is_per_model = False

    sampler: Sampler
    count: int
    seed: str

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return self.sampler.prerequisites(data)

    def build(self, subject: Subject[Images]) -> Tensors:
        return self.sampler.sample(subject, self.count, self.seed)

    def seconds(self, data: Images, size: Size, recipe: Recipe) -> float:
        return self.count * self.sampler.seconds_per_test()
