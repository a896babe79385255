"""These metrics build on the range that each neuron spans over the model's training data."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.errors import Undefined, require
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.criteria import CellIndex, CellMask, Criterion, section_targets

# So that rounding, and dead ReLUs, cover nothing.
_RELATIVE_MARGIN = 1e-6
_MOST_SECTIONS = 10_000


def _training_range(subject: Subject) -> tuple[Tensor, Tensor]:
    """Return each neuron's lowest and highest value over the training rows."""

    def measure() -> tuple[Tensor, Tensor]:
        low = torch.full((sum(subject.model.widths),), torch.inf, device=subject.model.device)
        high = -low
        for neurons in (trace.neurons for trace in subject.model.traces(subject.training_inputs())):
            low, high = low.minimum(neurons.amin(dim=0)), high.maximum(neurons.amax(dim=0))
        if not (high - low).isfinite().all():
            raise Undefined("activations on the training rows are not finite")
        return low, high

    return subject.remember("training range", measure)


def _outer_bounds(subject: Subject) -> tuple[Tensor, Tensor]:
    """Return the training range, widened by a margin for rounding."""
    low, high = _training_range(subject)
    return low - _RELATIVE_MARGIN * low.abs().clamp(min=1), high + _RELATIVE_MARGIN * high.abs().clamp(min=1)


@dataclass(frozen=True, kw_only=True)
class MultisectionCoverage(Metric):
    """KMNC covers equal `sections` of each neuron's training range."""

    name = "kmnc"
    paper = "Ma et al. 2018"

    # The sections of each neuron.
    sections: int = 100

    def __post_init__(self) -> None:
        require(1 <= self.sections <= _MOST_SECTIONS, "sections", f"from 1 to {_MOST_SECTIONS:,}", self.sections)

    def fit(self, subject: Subject) -> Criterion:
        low, high = _training_range(subject)
        first_target = torch.arange(len(low), device=low.device) * self.sections

        def hits(trace: Trace) -> Tensor:
            return section_targets(trace.neurons, low, high, self.sections, first_target)

        return CellIndex(hits, len(low) * self.sections)

    def seconds_per_input(self, neurons: int) -> float:
        return 1e-8 * neurons


@dataclass(frozen=True, kw_only=True)
class BoundaryCoverage(Metric):
    """Neuron boundary coverage counts the neurons driven above, and those driven below, their training range.

    Each neuron has two targets, as in the definition; Du and Chen's code merges them. A bound must be passed by a
    millionth of its size, so that rounding and dead ReLUs cover nothing.
    """

    name = "nbc"
    paper = "Ma et al. 2018"

    def fit(self, subject: Subject) -> Criterion:
        low, high = _outer_bounds(subject)

        def hits(trace: Trace) -> Tensor:
            neurons = trace.neurons
            return torch.cat([neurons > high, neurons < low], dim=1)

        return CellMask(hits, 2 * len(low))


@dataclass(frozen=True, kw_only=True)
class StrongActivationCoverage(Metric):
    """Strong neuron activation coverage counts the neurons driven above their training range.

    The bound must be passed by a millionth of its size.
    """

    name = "snac"
    paper = "Ma et al. 2018"

    def fit(self, subject: Subject) -> Criterion:
        _, high = _outer_bounds(subject)
        return CellMask(lambda trace: trace.neurons > high, len(high))
