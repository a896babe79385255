"""Scott-Knott ranking sorts the groups, then cuts the list until no part holds groups that differ.

The variants share that loop. Each supplies an order, a rule for when to split a segment, and a score for
each place at which it could be cut. A segment is the groups `start:stop` of the order.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from analysis.statistics.checks import Floats, numbers
from analysis.statistics.effect_sizes import D_LIMITS, DELTA_LIMITS
from analysis.statistics.moments import Moments
from analysis.statistics.ranks import PooledRanks

VARIANTS = ("nonparametric", "parametric", "esd_v2", "classic")

_EQUAL_SCORES = 1e-12

_SplitRule = Callable[[int, int], bool]


class _Variant(NamedTuple):
    """A variant supplies the order of the groups, the rule for splitting a segment, and the scores of its cuts."""

    order: list[int]
    splits: _SplitRule
    cut_scores: Callable[[int, int], list[float]]


def scott_knott(
    groups: Mapping[str, ArrayLike],
    *,
    variant: str = "nonparametric",
    higher_is_better: bool = True,
    alpha: float = 0.05,
) -> dict[str, int]:
    """Return the rank of each group, best first. Ranks run from 1 without gaps, and alike groups share one.

    - "nonparametric" (ESD v3) orders by median, and splits when any pair has Cliff's |delta| >= 0.147.
    - "parametric" (ESD v3) orders by mean, and splits when any pair has Cohen's |d| >= 0.2.
    - "esd_v2" looks only at the d between the first and last group of a segment.
    - "classic" (Scott and Knott 1974) orders by mean, and splits on significance. Only it uses `alpha`.

    As in the R packages, equal means keep the order of `groups` and equal medians reverse it. Where such
    ties occur between groups that differ otherwise, the ranks can depend on that order.
    """
    if variant not in VARIANTS:
        raise ValueError(f"Unknown Scott-Knott variant {variant!r}. Choose from: {', '.join(VARIANTS)}.")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha!r}.")
    names = list(groups)
    if not names:
        raise ValueError("groups is empty; Scott-Knott needs at least one group.")
    samples = [_group(groups[name], name) for name in names]
    if not higher_is_better:
        samples = [-sample for sample in samples]

    rules = _by_median(samples) if variant == "nonparametric" else _by_mean(samples, variant, alpha)
    return {names[group]: rank for rank, segment in enumerate(_final_segments(rules), start=1) for group in segment}


def _group(values: ArrayLike, name: str) -> Floats:
    sample = numbers(values, f"Group {name!r}")
    if len(sample) < 2:
        raise ValueError(f"Group {name!r} has one value; Scott-Knott needs at least two in each group.")
    return sample


def _final_segments(rules: _Variant) -> list[list[int]]:
    """Cut segments at their best score until none splits, and return the groups of each, best first."""
    final = []
    pending = [(0, len(rules.order))]  # a stack, as lopsided cuts would go past the recursion limit
    while pending:
        start, stop = pending.pop()
        if stop - start == 1 or not rules.splits(start, stop):
            final.append(rules.order[start:stop])
            continue
        scores = rules.cut_scores(start, stop)
        as_good_as_best = max(scores) * (1 - _EQUAL_SCORES)
        cut = next(cut for cut, score in enumerate(scores, start + 1) if score >= as_good_as_best)
        pending += [(cut, stop), (start, cut)]
    return final


def _any_pair(effects: Callable[[int, slice], Floats], limit: float) -> _SplitRule:
    """Return the rule that splits a segment when the effect size of some pair in it reaches `limit`."""
    # Segments only shrink, so each group need be compared with those after it just once.
    next_different: dict[int, int] = {}

    def splits(start: int, stop: int) -> bool:
        for group in range(start, stop - 1):
            if group not in next_different:
                differs = np.abs(effects(group, slice(group + 1, stop))) >= limit
                first = int(differs.argmax())
                next_different[group] = group + 1 + first if differs[first] else stop
            if next_different[group] < stop:
                return True
        return False

    return splits


def _by_median(samples: list[Floats]) -> _Variant:
    samples = [np.sort(sample) for sample in samples]
    medians = [sample[(len(sample) - 1) // 2] / 2 + sample[len(sample) // 2] / 2 for sample in samples]
    order = sorted(range(len(samples)), key=medians.__getitem__)[::-1]
    pooled = PooledRanks([samples[group] for group in order])
    centred = pooled.midranks() - (pooled.bounds[-1] + 1) / 2
    # Running totals at each boundary between groups. Segments are short, so lists beat arrays.
    sums = [0.0, *np.add.reduceat(centred, pooled.bounds[:-1]).cumsum().tolist()]
    counts = pooled.bounds.tolist()

    def kruskal_wallis_scores(start: int, stop: int) -> list[float]:
        return [
            (sums[cut] - sums[start]) ** 2 / (counts[cut] - counts[start])
            + (sums[stop] - sums[cut]) ** 2 / (counts[stop] - counts[cut])
            for cut in range(start + 1, stop)
        ]

    return _Variant(order, _any_pair(pooled.cliffs_delta, DELTA_LIMITS[0]), kruskal_wallis_scores)


def _by_mean(samples: list[Floats], variant: str, alpha: float) -> _Variant:
    unordered = Moments.of(samples)
    order = np.argsort(-unordered.means, kind="stable").tolist()
    moments = unordered[order]

    def ends_differ(start: int, stop: int) -> bool:
        return abs(moments.cohens_d(start, slice(stop - 1, stop)).item()) >= D_LIMITS[0]

    def is_significant(start: int, stop: int) -> bool:
        from scipy.special import chdtrc  # slow to import, and no other variant needs it

        return chdtrc((stop - start) / (math.pi - 2), classic_lambda(moments, start, stop)) < alpha

    rules: dict[str, _SplitRule] = {
        "parametric": _any_pair(moments.cohens_d, D_LIMITS[0]),
        "esd_v2": ends_differ,
        "classic": is_significant,
    }
    return _Variant(order, rules[variant], lambda start, stop: _mean_scores(moments.means[start:stop]))


def classic_lambda(moments: Moments, start: int, stop: int) -> float:
    """Return the classic test statistic of a segment of `moments`, which holds all the groups by decreasing mean."""
    means = moments.means[start:stop]
    freedom = moments.sizes.sum() - len(moments.sizes)
    within = moments.squares.sum() * np.mean(1 / moments.sizes[start:stop])
    variance = (np.square(_centred(means)).sum() + within) / (len(means) + freedom)
    if variance == 0:
        return 0.0
    return float(math.pi / (2 * (math.pi - 2)) * max(_mean_scores(means)) / variance)


def _mean_scores(means: Floats) -> list[float]:
    """Return the sum of squares between the two sides of each cut, every group counting once."""
    left = np.arange(1, len(means))
    return (_centred(means).cumsum()[:-1] ** 2 * len(means) / (left * (len(means) - left))).tolist()


def _centred(means: Floats) -> Floats:
    # Going by way of the first mean makes equal means exactly 0, where rounding would look like a gap.
    gaps = means - means[0]
    return gaps - gaps.mean()
