"""Run the Wilcoxon rank-sum (Mann-Whitney) test, on two samples or on every pair of several."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from analysis.statistics.checks import Floats, numbers
from analysis.statistics.ranks import PooledRanks

_EXACT_BELOW = 50
_CONTINUITY = 0.5


@dataclass(frozen=True)
class RankSum:
    """The result of `rank_sum` holds the statistic U and its p-values."""

    u: float  # the pairs with x > y, plus half of the tied pairs
    p: float  # the standard result: two-sided, with the tie and continuity corrections
    p_no_continuity: float
    p_less: float  # small when x tends to be below y
    p_greater: float
    p_exact: float | None  # two-sided


def rank_sum(x: ArrayLike, y: ArrayLike, *, exact: bool = True) -> RankSum:
    """Test whether x and y differ in location, by the normal approximation. If all are equal, p is 1.

    `p_exact` is given for untied samples that both have fewer than 50 values, and is otherwise None. It
    costs far more than the rest, and `exact=False` leaves it out.
    """
    samples = [numbers(x, "x"), numbers(y, "y")]
    m, n = map(len, samples)
    pooled = PooledRanks(samples)
    excess, deviation = (statistic.item() for statistic in _excesses_and_deviations(pooled))
    distances = np.array([abs(excess) - _CONTINUITY, abs(excess), -excess - _CONTINUITY, excess - _CONTINUITY])
    corrected, uncorrected, less, greater = _upper_tails(distances, np.array(deviation)).tolist()
    has_exact = exact and max(m, n) < _EXACT_BELOW and len(pooled.ties) == m + n
    return RankSum(
        u=excess + m * n / 2,
        p=min(1.0, 2 * corrected),
        p_no_continuity=min(1.0, 2 * uncorrected),
        p_less=less,
        p_greater=greater,
        p_exact=_exact_p(*samples) if has_exact else None,
    )


def pairwise_rank_sum(groups: Mapping[str, ArrayLike] | Iterable[ArrayLike]) -> Floats:
    """Return the `p` of `rank_sum` for each pair of groups, in the order (1, 2), (1, 3), ..., (2, 3), ...

    `groups` maps names to values, or lists the samples; each row of a 2-D array is one.
    """
    named = groups.items() if isinstance(groups, Mapping) else enumerate(groups)
    samples = [numbers(values, f"Group {name!r}") for name, values in named]
    if len(samples) < 2:
        raise ValueError(f"Pairwise tests need at least two groups, not {len(samples)}.")
    excesses, deviations = _excesses_and_deviations(PooledRanks(samples))
    return np.minimum(1.0, 2 * _upper_tails(np.abs(excesses) - _CONTINUITY, deviations))


def _excesses_and_deviations(pooled: PooledRanks) -> tuple[Floats, Floats]:
    """Return, for each pair, how far U lies above mn / 2, and the deviation of U if the two do not differ."""
    count = len(pooled.sizes)
    dominance = np.concatenate([pooled.dominance(i, slice(i + 1, count)) for i in range(count - 1)])
    first, second = np.triu_indices(count, 1)
    sizes = pooled.sizes.astype(np.float64)
    m, n = sizes[first], sizes[second]
    total = m + n
    # N + 1 - sum(t^3 - t) / (N (N - 1)) over one denominator, as the t add up to N.
    untied = np.maximum(total**3 - pooled.tie_cubes()[first, second], 0) / (total * (total - 1))
    return dominance / 2, np.sqrt(m * n / 12 * untied)


def _upper_tails(distances: Floats, deviations: Floats) -> Floats:
    """Return the normal tail above `distances / deviations`, or 1 where all values are equal and U cannot vary."""
    from scipy.special import ndtr  # slow to import

    z = np.divide(distances, deviations, out=np.full_like(distances, -np.inf), where=deviations > 0)
    return ndtr(-z)


def _exact_p(x: Floats, y: Floats) -> float:
    from scipy.stats import mannwhitneyu  # slow to import

    return float(mannwhitneyu(x, y, method="exact").pvalue)
