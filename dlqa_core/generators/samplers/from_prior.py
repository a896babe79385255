"""These samplers draw codes from the VAE's prior."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Images
from dlqa_core.generators.samplers.base import Proposals, Sampler
from dlqa_core.harness.subject import Subject


@dataclass(frozen=True, kw_only=True)
class AtRandom(Sampler):
    """A conditional VAE decodes random codes, and the class that it was given is the label."""

    name = "random"

    def proposer(self, subject: Subject[Images], rng: TorchRng) -> Callable[[Tensor], Proposals]:
        return lambda labels: self.decoded(subject, rng.normal((len(labels), self.manifold.dimensions)), labels, rng)


@dataclass(frozen=True, kw_only=True)
class InTheLoop(AtRandom):
    """The sampler draws as `random` does, but keeps only the images on which the model disagrees with the label."""

    name = "in_the_loop"

    spacing: float = 4.0
    attempts: int = 100

    @property
    def asks_the_model(self) -> bool:
        return True

    def seconds_per_test(self) -> float:
        return self.attempts * super().seconds_per_test()

    def proposer(self, subject: Subject[Images], rng: TorchRng) -> Callable[[Tensor], Proposals]:
        draw = super().proposer(subject, rng)

        def propose(labels: Tensor) -> Proposals:
            made = draw(labels)
            differs = subject.model.scores(made.images).argmax(dim=1) != labels
            return Proposals(*(each[differs] for each in made))

        return propose
