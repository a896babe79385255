"""These samplers search for codes that are both plausible and uncertain, with one particle swarm for each test."""

from abc import ABC
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Data, Images
from dlqa_core.generators.samplers.base import Proposals, Sampler
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.manifold.classifier import PASSES, ManifoldClassifier, entropy_in_bits
from dlqa_core.manifold.swarms import best_positions, fitness_of
from dlqa_core.manifold.vae import in_passes
from dlqa_core.models.fitting import seeded

# For the size of a pass of the manifold classifier.
_VALUES_PER_CODE = 512


@dataclass(frozen=True, kw_only=True)
class _SwarmSampler(Sampler, ABC):
    """A swarm sampler finds each test's code by maximising a weighted sum of plausibility and uncertainty."""

    # The steps of each particle swarm.
    steps: int = 10
    # The weight of a code's plausibility in what the swarm maximises.
    plausibility_weight: float = 2.0
    # The weight of its uncertainty, which is the entropy over 40 passes of dropout.
    uncertainty_weight: float = 1.0
    # Whose dropout gives the uncertainty: the manifold classifier's, or that of the model under test.
    uncertainty: Literal["manifold", "model"] = "manifold"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.steps <= 10_000, "steps", "from 1 to 10,000", self.steps)
        for key in ("plausibility_weight", "uncertainty_weight"):
            require(getattr(self, key) >= 0, key, "at least 0", getattr(self, key))

    @property
    def classifier(self) -> ManifoldClassifier:
        return ManifoldClassifier(manifold=self.manifold)

    @property
    def asks_the_model(self) -> bool:
        return self.uncertainty == "model"

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return [self.manifold, self.classifier]

    def seconds_per_test(self) -> float:
        work = self.steps * self.manifold.dimensions
        if self.asks_the_model:
            return work * 3e-4
        return work * (3e-5 if self.is_conditional else 5e-6)

    def _bonus(self, chances: Tensor, labels: Tensor) -> Tensor | float:
        """Return what is added to each code's fitness, given its class probabilities and its label."""
        return 0.0

    def proposer(self, subject: Subject[Images], rng: TorchRng) -> Callable[[Tensor], Proposals]:
        of_classifier = self.classifier.chances(subject)

        def of_model(codes: Tensor, labels: Tensor) -> Tensor:
            with seeded(str(rng.whole((), 0, 2**31).item()), codes.device):
                passes = subject.model.dropout_scores(self.decoded(subject, codes, labels).images, PASSES)
                return torch.cat([each.softmax(dim=2).mean(dim=0) for each in passes])

        def propose(labels: Tensor) -> Proposals:
            def fitness(positions: Tensor) -> Tensor:
                codes, held = positions.flatten(0, 1), labels.repeat_interleave(positions.shape[1])
                chances = in_passes(of_model if self.asks_the_model else of_classifier, _VALUES_PER_CODE, codes, held)
                values = fitness_of(codes, entropy_in_bits(chances), self.plausibility_weight, self.uncertainty_weight)
                return (values + self._bonus(chances, held)).view(len(labels), -1)

            codes = best_positions(fitness, len(labels), self.manifold.dimensions, self.steps, rng)
            return self.decoded(
                subject, codes, labels if self.is_conditional else of_classifier(codes, labels).argmax(dim=1)
            )

        return propose


@dataclass(frozen=True, kw_only=True)
class Conditional(_SwarmSampler):
    """A swarm searches a conditional VAE for each test, with the class held fixed as the label."""

    name = "conditional"

    # Prefer any point where the classifier disagrees with the label. It invites wrong labels.
    accept_disagreement: bool = False

    def _bonus(self, chances: Tensor, labels: Tensor) -> Tensor | float:
        most = self.plausibility_weight + self.uncertainty_weight
        return most * (chances.argmax(dim=1) != labels) if self.accept_disagreement else 0.0


@dataclass(frozen=True, kw_only=True)
class Unconditional(_SwarmSampler):
    """A swarm searches across the classes for each test, and the manifold classifier predicts its label."""

    name = "unconditional"
    is_conditional = False
