"""Compare two methods that were measured on the same models, by Wilcoxon's signed-rank test."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from analysis.statistics.checks import Floats, numbers
from analysis.statistics.ranks import PooledRanks

# SciPy's limits for an exact p, with and without ties.
_MOST_EXACT, _MOST_EXACT_WITH_TIES = 50, 13


class SignedRank(NamedTuple):
    """A signed-rank test gives a two-sided `p`, and the rank-biserial correlation from -1 to 1 as its effect size."""

    p: float
    effect_size: float


def signed_rank(differences: ArrayLike) -> SignedRank:
    """Test whether paired differences are centred on 0. Zeros are left out.

    The p is SciPy's, except that it stays exact where zeros leave few differences of many.
    """
    given = numbers(differences, "differences")
    nonzero = given[given != 0]
    if not len(nonzero):
        return SignedRank(1.0, 0.0)
    pooled = PooledRanks([np.abs(nonzero)])
    ranks = pooled.midranks()
    lead = float(ranks @ np.sign(nonzero))
    is_untied = len(pooled.ties) == len(given)
    if len(nonzero) <= _MOST_EXACT_WITH_TIES or (is_untied and len(given) <= _MOST_EXACT):
        p = _exact_p(ranks, lead)
    else:
        p = math.erfc(abs(lead) / math.sqrt(2 * (ranks**2).sum()))
    return SignedRank(p, lead / float(ranks.sum()))


def _exact_p(ranks: Floats, lead: float) -> float:
    """Return the chance that random signs give a sum of the ranks at least as far from 0 as `lead`."""
    doubled = np.rint(2 * ranks).astype(int)  # midranks may end in a half
    chances = np.zeros(doubled.sum() + 1)
    chances[0] = 1
    for rank in doubled:
        chances = (chances + np.roll(chances, rank)) / 2
    return min(1.0, 2 * float(chances[: round(ranks.sum() - abs(lead)) + 1].sum()))


def holm(p_values: ArrayLike) -> Floats:
    """Return Holm's adjusted p-values, which limit the chance of any false alarm among all the tests."""
    given = np.asarray(p_values, dtype=float)
    order, adjusted = np.argsort(given), np.empty(len(given))
    adjusted[order] = np.maximum.accumulate(given[order] * np.arange(len(given), 0, -1)).clip(max=1)
    return adjusted
