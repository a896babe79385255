"""What every prioritiser provides, and the one pass that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.dice import Dice
from dlqa_core.methods import Method
from dlqa_core.models.under_test import Trace
from dlqa_core.rowwise import largest
from dlqa_core.subject import Subject


@dataclass(frozen=True)
class Unlabelled:
    """The inputs to order, the model's `scores` for them, and what the prioritiser `kept` of their traces."""

    inputs: Tensor
    scores: Tensor
    kept: Tensor
    dice: Dice

    @property
    def chances(self) -> Tensor:
        """In float64, or confident inputs would all tie."""
        return self.scores.double().softmax(dim=1)


@dataclass(frozen=True, kw_only=True)
class Prioritiser(Method, ABC):
    """A higher score comes earlier, and a tie goes to the lower index."""

    family = "prioritiser"

    def keeper(self, subject: Subject) -> Callable[[Trace], Tensor] | None:
        """What it needs of each pass's activations, if anything."""
        return None

    @abstractmethod
    def score(self, subject: Subject, pool: Unlabelled) -> Tensor: ...


def prioritise(
    subject: Subject, inputs: Tensor, prioritisers: Sequence[Prioritiser], seed: str
) -> tuple[Tensor, list[Tensor]]:
    """The model's scores, and each prioritiser's."""
    model, keepers = subject.model, [each.keeper(subject) for each in prioritisers]
    kept: list[list[Tensor]] = [[] for _ in keepers]
    if any(keepers):
        passes = []
        for trace in model.traces(inputs):
            passes.append(trace.scores)
            for keeper, parts in zip(keepers, kept, strict=True):
                parts += [keeper(trace)] if keeper else []
        scores = torch.cat(passes)
    else:
        scores = model.scores(inputs)
    return scores, [
        each.score(subject, Unlabelled(inputs, scores, torch.cat(parts or [scores]), Dice(model.device, "order", seed)))
        for each, parts in zip(prioritisers, kept, strict=True)
    ]


def order_of(scores: Tensor) -> Tensor:
    """An input with no score is one that nothing is known about, and comes first."""
    return largest(scores.nan_to_num(torch.inf, torch.inf, -torch.inf))


def scores_of(order: Tensor) -> Tensor:
    """For a method that gives only an order: minus each input's position."""
    return -order.argsort().double()
