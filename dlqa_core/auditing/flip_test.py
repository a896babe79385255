"""The flip test asks whether a real row's prediction changes when only its sensitive values do."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dlqa_core.auditing.models import AuditedModel
from dlqa_core.auditing.sensitive import SensitiveColumn
from dlqa_core.models.user.outputs import classes_of

# Scores this close differ by no more than the rounding of another batch.
_ROUNDING = 1e-5
_ROWS_FOR_SMALL_EFFECTS = 500


@dataclass(frozen=True)
class FlipTest:
    """A flip test has each row's predicted class and, where there is one, a twin that is predicted otherwise."""

    predicted: NDArray[np.int64]
    is_discriminated: NDArray[np.bool_]
    # Shaped (rows, sensitive columns): the rows whose sensitive values make that twin.
    donors: NDArray[np.int64]
    # Whether any score moves at all with the sensitive values.
    depends_on_group: bool


def flip_test(model: AuditedModel, on_progress: Callable[[float], None]) -> FlipTest:
    everyone = np.arange(len(model.rows.frame))
    found = _flip(model, everyone, on_progress, as_decided=True)
    if found.depends_on_group or model.own is None or not model.own.has_own_decisions:
        return found
    # Its decisions never move, but its probabilities may.
    sample = everyone[:: max(1, len(everyone) // _ROWS_FOR_SMALL_EFFECTS)]
    depends = _flip(model, sample, lambda share: None, as_decided=False).depends_on_group
    return FlipTest(found.predicted, found.is_discriminated, found.donors, depends)


def _flip(
    model: AuditedModel, rows: NDArray[np.int64], on_progress: Callable[[float], None], *, as_decided: bool
) -> FlipTest:
    columns = model.rows.sensitive
    own = np.repeat(rows[:, None], len(columns), axis=1)
    scores = model.on_twins(rows, own, as_decided=as_decided)
    predicted, donors, fewest_changes = classes_of(scores), own.copy(), np.full(len(rows), np.inf)
    depends_on_group = False
    combinations = list(itertools.product(*(list(_donors(column, rows)) for column in columns)))
    for done, combination in enumerate(combinations):
        on_progress(done / len(combinations))
        twins = np.stack(combination, axis=1)
        # Of several such twins, the one that changes the fewest columns is the plainest example.
        changes = (twins != own).sum(axis=1)
        moved = np.flatnonzero((changes > 0) & (changes < fewest_changes))
        if len(moved):
            twin_scores = model.on_twins(rows[moved], twins[moved], as_decided=as_decided)
            depends_on_group |= not np.allclose(twin_scores, scores[moved], rtol=_ROUNDING, atol=_ROUNDING)
            flipped = moved[classes_of(twin_scores) != predicted[moved]]
            donors[flipped], fewest_changes[flipped] = twins[flipped], changes[flipped]
    return FlipTest(predicted, np.isfinite(fewest_changes), donors, depends_on_group)


def _donors(column: SensitiveColumn, rows: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """Yield, for each value that is tried, the row that gives it to each of the `rows`. A row keeps its own value."""
    if column.is_sampled:
        yield rows
    for code, donor in enumerate(column.tried_rows):
        stays = (column.codes[rows] == code) & (not column.is_sampled)
        yield np.where(stays, rows, donor)
