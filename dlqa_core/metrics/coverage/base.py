"""What every adequacy metric provides."""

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
    """Defines cells that inputs hit. `direction: minimise` reverses both guidance and ranking."""

    family = "metric"
    needs = frozenset({"activations"})
    # Of its adequacy value: "share" of all cells, "count" of cells, or None if it has no value.
    unit: ClassVar[str | None] = "share"

    direction: Literal["maximise", "minimise"] = "maximise"

    @abstractmethod
    def fit(self, subject: Subject) -> Criterion | None:
        """The metric's cells for one model. Raises `Undefined` if it has none."""

    def fitted(self, subject: Subject) -> Criterion | None:
        return self.checked(subject.remember((type(self), repr(self)), lambda: self.fit(subject)))

    def adequacy(self, subject: Subject, inputs: Tensor) -> float:
        """Of those inputs as one suite."""
        criterion = self.fitted(subject)
        assert criterion is not None
        coverage = criterion.coverage(1, subject.model.device)
        for trace in subject.model.traces(inputs) if len(inputs) else ():
            coverage.add(criterion.hits(trace), trace.logits.new_zeros(len(trace.logits), dtype=torch.long))
            coverage.end_round()
        return float(coverage.adequacy())

    def checked(self, criterion: object) -> Criterion | None:
        if isinstance(criterion, Criterion) or (criterion is None and self.unit is None):
            return criterion
        raise TypeError(f"{self.name}.fit must return a CellMask or a CellIndex, not {criterion!r}.")

    def seconds_per_input(self, neurons: int) -> float:
        """An estimate for one core, beyond the forward pass."""
        return 2e-9 * neurons
