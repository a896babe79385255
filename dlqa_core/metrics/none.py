from dataclasses import dataclass

from dlqa_core.errors import require
from dlqa_core.metrics.base import Metric
from dlqa_core.subject import Subject


@dataclass(frozen=True, kw_only=True)
class NoMetric(Metric):
    """No guidance, and no adequacy value."""

    name = "none"
    needs = frozenset()
    unit = None

    def __post_init__(self) -> None:
        require(self.direction == "maximise", "direction", "left out, as there is nothing to minimise", self.direction)

    def fit(self, subject: Subject) -> None:
        return None
