"""Every prioritiser implements the interface `Prioritiser`, and several can share one pass over the inputs."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import largest
from dlqa_core.harness.model_under_test import Trace, joined
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric

_NEURONS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class UnlabelledInputs:
    """An unlabelled pool holds the inputs to order, the model's `scores`, and what a prioritiser `kept` of traces."""

    inputs: Tensor
    scores: Tensor
    kept: Tensor
    rng: TorchRng

    @property
    def chances(self) -> Tensor:
        """Return the class probabilities in float64. The top one still rounds to 1 once the logits lie 37 apart."""
        return self.scores.double().softmax(dim=1)


@dataclass(frozen=True, kw_only=True)
class Prioritiser(Method, ABC):
    """A prioritiser scores unlabelled inputs by how likely the model is to fail on them.

    A higher score comes earlier, and a tie goes to the lower index. Its subject is blind to test labels.
    """

    family = "prioritiser"
    needs = frozenset({"classes"})
    is_random: ClassVar[bool] = False

    @classmethod
    def shorthand(cls, name: str) -> dict[str, Any] | None:
        return {"name": "cam", "criterion": name} if name in Metric.available() else None

    def extractor(self, subject: Subject) -> Callable[[Trace], Tensor] | None:
        """Return a function that extracts what the prioritiser needs of each trace, or None if it needs nothing."""
        return None

    def norms(self, subject: Subject) -> tuple[int, ...]:
        """Return the layers whose `norms` the extractor reads."""
        return ()

    @abstractmethod
    def score(self, subject: Subject, pool: UnlabelledInputs) -> Tensor: ...

    def details(self, subject: Subject, pool: UnlabelledInputs) -> dict[str, Any]:
        """Return further columns that explain the order."""
        return {}


def read_once(
    subject: Subject, inputs: Tensor, prioritisers: Sequence[Prioritiser], seed: str, scores: Tensor | None = None
) -> list[UnlabelledInputs]:
    """Return what each prioritiser needs to know of the inputs, from a single pass of the model.

    With the inputs' `scores`, there is no pass unless a prioritiser reads traces.
    """
    model, extractors = subject.model, [each.extractor(subject) for each in prioritisers]
    kept: list[list[Tensor]] = [[] for _ in extractors]
    if any(extractors):
        passes, norms = [], {layer for each in prioritisers for layer in each.norms(subject)}
        traces = model.traces(inputs, norms=norms)
        # Neurons take far less room than feature maps, so extractors get several passes at once.
        while group := list(
            itertools.islice(traces, max(1, _NEURONS_AT_ONCE // (model.batch_size * sum(model.widths))))
        ):
            trace = joined(group)
            passes.append(trace.scores)
            for extractor, parts in zip(extractors, kept, strict=True):
                if extractor:
                    parts.append(extractor(trace))
        scores = torch.cat(passes)
    elif scores is None:
        scores = model.scores(inputs)
    return [
        UnlabelledInputs(inputs, scores, torch.cat(parts) if parts else scores, TorchRng(model.device, "order", seed))
        for parts in kept
    ]


def prioritise(subject: Subject, inputs: Tensor, prioritisers: Sequence[Prioritiser], seed: str) -> list[Tensor]:
    """Return each prioritiser's scores for the inputs."""
    blind = subject.blind()
    pools = read_once(blind, inputs, prioritisers, seed)
    return [each.score(blind, pool) for each, pool in zip(prioritisers, pools, strict=True)]


def order_of(scores: Tensor) -> Tensor:
    """Return the positions by falling score. An input with no score, of which nothing is known, comes first."""
    return largest(scores.nan_to_num(torch.inf, torch.inf, -torch.inf))


def scores_of(order: Tensor) -> Tensor:
    """Turn an order into scores, as minus each input's position, for a method that gives only an order."""
    return torch.empty_like(order).scatter_(0, order, -1 - torch.arange(len(order), device=order.device)).double()
