"""Rank several samples together once, so that any two can be compared without a table of pairs."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.statistics.checks import Floats

# Up to this size, comparing all samples in one matrix product beats comparing them one at a time.
_MOST_TABLE_ENTRIES = 10_000


class PooledRanks:
    """Pooled ranks replace each value by its level: its place among the distinct values of all the samples."""

    def __init__(self, samples: Sequence[Floats]) -> None:
        # Sample i lies at bounds[i]:bounds[i + 1] of the pool.
        self.bounds = np.array([0, *map(len, samples)]).cumsum()
        self.sizes = self.bounds[1:] - self.bounds[:-1]
        _, self._levels = np.unique(np.concatenate(samples), return_inverse=True)
        self.ties = np.bincount(self._levels)
        self._fits_table = len(samples) * max(len(samples), len(self.ties)) <= _MOST_TABLE_ENTRIES

    def midranks(self) -> Floats:
        """Return the rank of each pooled value, from 1. Equal values share the average of their ranks."""
        return (self.ties.cumsum() - (self.ties - 1) / 2)[self._levels]

    def dominance(self, sample: int, others: slice) -> Floats:
        """Return the pairs of values that `sample` wins less those it loses, 2U - mn, against each of `others`."""
        if self._fits_table:
            return self._dominance_table[sample, others]
        twice_lost = self._totals(_twice_below(self._counts(sample)), others)
        return self.sizes[sample] * self.sizes[others] - twice_lost

    def cliffs_delta(self, sample: int, others: slice) -> Floats:
        if self._fits_table:
            return self._delta_table[sample, others]
        return self.dominance(sample, others) / (self.sizes[sample] * self.sizes[others])

    def tie_cubes(self) -> Floats:
        """Return, at [i, j], the sum of t^3 over the sets of t equal values in samples i and j pooled."""
        if self._fits_table:
            mixed = self._count_table**2 @ self._count_table.T
        else:
            from scipy.sparse import csr_array  # slow to import

            places = np.arange(len(self.sizes)).repeat(self.sizes), self._levels
            counts = csr_array((np.ones(len(self._levels)), places))
            mixed = (counts.power(2) @ counts.T).toarray()
        own = mixed.diagonal()
        return own[:, None] + own + 3 * (mixed + mixed.T)  # (a + b)^3, expanded

    @cached_property
    def _count_table(self) -> Floats:
        """Return, at [i, level], how many values of sample i lie at that level."""
        samples, levels = len(self.sizes), len(self.ties)
        entries = self._levels + np.arange(0, samples * levels, levels).repeat(self.sizes)
        return np.bincount(entries, minlength=samples * levels).reshape(samples, levels).astype(np.float64)

    @cached_property
    def _dominance_table(self) -> Floats:
        lost_or_drawn = self._count_table.cumsum(axis=1) @ self._count_table.T
        return lost_or_drawn.T - lost_or_drawn

    @cached_property
    def _delta_table(self) -> Floats:
        return self._dominance_table / (self.sizes[:, None] * self.sizes)

    def _counts(self, sample: int) -> NDArray[np.intp]:
        levels = self._levels[self.bounds[sample] : self.bounds[sample + 1]]
        return np.bincount(levels, minlength=len(self.ties))

    def _totals(self, by_level: NDArray[np.intp] | Floats, samples: slice) -> Floats:
        """Return, for each of `samples`, the sum of `by_level` over its values."""
        bounds = self.bounds[samples.start : samples.stop + 1]
        picked = by_level.take(self._levels[bounds[0] : bounds[-1]])
        return np.add.reduceat(picked, bounds[:-1] - bounds[0]).astype(np.float64)


def _twice_below(counts: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return, for each level, twice the number of values below it, with those at it counting as half."""
    below = counts.cumsum()
    below *= 2
    below -= counts
    return below
