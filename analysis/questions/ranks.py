"""Apply ranks and tests in the way that all the questions share."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.statistics import harmonic_mean_p, rank_sum, scott_knott

Name = TypeVar("Name", bound=Hashable)

ALPHA = 0.05
# More values than this make no difference to whether a test can reach it.
_AMPLE = 50

# On n shared models, the smallest consistent gap gives a Cliff's delta of 1 / n, which is negligible only from here.
FEWEST_FOR_TIES = 7


def rank_groups(
    groups: Mapping[Name, NDArray[np.float64]], *, higher_is_better: bool = True, variant: str = "nonparametric"
) -> dict[Name, int]:
    """Return Scott-Knott ranks that do not depend on the order of `groups`. A group of under two values gets none.

    The non-parametric variant puts the later of two equal medians first, so groups are passed from the
    worst mean to the best. Otherwise one that found nothing could outrank one that sometimes did.
    """
    sign = 1 if higher_is_better else -1
    names = sorted((name for name in groups if len(groups[name]) >= 2), key=str)
    names.sort(key=lambda name: sign * float(groups[name].sum()) / len(groups[name]))
    if not names:
        return {}
    numbered = {str(number): groups[name] for number, name in enumerate(names)}
    ranks = scott_knott(numbered, higher_is_better=higher_is_better, variant=variant)
    return {names[int(number)]: rank for number, rank in ranks.items()}


def combined_p(p_values: ArrayLike) -> float:
    """Return the calibrated harmonic mean p. The calibration is for many tests, and a single one needs none."""
    p_values = np.asarray(p_values, dtype=float)
    if len(p_values) < 2:
        return float(p_values[0]) if len(p_values) else np.nan
    return harmonic_mean_p(p_values).p


def difference_p(x: NDArray[np.float64], y: NDArray[np.float64]) -> float:
    """Return the p of a rank-sum test between x and y.

    It is NaN for samples too small to reach significance, whose p would pass for no difference.
    """
    apart = np.arange(min(len(x), _AMPLE) + min(len(y), _AMPLE))
    if rank_sum(*np.split(apart, [min(len(x), _AMPLE)]), exact=False).p >= ALPHA:
        return np.nan
    return rank_sum(x, y, exact=False).p
