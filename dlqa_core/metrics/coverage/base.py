"""Every adequacy metric implements the interface `Metric`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.criteria import Criterion


@dataclass(frozen=True, kw_only=True)
class Metric(Method, ABC):
    """A metric defines the coverage targets that inputs hit. `direction: minimise` reverses guidance and ranking."""

    family = "metric"
    needs = frozenset({"activations"})
    # The unit of its adequacy: "share" of all targets, "count" of targets, or None if it has no value.
    unit: ClassVar[str | None] = "share"

    # `minimise` makes guidance pick the fewest new targets, and reverses the ranking of adequacy.
    direction: Literal["maximise", "minimise"] = "maximise"

    @abstractmethod
    def fit(self, subject: Subject) -> Criterion | None:
        """Return the metric's coverage targets for one model, as a criterion. Raise `Undefined` if it has none."""

    def fitted(self, subject: Subject) -> Criterion | None:
        """Return the checked result of `fit`, which is computed once for each subject."""
        return self.checked(subject.fitted(self.cache_key, lambda: self.fit(subject)))

    def adequacy(self, subject: Subject, inputs: Tensor) -> float:
        """Return the adequacy of those inputs as one suite."""
        criterion = self.fitted(subject)
        assert criterion is not None
        coverage = criterion.coverage(1, subject.model.device)
        for trace in subject.model.traces(inputs) if len(inputs) else ():
            coverage.add(criterion.hits(trace), trace.logits.new_zeros(len(trace.logits), dtype=torch.long))
            coverage.end_round()
        return float(coverage.adequacy())

    def checked(self, criterion: object) -> Criterion | None:
        """Return the result of `fit` as it is, or raise `TypeError` if it should be a criterion and is not."""
        if isinstance(criterion, Criterion) or (criterion is None and self.unit is None):
            return criterion
        raise TypeError(f"{self.name}.fit must return a CellMask or a CellIndex, not {criterion!r}.")

    def seconds_per_input(self, neurons: int) -> float:
        """Estimate the time for one input on one core, beyond the forward pass."""
        return 2e-9 * neurons
