"""Compute the confidence intervals of shares and means, and of the largest gap between several of them."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class IntervalEstimate(NamedTuple):
    """An interval estimate is a value with the ends of its confidence interval."""

    value: float
    low: float
    high: float


def wilson_interval(share: float, count: int, confidence: float = 0.95) -> tuple[float, float]:
    """Return Wilson's interval for a share of `count` trials."""
    # SciPy's own comes with a test, which is too slow for the thousands of groups that intersections make.
    spread = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / count
    margin = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = ((share + spread / 2 + sign * margin) / (1 + spread) for sign in (-1, 1))
    return max(0.0, min(low, share)), min(1.0, max(high, share))


def estimate_share(values: NDArray[np.float64], confidence: float = 0.95) -> IntervalEstimate:
    """Return the share of ones among zeros and ones, with Wilson's interval."""
    share = float(values.mean())
    return IntervalEstimate(share, *wilson_interval(share, len(values), confidence))


def estimate_mean(values: NDArray[np.float64], confidence: float = 0.95) -> IntervalEstimate:
    """Return the mean with Student's interval, which has no ends for a single value."""
    from scipy.special import stdtrit

    mean, count, margin = float(values.mean()), len(values), math.inf
    if count > 1:
        margin = float(stdtrit(count - 1, (1 + confidence) / 2) * values.std(ddof=1) / math.sqrt(count))
    return IntervalEstimate(mean, mean - margin, mean + margin)


def largest_difference(estimates: list[IntervalEstimate]) -> IntervalEstimate:
    """Return the largest of the independent values less the smallest.

    Each pair gets Newcombe's interval. So that all hold at once, the estimates must have `confidence_for_pairs`.
    """
    value, low, high = np.array(estimates).T
    differences = value[:, None] - value
    lows = differences - np.hypot((value - low)[:, None], high - value)
    is_pair = ~np.eye(len(value), dtype=bool)
    return IntervalEstimate(float(differences.max()), float(max(0, lows[is_pair].max())), float(-lows[is_pair].min()))


def smallest_ratio(estimates: list[IntervalEstimate]) -> IntervalEstimate:
    """Return the smallest of the independent shares over the largest, which must be above 0.

    It is as `largest_difference`, with Donner and Zou's interval for a ratio.
    """
    value, low, high = np.array(estimates).T
    products, below, above = value[:, None] * value, (low * (2 * value - low))[:, None], high * (2 * value - high)
    # The lower root of their quadratic, in the form that stays finite when its leading term is 0.
    divisor = products + np.sqrt((products**2 - below * above).clip(min=0))
    lows = np.divide(below, divisor, out=np.zeros_like(divisor), where=divisor > 0)[~np.eye(len(value), dtype=bool)]
    return IntervalEstimate(float(value.min() / value.max()), float(lows.min()), float(1 / max(1, lows.max())))


def confidence_for_pairs(groups: int, rates: int = 1) -> float:
    """Return the confidence at which the intervals of all pairs of groups hold at once with 95%, by Bonferroni."""
    return 1 - 0.05 / (rates * math.comb(groups, 2))
