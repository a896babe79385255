"""Measure the shape of a fitness landscape: whether fitness leads to the optimum, and how smooth it is."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.statistics.checks import Floats, numbers, require_same_length
from analysis.statistics.correlation import PERFECT, pearson_by_row, row_deviations

# Pairs of a point and an optimum that are compared at once: few enough to stay in the processor's cache.
_BLOCK_PAIRS = 2**18


def fitness_distance_correlation(points: ArrayLike, fitness: ArrayLike, optima: ArrayLike) -> float:
    """Return Pearson's correlation of fitness with the Hamming distance to the nearest optimum.

    It is from Jones and Forrest (1995). `points` and `optima` have one row each. Fitness is maximised, so -1 is
    perfect guidance and +1 misleads. It is NaN when fitness or distance is constant, as with one point.
    """
    table, values = numbers(points, "points", dimensions=2), numbers(fitness, "fitness")
    require_same_length(points=table, fitness=values)
    return row_correlations(values[None], nearest_distances(table, optima)[None]).item()


def autocorrelation(walk: ArrayLike, *, lag: int = 1) -> float:
    """Return the mean product of deviations `lag` steps apart, over the variance of the whole walk.

    Each is averaged over its own number of terms, so unlike the usual `acf` this can pass 1 on a smooth
    walk. It is NaN for a constant walk, or one of a single point.
    """
    return row_autocorrelations(numbers(walk, "walk")[None], lag).item()


def correlation_length(walk: ArrayLike, *, lag: int = 1) -> float:
    """Return `-1 / ln|r|` for the walk's `autocorrelation` r. Higher is smoother; short walks underestimate it.

    It is 0 when r is 0, infinite when |r| reaches 1, and NaN when r is.
    """
    strength = abs(autocorrelation(walk, lag=lag))
    if strength == 0:
        return 0.0
    if strength >= PERFECT:
        return math.inf
    return -1 / math.log(strength)


def row_correlations(a: ArrayLike, b: ArrayLike) -> Floats:
    """Return Pearson's correlation of each row of `a` with the same row of `b`, or NaN where either is constant."""
    first, second = numbers(a, "a", dimensions=2), numbers(b, "b", dimensions=2)
    if first.shape != second.shape:
        raise ValueError(f"a and b must have the same shape, not {first.shape} and {second.shape}.")
    return pearson_by_row(first, second)


def row_autocorrelations(walks: ArrayLike, lag: int = 1) -> Floats:
    """Return the `autocorrelation` of each row."""
    table = numbers(walks, "walks", dimensions=2)
    length = table.shape[1]
    if not isinstance(lag, int | np.integer) or lag < 1:
        raise ValueError(f"lag must be a whole number of at least 1, not {lag!r}.")
    if length == 1 and lag == 1:  # no lag fits a single point, so the lag is not at fault
        return np.full(len(table), np.nan)
    if lag >= length:
        raise ValueError(f"lag must be below the length of the walk, {length}, not {lag}.")
    deviations = row_deviations(table)
    covariances = np.vecdot(deviations[:, :-lag], deviations[:, lag:]) / (length - lag)
    with np.errstate(invalid="ignore"):  # a constant walk gives 0 / 0
        return covariances / (np.vecdot(deviations, deviations) / length)


def nearest_distances(points: ArrayLike, optima: ArrayLike) -> NDArray[np.int64]:
    """Return, for each row of `points`, the fewest positions in which it differs from a row of `optima`."""
    sources, targets = _codes(points, "points"), _codes(optima, "optima")
    width = sources.shape[1]
    if targets.shape[1] != width:
        raise ValueError(f"points and optima must have the same number of columns, not {width} and {targets.shape[1]}.")
    # Comparing a column of bytes at a time beats a one-hot product, however many values a column takes.
    narrow = _narrowest_type(np.concatenate([sources, targets]))
    columns = sources.T.astype(narrow, order="C")
    distinct = _distinct_rows(targets.astype(narrow, order="C"))
    most_matches = np.zeros(len(sources), dtype=np.int64)
    block_size = max(1, _BLOCK_PAIRS // len(sources))
    for start in range(0, len(distinct), block_size):
        block = distinct[start : start + block_size]
        matches = np.zeros((len(block), len(sources)), dtype=np.min_scalar_type(width))
        for of_optima, of_points in zip(block.T, columns, strict=True):
            matches += (of_optima[:, None] == of_points).view(np.uint8)
        np.maximum(most_matches, matches.max(axis=0), out=most_matches)
    return width - most_matches


def _codes(given: ArrayLike, name: str) -> NDArray[Any]:
    """Return a table of numbers. An array of integers stays one, which spares a copy of four times its size."""
    if isinstance(given, np.ndarray) and given.dtype.kind == "i" and given.ndim == 2 and given.size:
        return given
    return numbers(given, name, dimensions=2)


def _narrowest_type(values: NDArray[Any]) -> np.dtype[np.generic]:
    """Return the smallest type that holds every value exactly."""
    largest = max(-values.min().item(), values.max().item())
    if largest >= 2**31 or (values.dtype.kind == "f" and (values != np.trunc(values)).any()):
        return values.dtype
    return np.min_scalar_type(int(largest) if values.min() >= 0 else -int(largest) - 1)


def _distinct_rows(rows: NDArray[np.generic]) -> NDArray[np.generic]:
    # Sorting each row as one run of bytes is much faster than np.unique(axis=0).
    _, firsts = np.unique(rows.view(f"V{rows.itemsize * rows.shape[1]}"), return_index=True)
    return rows[firsts]
