"""Count a search's findings in ways that near-duplicates and impossible rows cannot inflate."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlqa_core.data.table import Table
from dlqa_core.experiments.outcome import Measure, Row
from dlqa_core.harness.naturalness import diversity_of

NATURAL_RATE = Measure(
    "natural_per_1000_queries", "count", "higher", "natural IDIs per 1,000 queries", ranked=True, is_watched=False
)
_OF_DIVERSITY = [
    Measure("separated_idis", "count", "higher", "separated IDIs"),
    Measure("idis_by_queries", "count", "higher", "distinct IDIs by queries", is_curve=True),
]
_OF_NATURALNESS = [
    NATURAL_RATE,
    Measure("natural_idis", "count", "higher", "natural IDIs"),
    Measure("distance_to_data", "columns", "lower", "distance to the data"),
    Measure("natural_idis_by_queries", "count", "higher", "natural IDIs by queries", is_curve=True),
]
# Comparing them takes time that grows with their square.
_MOST_FINDINGS = 50_000
TOO_MANY = f"over {_MOST_FINDINGS:,} IDIs are too many to compare"
# A curve has a point at each of these, in the last two powers of ten of a run's queries.
_STEPS = np.outer(10 ** np.arange(1, 12), [1, 2, 5]).ravel()
_STEPS_KEPT = 6


def measures(*, with_naturalness: bool) -> list[Measure]:
    return [*_OF_NATURALNESS, *_OF_DIVERSITY] if with_naturalness else _OF_DIVERSITY


def values(
    table: Table, idis: NDArray[Any], queries: int, separation: int, *, with_naturalness: bool
) -> tuple[dict[str, float | None], NDArray[np.bool_] | None]:
    """Return the final measures of a run's distinct IDIs, and which count as natural. Too many IDIs give nulls."""
    if len(idis) > _MOST_FINDINGS:
        return {each.name: None for each in measures(with_naturalness=with_naturalness) if not each.is_curve}, None
    found = diversity_of(table, idis, separation, with_naturalness=with_naturalness)
    final: dict[str, float | None] = {"separated_idis": int(found.is_separated.sum())}
    if found.is_natural is not None:
        count = int(found.is_natural.sum())
        final |= {"natural_idis": count, NATURAL_RATE.name: 1000 * count / max(1, queries)}
        final["distance_to_data"] = found.distance_to_data
    return final, found.is_natural


def rows(
    table: Table,
    run: int,
    idis: NDArray[Any],
    found_at: NDArray[np.int64],
    queries: int,
    separation: int,
    *,
    with_naturalness: bool,
) -> Iterator[Row]:
    """Yield the rows of one run. `found_at` has the queries that it had spent when it found each IDI."""
    yield from _curve(run, "idis_by_queries", found_at, queries)
    final, is_natural = values(table, idis, queries, separation, with_naturalness=with_naturalness)
    cause = TOO_MANY if len(idis) else "no IDI was found"
    yield from (Row(run, name, value, cause if value is None else None) for name, value in final.items())
    if is_natural is not None:
        yield from _curve(run, "natural_idis_by_queries", found_at[is_natural], queries)


def _curve(run: int, name: str, found_at: NDArray[np.int64], queries: int) -> Iterator[Row]:
    # A budget of queries may leave a few over, and its own point should still be there.
    steps = _STEPS[queries >= 0.98 * _STEPS][-_STEPS_KEPT:]
    for step, count in zip(steps.tolist(), np.searchsorted(found_at, steps, "right").tolist(), strict=True):
        yield Row(run, name, count, None, step)
