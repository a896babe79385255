"""Compute fitness-distance correlation and correlation length from the samples that a `landscape` cell stored."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.statistics.landscape import nearest_distances, row_autocorrelations, row_correlations

KIND, SAMPLES = "landscape", "landscapes"

# A walk this smooth would otherwise have no finite length, and spoil every mean.
_STRONGEST_AUTOCORRELATION = 0.999
# Inputs this close to the best fitness, relative to its size, differ from it only by rounding.
_ROUNDING = 1e-9
# The share of the sampled inputs that may tie as the best.
_MOST_TIED = 0.01

Floats = NDArray[np.float64]


def landscape_rows(samples: pa.Table) -> Iterator[dict[str, Any]]:
    """Yield the result rows of all the runs of one cell.

    The runs share their best-known inputs: the fittest that any of them met.
    """
    runs = len(samples)
    fitness, walk_fitness = (_matrix(samples, name).astype(float) for name in ("fitness", "walk_fitness"))
    points, walk = (
        _matrix(samples, "points").reshape(fitness.size, -1),
        _matrix(samples, "walk").reshape(walk_fitness.size, -1),
    )
    everything, inputs = np.concatenate([fitness.ravel(), walk_fitness.ravel()]), np.concatenate([points, walk])
    correlations = control = np.full(runs, np.nan)
    why_not = _too_many_ties(everything, fitness.size) if _varies(fitness).any() else None
    if _varies(fitness).any() and not why_not:
        correlations = _fdc(inputs, everything, fitness.shape)
        control = _fdc(inputs, _shuffled(everything, fitness.size), fitness.shape)
    measures = {
        "fdc": (correlations, fitness, why_not),
        "fdc_shuffled": (control, fitness, why_not),
        "correlation_length": (_lengths(walk_fitness), walk_fitness, None),
    }
    for index, record in enumerate(samples.select(["model_id", "procedure_id", "status", "run"]).to_pylist()):
        for measure, (values, source, cause) in measures.items():
            if np.isnan(values[index]):
                yield record | {"measure": measure, "note": cause or _cause(source[index])}
            else:
                yield record | {"measure": measure, "value": values[index]}


def _is_best(fitness: Floats) -> NDArray[np.bool_]:
    best = np.nanmax(fitness)
    return fitness >= best - _ROUNDING * abs(best)


def _too_many_ties(fitness: Floats, points: int) -> str | None:
    """Return why FDC is undefined, if many of the first `points` inputs, those of the hypercubes, tie as the best.

    Each of them has the highest fitness and a distance of 0, which makes a correlation whatever the landscape.
    """
    tied = _is_best(fitness)[:points].sum()
    if tied > max(1, _MOST_TIED * points):
        return f"over {_MOST_TIED:.0%} of the inputs tie as the best, which would give a correlation by itself"
    return None


def _shuffled(fitness: Floats, points: int) -> Floats:
    """Shuffle the fitness among the first `points` inputs, and among the others, in the same way on every call."""
    random = np.random.default_rng(0)
    return np.concatenate([random.permutation(each) for each in np.split(fitness, [points])])


def _fdc(inputs: NDArray[Any], fitness: Floats, shape: tuple[int, ...]) -> Floats:
    """Return each run's FDC. The inputs begin with the hypercubes, whose `shape` is (runs, points)."""
    points = math.prod(shape)
    distances = nearest_distances(inputs[:points], inputs[_is_best(fitness)])
    return _correlations(fitness[:points].reshape(shape), distances.reshape(shape))


def _matrix(samples: pa.Table, column: str) -> NDArray[Any]:
    """Return a column of equally long lists as an array with one row per run."""
    return samples[column].combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(samples), -1)


def _varies(fitness: Floats) -> NDArray[np.bool_]:
    return np.fmin.reduce(fitness, axis=-1) < np.fmax.reduce(fitness, axis=-1)


def _correlations(fitness: Floats, distances: NDArray[np.int64]) -> Floats:
    """Return each run's correlation of fitness with distance.

    Inputs with no fitness, such as those of a class with no surprise, are left out of their sample.
    """
    defined = np.isfinite(fitness)
    if defined.all():
        return row_correlations(fitness, distances)
    samples = zip(fitness, distances, defined, strict=True)
    return np.array([row_correlations([f[kept]], [d[kept]])[0] if kept.sum() > 2 else np.nan for f, d, kept in samples])


def _lengths(walks: Floats) -> Floats:
    """Return the correlation length of each walk, or NaN where some of its fitness is undefined."""
    whole = np.isfinite(walks).all(axis=1)
    strength = np.full(len(walks), np.nan)
    if whole.any():
        strength[whole] = np.abs(row_autocorrelations(walks[whole]))
    with np.errstate(divide="ignore"):  # no correlation at all gives a length of 0
        return -1 / np.log(np.minimum(strength, _STRONGEST_AUTOCORRELATION))


def _cause(fitness: Floats) -> str:
    """Say why a measure is undefined for a sample with this fitness."""
    if not np.isfinite(fitness).all():
        return "the metric is undefined for some inputs of the sample"
    return "the distance to the best inputs is constant" if _varies(fitness) else "fitness is constant in the sample"
