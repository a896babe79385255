from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.errors import require
from dlqa_core.models.under_test import Trace
from dlqa_core.novelty.base import Gate, Novelty

_POINTS_PER_BLOCK = 256


@dataclass(frozen=True, kw_only=True)
class Fann(Novelty):
    """An input is new if its logits are further than `radius`, squared, from those of every input kept."""

    name = "fann"
    paper = "Odena et al. 2019"

    radius: float = 1.0

    def __post_init__(self) -> None:
        require(self.radius > 0, "radius", "above 0", self.radius)

    def gate(self) -> Gate:
        return _Corpus(self.radius)


class _Corpus:
    """The search is exact, which is quick enough at these sizes, and repeatable."""

    def __init__(self, radius: float) -> None:
        self._reach, self._points = radius**0.5, torch.zeros(0)

    def admit(self, trace: Trace, wanted: Tensor, most: int) -> Tensor:
        admitted = []
        for rows in wanted.nonzero().squeeze(1).split(_POINTS_PER_BLOCK):
            points = trace.scores[rows].double()
            if len(self._points) and len(rows):
                is_far = torch.cdist(points, self._points).amin(dim=1) > self._reach
                rows, points = rows[is_far], points[is_far]
            kept = _in_turn((torch.cdist(points, points) <= self._reach).tril_(-1)).nonzero()[:most, 0]
            self._points = torch.cat([self._points.to(points), points[kept]])
            admitted.append(rows[kept])
            most -= len(kept)
        return torch.cat(admitted)

    def adequacy(self) -> float:
        return len(self._points)


def _in_turn(is_near_earlier: Tensor) -> Tensor:
    """A point is kept unless one kept before it is near. Each pass settles one more at least, and most at once."""
    is_kept = torch.ones(len(is_near_earlier), dtype=torch.bool, device=is_near_earlier.device)
    while not torch.equal(is_kept, following := ~(is_near_earlier & is_kept).any(dim=1)):
        is_kept = following
    return is_kept
