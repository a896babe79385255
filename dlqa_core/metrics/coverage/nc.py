"""Neuron coverage counts the neurons that some input has driven above a threshold."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.criteria import CellMask, Criterion


@dataclass(frozen=True, kw_only=True)
class NeuronCoverage(Metric):
    """Neuron coverage counts the neurons above `threshold`, once each layer is scaled to 0-1 for the input.

    At a threshold of 0.5, coverage is nearly full within 1,000 checks. Hence the default.
    """

    name = "nc"
    paper = "Pei et al. 2017"

    # The scaled value that a neuron must pass.
    threshold: float = 0.75

    def __post_init__(self) -> None:
        require(0 <= self.threshold < 1, "threshold", "at least 0 and below 1", self.threshold)

    def fit(self, subject: Subject) -> Criterion:
        return CellMask(self.hits, sum(subject.model.widths))

    def hits(self, trace: Trace) -> Tensor:
        return torch.cat([self._above_threshold(layer) for layer in trace.layers], dim=1)

    def _above_threshold(self, layer: Tensor) -> Tensor:
        # Compared without dividing, so a constant layer covers nothing.
        low, high = layer.amin(dim=1, keepdim=True), layer.amax(dim=1, keepdim=True)
        return layer - low > self.threshold * (high - low)


@dataclass(frozen=True, kw_only=True)
class RawNeuronCoverage(Metric):
    """Raw neuron coverage counts the neurons above `threshold`, with no scaling."""

    name = "raw_nc"
    paper = "Byun 2022"

    # The value that a neuron must pass.
    threshold: float = 1.5

    def fit(self, subject: Subject) -> Criterion:
        return CellMask(lambda trace: trace.neurons > self.threshold, sum(subject.model.widths))
