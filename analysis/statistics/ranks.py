"""Several samples ranked together once, from which any two can be compared without a table of pairs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.statistics.checks import Floats


class PooledRanks:
    """Each value is replaced by its level: its place among the distinct values of all the samples."""

    def __init__(self, samples: Sequence[Floats]) -> None:
        # Sample i lies at bounds[i]:bounds[i + 1] of the pool.
        self.bounds = np.array([0, *map(len, samples)]).cumsum()
        self.sizes = self.bounds[1:] - self.bounds[:-1]
        _, self._levels = np.unique(np.concatenate(samples), return_inverse=True)
        self.ties = np.bincount(self._levels)

    def midranks(self) -> Floats:
        """The rank of each pooled value, from 1; equal values share the average of their ranks."""
        return (self.ties.cumsum() - (self.ties - 1) / 2)[self._levels]

    def counts(self, sample: int) -> NDArray[np.intp]:
        """How many of a sample's values lie at each level."""
        levels = self._levels[self.bounds[sample] : self.bounds[sample + 1]]
        return np.bincount(levels, minlength=len(self.ties))

    def totals(self, by_level: NDArray[np.intp] | Floats, samples: slice) -> Floats:
        """For each of `samples`, the sum of `by_level` over its values."""
        bounds = self.bounds[samples.start : samples.stop + 1]
        picked = by_level.take(self._levels[bounds[0] : bounds[-1]])
        return np.add.reduceat(picked, bounds[:-1] - bounds[0]).astype(np.float64)

    def dominance(self, sample: int, others: slice) -> Floats:
        """Against each of `others`, the pairs of values that `sample` wins less those it loses: 2U - mn."""
        counts = self.counts(sample)
        # Against a value at some level, the sample loses with all below it and wins with all above it.
        twice_lost = counts.cumsum()
        twice_lost *= 2
        twice_lost -= counts
        return self.sizes[sample] * self.sizes[others] - self.totals(twice_lost, others)

    def cliffs_delta(self, sample: int, others: slice) -> Floats:
        return self.dominance(sample, others) / (self.sizes[sample] * self.sizes[others])
