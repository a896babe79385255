"""Compute means, spreads and Cohen's d of several samples, in such a way that rounding invents no difference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from analysis.statistics.checks import Floats, numbers


@dataclass(frozen=True)
class Moments:
    """Moments hold the size, mean and sum of squared deviations of each of several samples.

    The unit of `means` and `squares` is arbitrary: only ratios have a meaning.
    """

    sizes: Floats
    means: Floats
    squares: Floats  # sums of squared deviations

    @classmethod
    def of(cls, samples: Sequence[Floats]) -> Self:
        # Scaling by a power of two is exact, and keeps the squares from overflowing or vanishing.
        _, exponent = math.frexp(max(np.abs(sample).max() for sample in samples))
        rows = [_moments(np.ldexp(sample, -exponent)) for sample in samples]
        return cls(*np.array(rows).T)

    def __getitem__(self, which: slice | list[int]) -> Self:
        return type(self)(self.sizes[which], self.means[which], self.squares[which])

    def cohens_d(self, sample: int, others: slice) -> Floats:
        """Return Cohen's d of `sample` against each of `others`.

        Between constant samples, d is 0 if they are equal and a signed infinity if not.
        """
        gaps = self.means[sample] - self.means[others]
        freedom = self.sizes[sample] + self.sizes[others] - 2
        deviations = np.sqrt((self.squares[sample] + self.squares[others]) / freedom)
        with np.errstate(divide="ignore"):
            return np.divide(gaps, deviations, out=np.zeros_like(gaps), where=gaps != 0)


def _moments(sample: Floats) -> tuple[int, float, float]:
    if sample.min() == sample.max():  # three times 0.1, divided by three, is not 0.1
        return len(sample), sample[0], 0.0
    # An exact sum gives the same mean whatever the order of the values.
    mean = math.fsum(sample.tolist()) / len(sample)
    return len(sample), mean, np.square(sample - mean).sum()


def coefficient_of_variation(values: ArrayLike) -> float:
    """Return the population deviation as a percentage of |mean|, or NaN when the mean is 0."""
    moments = Moments.of([numbers(values, "values")])
    mean = float(moments.means[0])
    if mean == 0:
        return math.nan
    return 100 * math.sqrt(moments.squares[0] / moments.sizes[0]) / abs(mean)
