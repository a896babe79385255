"""Measure what labelling some inputs of a pool is worth, by training again with them and testing on others."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.errors import Undefined
from dlqa_core.base.identity import digest
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split
from dlqa_core.generators.pools.base import LabelledInputs, Pool
from dlqa_core.harness.health import DIVERGED
from dlqa_core.harness.judge import is_fault
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.models.base import Size, TrainingSpec
from dlqa_core.models.fitting import as_floats
from dlqa_core.models.space import Recipe


def accuracy_on(model: ModelUnderTest, data: Data, inputs: LabelledInputs) -> float:
    """Return the share of the inputs that are not faults, or raise `Undefined` if an output is not finite."""
    scores = model.scores(inputs.inputs)
    if not scores.isfinite().all():
        raise Undefined(DIVERGED)
    return 1 - is_fault(scores, inputs.labels, data.regression).double().mean().item()


@dataclass(frozen=True, kw_only=True)
class Labelling(Prerequisite):
    """Labelling adds the first inputs of an ordered pool to the training rows, and trains the model again.

    As a prerequisite, it is the accuracy after labelling at random, which every order is compared with.
    """

    name = "labelling"

    pool: Pool
    inputs: int
    # How many to label, as a share of the training rows.
    share: float
    seed: str

    def parts(self, subject: Subject) -> tuple[LabelledInputs, LabelledInputs]:
        """Draw the pool, and return the half to choose from and the half that is held out."""
        both = self.pool.draw(subject, 2 * self.inputs, self.seed)
        half = -(-len(both.labels) // 2)
        return both.take(slice(half)), both.take(slice(half, None))

    def accuracy_after(self, subject: Subject, order: Tensor) -> float:
        """Return the held-out accuracy after labelling the first inputs in `order`.

        The model is trained from scratch, with its own recipe.
        """
        origin, training, model = subject.origin, subject.training, subject.model
        if origin is None or "a recipe" not in subject.offers:
            raise Undefined("skipped: training again needs the model's recipe")
        pool, held_out = self.parts(subject)
        if (count := max(1, round(self.share * len(training)))) >= len(order):
            raise Undefined("label_share takes the whole pool, so its order makes no difference")
        # Sorted, so that only the choice counts, and not the batches that its order would give.
        added = pool.take(order[:count].sort().values)
        own = subject.training_inputs()
        inputs = torch.cat(
            [own, added.inputs] if own.dtype == added.inputs.dtype else [as_floats(own), as_floats(added.inputs)]
        )
        labels = np.concatenate([training.labels, added.labels.cpu().numpy().astype(training.labels.dtype)])
        spec = TrainingSpec(origin.recipe, Split(inputs.cpu().numpy(), labels), digest(origin.seed, self.seed))
        (network,) = origin.architecture.train(subject.data, [spec], model.device)
        return accuracy_on(ModelUnderTest(network, model.input_shape, model.device), subject.data, held_out)

    def build(self, subject: Subject) -> Tensors:
        order = TorchRng(subject.model.device, "order", self.seed).permutation(len(self.parts(subject)[0].labels))
        return {"accuracy": torch.tensor([self.accuracy_after(subject, order)], dtype=torch.float64)}

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return [*self.pool.prerequisites(data), *self.pool.prerequisites_for(2 * self.inputs, self.seed)]

    def seconds(self, data: Data, size: Size, recipe: Recipe) -> float:
        return size.training_seconds(len(data.train), recipe) if recipe else 0
