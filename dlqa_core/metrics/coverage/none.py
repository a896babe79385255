"""The metric `none` is the unguided baseline."""

from dataclasses import dataclass

from dlqa_core.base.errors import require
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric


@dataclass(frozen=True, kw_only=True)
class NoMetric(Metric):
    """The search gets no guidance, and has no adequacy value."""

    name = "none"
    needs = frozenset()
    unit = None

    def __post_init__(self) -> None:
        require(self.direction == "maximise", "direction", "left out, as there is nothing to minimise", self.direction)

    def fit(self, subject: Subject) -> None:
        return None
