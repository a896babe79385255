"""FANN measures novelty by the distance to an input's nearest neighbour among the logits kept."""

from dataclasses import dataclass

from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.metrics.novelty.base import Gate, Novelty
from dlqa_core.metrics.novelty.spacing import Spacing


@dataclass(frozen=True, kw_only=True)
class Fann(Novelty):
    """FANN counts an input as new if its logits are further than `radius` from those of every input kept."""

    name = "fann"
    paper = "Odena et al. 2019"

    # How far apart the logits of kept inputs lie at least.
    radius: float = 1.0

    def __post_init__(self) -> None:
        require(self.radius > 0, "radius", "above 0", self.radius)

    def gate(self) -> Gate:
        return _KeptLogits(self.radius)


class _KeptLogits:
    """FANN's gate keeps the logits of the inputs that it admits. Their number is its adequacy."""

    def __init__(self, radius: float) -> None:
        self._spacing = Spacing(radius)

    def admit(self, trace: Trace, wanted: Tensor, most: int) -> Tensor:
        rows = wanted.nonzero().squeeze(1)
        return rows[self._spacing.admit(trace.scores[rows], most)]

    def adequacy(self) -> float:
        return len(self._spacing.points)
