"""Compute Pearson's and Spearman's correlations."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from analysis.statistics.checks import Floats, numbers, require_same_length
from analysis.statistics.ranks import PooledRanks

BANDS = ("negligible", "weak", "moderate", "strong", "very strong")
# The largest |rho| of each band but the last, to two decimals.
_BAND_ENDS = (0.09, 0.39, 0.69, 0.89)

PERFECT = 1 - 1e-12


@dataclass(frozen=True)
class Spearman:
    """The result of `spearman` holds the correlation, its p-value and the name of its strength."""

    rho: float
    p: float  # two-sided
    band: str | None


def spearman(x: ArrayLike, y: ArrayLike) -> Spearman:
    """Return Pearson's correlation of midranks, with its p from Student's t; p is 0 when |rho| is 1.

    With a constant variable, or one point, rho and p are NaN and the band is None.
    """
    from scipy.special import stdtr  # slow to import

    first, second = numbers(x, "x"), numbers(y, "y")
    require_same_length(x=first, y=second)
    rho = pearson_by_row(*(PooledRanks([values]).midranks()[None] for values in (first, second))).item()
    if math.isnan(rho):
        return Spearman(rho=math.nan, p=math.nan, band=None)
    if abs(rho) >= PERFECT:
        return Spearman(rho=rho, p=0.0, band=band(rho))
    freedom = len(first) - 2
    t = abs(rho) * math.sqrt(freedom / ((1 - rho) * (1 + rho)))
    return Spearman(rho=rho, p=2 * float(stdtr(freedom, -t)), band=band(rho))


def band(rho: float) -> str | None:
    """Return the name for the strength of a correlation, or None for NaN.

    The bands are stated to two decimals, so rho is rounded to two and always agrees with its printed
    figure: 0.094 is negligible and 0.096 is weak.
    """
    if math.isnan(rho):
        return None
    return BANDS[bisect_left(_BAND_ENDS, round(abs(float(rho)), 2))]


def pearson_by_row(a: Floats, b: Floats) -> Floats:
    a, b = row_deviations(a), row_deviations(b)
    with np.errstate(invalid="ignore"):  # a constant row gives 0 / 0
        return np.clip(np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b)), -1, 1)


def row_deviations(rows: Floats) -> Floats:
    """Return the deviations from each row's mean, in a unit of the row's own. A constant row gives exact zeros."""
    # Scaling by a power of two is exact, and keeps products from overflowing or vanishing.
    _, exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True))
    scaled = np.ldexp(rows, -exponents)
    scaled -= scaled[:, :1].copy()
    # With no division, whole numbers stay exact, and a correlation of 0 does not come out as 1e-17.
    return rows.shape[1] * scaled - scaled.sum(axis=1, keepdims=True)
