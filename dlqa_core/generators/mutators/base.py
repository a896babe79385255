"""Every mutator implements the interface `Mutator`, on images that are stored as bytes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Data
from dlqa_core.generators.base import FailureGenerator, FailureRequest
from dlqa_core.generators.fuzzing.campaign import Campaign, FuzzingBudget
from dlqa_core.generators.fuzzing.mutating import Validity
from dlqa_core.harness.failures import FailureSet, fol_if_differentiable
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_floats

_MUTANTS_PER_TRAINING_INPUT, _MUTANTS_PER_TEST_INPUT = 100, 20


@dataclass(frozen=True, kw_only=True)
class Mutation(FailureGenerator, ABC):
    """A mutation is the set of mutators, one or several, that a fuzzer may apply."""

    family = "mutator"
    budget_type = FuzzingBudget
    budget_units = "mutants"
    paper = "Xie et al. 2019"

    # A chain of mutations may hold one unchecked step. All its other steps together must change under 2% of the values,
    # or none by a fifth of the range. Under `strict`, only an affine step is unchecked. Under `released`, as in the
    # authors' program, any but noise is, so a mutator with few variants gives few distinct tests.
    validity: Validity = "released"

    @abstractmethod
    def mutators(self) -> Sequence["Mutator"]: ...

    def check_request(self, data: Data, request: FailureRequest) -> None:
        super().check_request(data, request)
        _campaign(request).check(request.split_of(data))

    def estimate_seconds(self, data: Data, size: Size, request: FailureRequest) -> float:
        return _campaign(request).seconds(data.test, size.forward_seconds)

    def find_failures(self, subject: Subject, request: FailureRequest) -> FailureSet:
        found = _campaign(request).run(self, subject, request.starting_inputs(subject), request.seed)
        inputs = as_floats(found.corpus.entries.images[found.failures])
        labels = found.labels[found.corpus.seed[found.failures]]
        fol = fol_if_differentiable(subject.model, inputs, labels, inputs, 1, "l2")
        return FailureSet(inputs, labels, fol, fol.new_tensor([1 - found.wrong / max(found.checked, 1)]))


def _campaign(request: FailureRequest) -> Campaign:
    per_input = _MUTANTS_PER_TRAINING_INPUT if request.from_training else _MUTANTS_PER_TEST_INPUT
    budget = request.budget or FuzzingBudget(mutants=per_input * request.inputs)
    # No benign mutant is queued: most allow only noise, and would crowd out the seeds.
    return Campaign(
        inputs=request.inputs, budget=budget, failures=request.failures_per_input * request.inputs, benign=0
    )


@dataclass(frozen=True, kw_only=True)
class Mutator(Mutation, ABC):
    """A mutator makes one kind of change to an image.

    One number, its parameter, describes each change, so a chain of changes can be stored and replayed.
    """

    # The modes in which it is the one step of a chain that is not checked.
    unchecked_in: ClassVar[tuple[Validity, ...]]
    span: ClassVar[tuple[float, float]]

    def mutators(self) -> Sequence["Mutator"]:
        return (self,)

    def draw(self, count: int, rng: TorchRng) -> Tensor:
        """Draw the parameters of `count` random changes."""
        return rng.uniform((count,), *self.span)

    @abstractmethod
    def changed(self, images: Tensor, parameters: Tensor) -> Tensor:
        """Return the changed images, given as floats from 0 to 255 with one parameter each.

        No image's result may depend on the others, to the last bit.
        """

    def apply(self, images: Tensor, parameters: Tensor) -> Tensor:
        """Change images that are bytes, and return bytes."""
        return self.changed(images.float(), parameters).round_().clamp_(0, 255).to(torch.uint8)
