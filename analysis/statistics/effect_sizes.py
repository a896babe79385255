"""Measure how far apart two samples are, by Vargha and Delaney's A12, Cliff's delta and Cohen's d."""

import math
from bisect import bisect_right
from dataclasses import dataclass

from numpy.typing import ArrayLike

from analysis.statistics.checks import numbers
from analysis.statistics.moments import Moments
from analysis.statistics.ranks import PooledRanks

MAGNITUDES = ("negligible", "small", "medium", "large")
# Where small, medium and large begin. A limit belongs to the higher label.
DELTA_LIMITS = (0.147, 0.33, 0.474)
D_LIMITS = (0.2, 0.5, 0.8)


@dataclass(frozen=True)
class EffectSizes:
    """The result of `effect_sizes` holds three effect sizes, each with a label from "negligible" to "large"."""

    a12: float
    a12_magnitude: str
    cliffs_delta: float
    cliffs_delta_magnitude: str
    cohens_d: float
    cohens_d_magnitude: str | None


def effect_sizes(x: ArrayLike, y: ArrayLike) -> EffectSizes:
    """Return A12, Cliff's delta and Cohen's d of x against y.

    A12 is above 0.5, and delta and d are positive, when x tends to be the larger.

    A12 takes its label from delta. d is unpaired and has no small-sample correction. It is NaN, with the
    label None, when a sample has one value. Between two constant samples it is 0 or a signed infinity.
    """
    samples = [numbers(x, "x"), numbers(y, "y")]
    second = slice(1, 2)
    pairs = len(samples[0]) * len(samples[1])
    dominance = PooledRanks(samples).dominance(0, second).item()
    delta = dominance / pairs
    delta_magnitude = MAGNITUDES[bisect_right(DELTA_LIMITS, abs(delta))]
    d = Moments.of(samples).cohens_d(0, second).item() if min(map(len, samples)) > 1 else math.nan
    return EffectSizes(
        a12=(pairs + dominance) / (2 * pairs),
        a12_magnitude=delta_magnitude,
        cliffs_delta=delta,
        cliffs_delta_magnitude=delta_magnitude,
        cohens_d=d,
        cohens_d_magnitude=None if math.isnan(d) else MAGNITUDES[bisect_right(D_LIMITS, abs(d))],
    )
