"""Combine dependent p-values by their harmonic mean (Wilson 2019)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from analysis.statistics.checks import Floats, numbers, require_same_length

_LANDAU_SHIFT = 1 - np.euler_gamma + math.log(math.pi / 2)
# Beyond this the Landau tail at x equals 1 / x, while SciPy's falls to 0 near the largest float.
_FAR_TAIL = 1e17
_WEIGHT_ALLOWANCE = 1e-6


@dataclass(frozen=True)
class HarmonicMeanP:
    """The result of `harmonic_mean_p` holds the raw harmonic mean and the calibrated p-value."""

    hmp: float  # the raw harmonic mean, which is too small to serve as a p-value
    p: float  # calibrated: decide on this


def harmonic_mean_p(p: ArrayLike, *, weights: ArrayLike | None = None, family_size: int | None = None) -> HarmonicMeanP:
    """Combine p-values from a family of `family_size` tests, by default just those given.

    Each weight is `1 / family_size` unless given, and their sum W may not pass 1. A subset of the family
    (W < 1) is significant when the result's `p <= alpha * W`. The calibration is for large families: a
    single p-value of 1 gives 0.614.
    """
    from scipy.stats import landau  # slow to import

    values = numbers(p, "p")
    outside = values[(values < 0) | (values > 1)]
    if outside.size:
        raise ValueError(f"Every p must lie between 0 and 1, not {outside[0]}.")
    tests = len(values) if family_size is None else family_size
    if not (tests >= len(values) and float(tests).is_integer()):
        raise ValueError(
            f"family_size must be a whole number of at least {len(values)}, the count of p, not {tests!r}."
        )
    shares = np.full(len(values), 1 / tests) if weights is None else _weights(weights, values)
    values, shares = values[shares > 0], shares[shares > 0]

    smallest = float(values.min())
    if smallest == 0:
        return HarmonicMeanP(hmp=0.0, p=0.0)
    total = float(shares.sum())
    # Relative to the smallest p, as 1 / p overflows for the very smallest floats.
    hmp = smallest * (total / float((shares * (smallest / values)).sum()))
    if total > _FAR_TAIL * hmp:
        return HarmonicMeanP(hmp=hmp, p=hmp)
    tail = landau.sf(total / hmp, loc=math.log(tests) + _LANDAU_SHIFT, scale=math.pi / 2)
    return HarmonicMeanP(hmp=hmp, p=min(1.0, total * float(tail)))


def _weights(given: ArrayLike, p: Floats) -> Floats:
    weights = numbers(given, "weights")
    require_same_length(p=p, weights=weights)
    if weights.min() < 0:
        raise ValueError(f"weights must not be negative, but one is {weights.min()}.")
    if not 0 < weights.sum() <= 1 + _WEIGHT_ALLOWANCE:
        raise ValueError(f"weights must add up to more than 0 and at most 1, not {weights.sum()}.")
    return weights
