"""These metrics build on the most active neurons of each layer."""

from abc import ABC
from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.base.identity import random_stream
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.criteria import CellIndex, Criterion, KeyCriterion


@dataclass(frozen=True, kw_only=True)
class _TopK(Metric, ABC):
    """A top-k metric looks at the `k` most active neurons of each layer."""

    paper = "Ma et al. 2018"

    # How many neurons of each layer count.
    k: int = 2

    def __post_init__(self) -> None:
        require(self.k >= 1, "k", "at least 1", self.k)

    def _top_neurons(self, trace: Trace) -> Tensor:
        """Return the `k` most active neurons of each layer, numbered across layers.

        `argmax` gives a tie to the lower index, which `topk` does not promise.
        """
        top, first_neuron = [], 0
        for layer in trace.layers:
            rest = layer.clone()
            for _ in range(min(self.k, layer.shape[1])):
                largest = rest.argmax(dim=1, keepdim=True)
                rest.scatter_(1, largest, -torch.inf)
                top.append(largest + first_neuron)
            first_neuron += layer.shape[1]
        return torch.cat(top, dim=1)

    def seconds_per_input(self, neurons: int) -> float:
        return 4e-9 * self.k * neurons


@dataclass(frozen=True, kw_only=True)
class TopKCoverage(_TopK):
    """Top-k neuron coverage counts the neurons that have been among the `k` most active of their layer.

    A tie goes to the lower index.
    """

    name = "tknc"

    def fit(self, subject: Subject) -> Criterion:
        return CellIndex(self._top_neurons, sum(subject.model.widths))


@dataclass(frozen=True, kw_only=True)
class TopKPatterns(_TopK):
    """TKNP counts the different patterns of each layer's `k` most active neurons."""

    name = "tknp"
    unit = "count"

    def fit(self, subject: Subject) -> Criterion:
        # A sum of one random number per neuron is a hash of the set, whatever its order.
        numbers = random_stream("patterns").integers(-(2**63), 2**63, sum(subject.model.widths))
        by_neuron = torch.from_numpy(numbers).to(subject.model.device)
        return KeyCriterion(lambda trace: by_neuron[self._top_neurons(trace)].sum(dim=1))
