"""A spacing filter keeps a point only if it is far from all that were kept before."""

import torch
from torch import Tensor

_POINTS_PER_BLOCK = 256


class Spacing:
    """A spacing filter holds `points` that are all further than `reach` from each other.

    The search is exact, which is quick enough at these sizes, and repeatable.
    """

    def __init__(self, reach: float) -> None:
        self._reach, self.points = reach, torch.zeros(0)

    def admit(self, candidates: Tensor, most: int) -> Tensor:
        """Keep the first `most` candidates that, taken in turn, are far from all kept points; return their places."""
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
    """Return a mask of the points to keep: those with no near point kept before them.

    Each pass settles at least one more point, and most are settled at once.
    """
    is_kept = torch.ones(len(is_near_earlier), dtype=torch.bool, device=is_near_earlier.device)
    while not torch.equal(is_kept, following := ~(is_near_earlier & is_kept).any(dim=1)):
        is_kept = following
    return is_kept
