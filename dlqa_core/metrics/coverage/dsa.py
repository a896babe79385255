"""Distance-based surprise adequacy (DSA) measures how near an input's trace lies to the boundary between classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.devices import is_host
from dlqa_core.base.errors import Undefined
from dlqa_core.metrics.coverage.surprise import Scorer, Surprise, in_blocks

_SMALLEST_DENOMINATOR = 1e-12
_FLOAT32_ROUNDING = 1e-6


@dataclass(frozen=True, kw_only=True)
class DistanceSurprise(Surprise):
    """DSA covers buckets of the distance to the nearest trace of the class, over that trace's to another class.

    A trace is the output of the last hidden layer. A tie between equally near traces goes to the first; such ties are
    common on a grid of codes under ReLU.
    """

    name = "dsa"

    def scorers(self, references: Sequence[Tensor]) -> list[Scorer | None]:
        return distance_ratios(references)


def distance_ratios(references: Sequence[Tensor]) -> list[Scorer | None]:
    """Return a scorer of DSA for each class, or None for a class with no reference traces."""
    classes = [_NeighbourSearch(traces) if len(traces) else None for traces in references]
    if len(present := [each for each in classes if each]) < 2:
        raise Undefined("all classes but one are never predicted on the training rows")
    return [_DistanceRatio(own, [other for other in present if other is not own]) if own else None for own in classes]


class _NeighbourSearch:
    """A neighbour search finds the nearest of a fixed set of points."""

    def __init__(self, points: Tensor) -> None:
        self.points = points
        # Centred, since ranking by products loses digits far from the origin.
        self._mean = points.mean(dim=0)
        self._centred = (points - self._mean).T.contiguous()
        self._half_squares = 0.5 * self._centred.square().sum(dim=0)

    def nearest(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return each query's nearest point, found by one product, and its distance, measured exactly."""
        index = torch.cat([self._nearest_index(block) for block in in_blocks(queries, len(self.points))])
        return index, (queries - self.points.index_select(0, index)).norm(dim=1)

    def _nearest_index(self, queries: Tensor) -> Tensor:
        """Return, for each query, the first of the points that are nearest but for rounding.

        Such ties are common: under ReLU, a row's neighbours one code up and one code down are equally far.
        """
        centred = queries - self._mean
        # Half the squared distance, less a term that is the same for every point.
        distance_matrix = torch.addmm(self._half_squares, centred, self._centred, alpha=-1)
        least = distance_matrix.amin(dim=1)
        distance = (2 * least + centred.square().sum(dim=1)).clamp_(min=0).sqrt_()
        limit = (least + _FLOAT32_ROUNDING * distance * queries.norm(dim=1)).unsqueeze(1)
        if is_host(distance_matrix.device):  # where NumPy's search is vectorised, and PyTorch's is not
            return torch.from_numpy((distance_matrix.numpy() <= limit.numpy()).argmax(axis=1))
        return (distance_matrix <= limit).byte().argmax(dim=1)


class _DistanceRatio:
    """A distance ratio computes DSA for the traces that are predicted as one class."""

    def __init__(self, own: _NeighbourSearch, others: Sequence[_NeighbourSearch]) -> None:
        self._own, self._others = own, others
        # Filled as references turn out to be someone's nearest; with many references, most never do.
        self._denominators = own.points.new_zeros(len(own.points))
        if not is_host(own.points.device):
            self._denominators = self._to_others(own.points)

    def __call__(self, traces: Tensor) -> Tensor:
        nearest, distances = self._own.nearest(traces)
        if is_host(traces.device) and len(unknown := nearest[self._denominators[nearest] == 0]):
            unknown = unknown.unique()
            self._denominators[unknown] = self._to_others(self._own.points[unknown])
        return distances / self._denominators[nearest]

    def _to_others(self, points: Tensor) -> Tensor:
        """Return each point's distance to the nearest reference of any other class."""
        distances = torch.stack([other.nearest(points)[1] for other in self._others])
        return distances.amin(dim=0).clamp_(min=_SMALLEST_DENOMINATOR)
