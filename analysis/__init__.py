"""The analysis package turns DataFrames of results into statistics and answers. It needs neither PyTorch nor Ray."""

from analysis.errors import ResultsError
from analysis.questions.contexts import compare_contexts, rank_contexts
from analysis.questions.correlation import correlate_measures
from analysis.questions.landscapes import compare_landscapes
from analysis.questions.methods import compare_methods, rank_methods
from analysis.questions.reversals import find_reversals
from analysis.questions.settings import compare_settings
from analysis.questions.variance import variance_shares
from analysis.results.folder import load_results
from analysis.statistics import (
    autocorrelation,
    coefficient_of_variation,
    correlation_length,
    effect_sizes,
    fitness_distance_correlation,
    harmonic_mean_p,
    rank_sum,
    scott_knott,
    spearman,
)

__all__ = [
    "ResultsError",
    "autocorrelation",
    "coefficient_of_variation",
    "compare_contexts",
    "compare_landscapes",
    "compare_methods",
    "compare_settings",
    "correlate_measures",
    "correlation_length",
    "effect_sizes",
    "find_reversals",
    "fitness_distance_correlation",
    "harmonic_mean_p",
    "load_results",
    "rank_contexts",
    "rank_methods",
    "rank_sum",
    "scott_knott",
    "spearman",
    "variance_shares",
]
