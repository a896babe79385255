"""The statistical methods work on plain arrays.

NaN, infinity and empty samples raise `ValueError`. A statistic that does not exist for valid input, such as
the correlation with a constant, is NaN and never 0.
"""

from analysis.statistics.correlation import Spearman, spearman
from analysis.statistics.effect_sizes import EffectSizes, effect_sizes
from analysis.statistics.harmonic_mean import HarmonicMeanP, harmonic_mean_p
from analysis.statistics.landscape import autocorrelation, correlation_length, fitness_distance_correlation
from analysis.statistics.moments import coefficient_of_variation
from analysis.statistics.rank_sum import RankSum, pairwise_rank_sum, rank_sum
from analysis.statistics.scott_knott import VARIANTS, scott_knott

__all__ = [
    "VARIANTS",
    "EffectSizes",
    "HarmonicMeanP",
    "RankSum",
    "Spearman",
    "autocorrelation",
    "coefficient_of_variation",
    "correlation_length",
    "effect_sizes",
    "fitness_distance_correlation",
    "harmonic_mean_p",
    "pairwise_rank_sum",
    "rank_sum",
    "scott_knott",
    "spearman",
]
