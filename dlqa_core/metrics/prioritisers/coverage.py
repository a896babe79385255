"""These prioritisers order inputs by any adequacy metric (Feng et al. 2020)."""

from abc import ABC
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.nc import NeuronCoverage
from dlqa_core.metrics.coverage.profiles import Profiles, compact, profiles_of
from dlqa_core.metrics.prioritisers.base import Prioritiser, UnlabelledInputs, scores_of


@dataclass(frozen=True, kw_only=True)
class _CoverageOrder(Prioritiser, ABC):
    """A coverage order ranks inputs by the coverage targets of `criterion` that they hit."""

    paper = "Feng et al. 2020"
    needs = frozenset({"activations"})

    # Any adequacy metric.
    criterion: Metric = NeuronCoverage()  # noqa: RUF009 (frozen)

    def __post_init__(self) -> None:
        require(self.criterion.unit is not None, "criterion", "a metric that has cells", self.criterion.name)
        require(self.criterion.direction == "maximise", "criterion", "maximised", self.criterion.direction)

    def extractor(self, subject: Subject) -> Callable[[Trace], Tensor]:
        subject.require(self.criterion)
        criterion = self.criterion.fitted(subject)
        assert criterion is not None
        return lambda trace: compact(criterion.hits(trace))

    @staticmethod
    def _profiles(pool: UnlabelledInputs) -> Profiles:
        return profiles_of(pool.kept)


@dataclass(frozen=True, kw_only=True)
class CoverageTotal(_CoverageOrder):
    """CTM orders the inputs by how many of the `criterion`'s coverage targets each hits."""

    name = "ctm"

    def score(self, subject: Subject, pool: UnlabelledInputs) -> Tensor:
        return torch.from_numpy(self._profiles(pool).sizes).to(pool.scores.device, torch.float64)


@dataclass(frozen=True, kw_only=True)
class CoverageAdditional(_CoverageOrder):
    """CAM always takes the input that adds the most coverage targets, and then orders the rest as ctm does.

    The name of a metric will do in place of this method's name.
    """

    name = "cam"

    def score(self, subject: Subject, pool: UnlabelledInputs) -> Tensor:
        return scores_of(torch.from_numpy(self._profiles(pool).greedy_order()).to(pool.scores.device))
