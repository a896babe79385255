"""Statistical methods on plain arrays."""

from analysis.statistics.effect_sizes import EffectSizes, effect_sizes
from analysis.statistics.moments import coefficient_of_variation
from analysis.statistics.scott_knott import VARIANTS, scott_knott

__all__ = ["VARIANTS", "EffectSizes", "coefficient_of_variation", "effect_sizes", "scott_knott"]
