"""Compare several methods over several datasets, by Friedman's test and Nemenyi's critical difference."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from analysis.statistics.checks import Floats, numbers


class Friedman(NamedTuple):
    """Friedman's test gives each method's mean rank, and the `p` that all methods are alike.

    Two methods differ at the 5% level if their mean ranks are at least `critical_difference` apart.
    """

    mean_ranks: Floats
    p: float
    critical_difference: float


def friedman(values: ArrayLike) -> Friedman:
    """Test a table with a row for each dataset and a column for each method. The highest value gets rank 1."""
    from scipy import stats  # slow to import

    ranks = stats.rankdata(-numbers(values, "values", dimensions=2), axis=1)
    datasets, methods = ranks.shape
    centred = ranks - (methods + 1) / 2
    if not centred.any():
        p = 1.0
    elif methods == 2:  # this is then the sign test, whose chi-square approximation rejects too often
        p = stats.binomtest(int((centred[:, 0] > 0).sum()), np.count_nonzero(centred[:, 0])).pvalue
    else:
        p = stats.chi2.sf((methods - 1) * (centred.sum(axis=0) ** 2).sum() / (centred**2).sum(), methods - 1)
    quantile = stats.studentized_range.ppf(0.95, methods, np.inf)
    return Friedman(ranks.mean(axis=0), float(p), quantile * math.sqrt(methods * (methods + 1) / (12 * datasets)))
