"""Peers are other models trained on the same rows as the one under test."""

import math
from dataclasses import dataclass

from dlqa_core.base.errors import Undefined
from dlqa_core.base.identity import digest
from dlqa_core.data.images import Data
from dlqa_core.harness.health import examine
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.models.base import Architecture, Origin, Size, TrainingSpec
from dlqa_core.models.space import Recipe


@dataclass(frozen=True, kw_only=True)
class Peer(Prerequisite):
    """A peer is trained by the model's recipe, with another seed and `epochs` times as many epochs."""

    name = "peer"

    epochs: float
    # By default the model's own.
    architecture: str | None = None

    def _architecture(self, origin: Origin) -> Architecture:
        return Architecture.named(self.architecture)() if self.architecture else origin.architecture

    def _recipe(self, recipe: Recipe) -> Recipe:
        return recipe | {"epochs": math.ceil(self.epochs * recipe["epochs"])}

    def build(self, subject: Subject) -> Tensors:
        origin, device = subject.origin, subject.model.device
        if origin is None or "a recipe" not in subject.offers:
            raise Undefined("skipped: peers need the model's recipe")
        spec = TrainingSpec(self._recipe(origin.recipe), subject.training, digest(origin.seed, self.key))
        (network,) = self._architecture(origin).train(subject.data, [spec], device)
        peer = ModelUnderTest(network, subject.data.input_shape, device)
        if examine(peer, subject.data.test).status != "ok":
            raise Undefined("a peer of the model diverged, or predicts one class")
        return peer.weights()

    def seconds(self, data: Data, size: Size, recipe: Recipe) -> float:
        size = Architecture.named(self.architecture)().size(data, recipe) if self.architecture else size
        return size.training_seconds(len(data.train), self._recipe(recipe)) if recipe else 0

    def model(self, subject: Subject) -> ModelUnderTest:
        def load() -> ModelUnderTest:
            weights = subject.shared(self)
            assert subject.origin is not None
            network = self._architecture(subject.origin).build(subject.data, subject.origin.recipe)
            network.load_weights(weights)
            return ModelUnderTest(network, subject.data.input_shape, subject.model.device)

        return subject.original.remember(self, load)
