"""What every mutator provides. Images here are bytes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.base.rng import Dice

Validity = Literal["released", "strict"]


@dataclass(frozen=True, kw_only=True)
class Mutation(Method, ABC):
    """What a fuzzer may do: one mutator, or several."""

    family = "mutator"
    paper = "Xie et al. 2019"

    # `released` leaves contrast, brightness and blur unchecked, as the authors' program does.
    validity: Validity = "released"

    @abstractmethod
    def mutators(self) -> Sequence["Mutator"]: ...


@dataclass(frozen=True, kw_only=True)
class Mutator(Mutation, ABC):
    """One number describes each change, so a chain of them can be stored and replayed."""

    # The modes in which it is the one step of a chain that is not checked.
    unchecked_in: ClassVar[tuple[Validity, ...]]
    span: ClassVar[tuple[float, float]]

    def mutators(self) -> Sequence["Mutator"]:
        return (self,)

    def draw(self, count: int, dice: Dice) -> Tensor:
        return dice.uniform((count,), *self.span)

    @abstractmethod
    def changed(self, images: Tensor, parameters: Tensor) -> Tensor:
        """From floats of 0 to 255. No image's result may depend on the others, to the last bit."""

    def apply(self, images: Tensor, parameters: Tensor) -> Tensor:
        return self.changed(images.float(), parameters).round_().clamp_(0, 255).to(torch.uint8)
