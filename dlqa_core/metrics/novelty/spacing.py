"""Keeping points only if they are far from all that were kept."""

import torch
from torch import Tensor

_POINTS_PER_BLOCK = 256


class Spacing:
    """The search is exact, which is quick enough at these sizes, and repeatable."""

    def __init__(self, reach: float) -> None:
        self._reach, self.points = reach, torch.zeros(0)

    def admit(self, candidates: Tensor, most: int) -> Tensor:
        """The positions of the first `most` that, taken in turn, are kept."""
        admitted = []
        for rows in torch.arange(len(candidates), device=candidates.device).split(_POINTS_PER_BLOCK):
            points = candidates[rows].double()
            if len(self.points) and len(rows):
                is_far = torch.cdist(points, self.points).amin(dim=1) > self._reach
                rows, points = rows[is_far], points[is_far]
            kept = _in_turn((torch.cdist(points, points) <= self._reach).tril_(-1)).nonzero()[:most, 0]
            self.points = torch.cat([self.points.to(points), points[kept]])
            admitted.append(rows[kept])
            most -= len(kept)
        return torch.cat(admitted)


def _in_turn(is_near_earlier: Tensor) -> Tensor:
    """A point is kept unless one kept before it is near. Each pass settles one more at least, and most at once."""
    is_kept = torch.ones(len(is_near_earlier), dtype=torch.bool, device=is_near_earlier.device)
    while not torch.equal(is_kept, following := ~(is_near_earlier & is_kept).any(dim=1)):
        is_kept = following
    return is_kept
