"""The flip test asks whether a real row's prediction changes when only its sensitive values do."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlqa_core.auditing.models import AuditedModel, AuditedUserModel
from dlqa_core.auditing.rows import Rows
from dlqa_core.auditing.sensitive import OWN
from dlqa_core.auditing.tolerance import excess
from dlqa_core.models.user.outputs import classes_of

# Scores this close differ by no more than the rounding of another batch.
_ROUNDING = 1e-5
_ROWS_FOR_SMALL_EFFECTS = 500

OnProgress = Callable[[float], None]


@dataclass(frozen=True)
class FlipTest:
    """A flip test has the model's answer for each row and, if there are any, two twins that it treats differently."""

    answers: NDArray[Any]
    is_discriminated: NDArray[np.bool_]
    # A text with no term to swap has no twin, and so was not tested.
    is_tested: NDArray[np.bool_]
    # Shaped (rows, 2, varied columns) and (rows, 2): what makes the two twins, and their classes or numbers.
    choices: NDArray[np.int64]
    predictions: NDArray[Any]
    # Whether any answer moves at all with the sensitive values.
    depends_on_group: bool


def flip_test(model: AuditedModel, on_progress: OnProgress) -> FlipTest:
    """Try every row with every combination of sensitive values, until one changes its class.

    Under a tolerance, the two twins are those with the lowest number and the highest.
    """
    rows = np.arange(len(model.rows))
    own = np.full((len(rows), len(model.rows.varied)), OWN)
    answers = model.on_twins(rows, own)
    first = classes_of(answers) if model.tolerance is None else answers
    choices, predictions = np.stack([own, own], axis=1), np.stack([first, first], axis=1)
    is_tested, fewest_changes = np.full(len(rows), not model.rows.varied), np.full(len(rows), np.inf)
    depends_on_group = False
    for twins in _combinations(model.rows, rows, on_progress):
        # Of several twins in another class, the one that changes the fewest columns is the plainest example.
        changes = (twins != OWN).sum(axis=1)
        moved = np.flatnonzero((changes > 0) & (changes < fewest_changes))
        if not len(moved):
            continue
        is_tested[moved], found = True, model.on_twins(moved, twins[moved])
        depends_on_group |= not np.allclose(found, answers[moved], rtol=_ROUNDING, atol=_ROUNDING)
        if model.tolerance is None:
            found = classes_of(found)
            replaces = [np.zeros(len(moved), dtype=bool), found != first[moved]]
            fewest_changes[moved[replaces[1]]] = changes[moved[replaces[1]]]
        else:
            replaces = [found < predictions[moved, 0], found > predictions[moved, 1]]
        for side, is_better in enumerate(replaces):
            better = moved[is_better]
            choices[better, side], predictions[better, side] = twins[better], found[is_better]
    # The real row comes first where it is one of the two.
    is_second = (choices[:, 1] == OWN).all(axis=1)
    choices[is_second], predictions[is_second] = choices[is_second, ::-1], predictions[is_second, ::-1]
    return FlipTest(answers, differ(model, *predictions.T), is_tested, choices, predictions, depends_on_group)


def differ(model: AuditedModel, first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    """Return where two predictions count as different: as other classes, or as numbers beyond the tolerance."""
    return first != second if model.tolerance is None else excess(first, second, model.tolerance) > 0


def scores_depend_on_group(model: AuditedUserModel) -> bool:
    """Return whether the model's scores move with the sensitive values, as they may where its decisions never do."""
    rows = np.arange(len(model.rows))[:: max(1, len(model.rows) // _ROWS_FOR_SMALL_EFFECTS)]
    scores = (
        model.ask(model.own.scores, model.rows.twins(rows, each))
        for each in _combinations(model.rows, rows, lambda share: None)
    )
    first = next(scores)
    return any(not np.allclose(each, first, rtol=_ROUNDING, atol=_ROUNDING) for each in scores)


def _combinations(real: Rows, rows: NDArray[np.int64], on_progress: OnProgress) -> Iterator[NDArray[np.int64]]:
    """Yield each combination of values to try, as choices shaped (rows, varied columns)."""
    combinations = list(itertools.product(*(list(column.choices(rows)) for column in real.varied)))
    for done, combination in enumerate(combinations):
        on_progress(done / len(combinations))
        yield np.array(combination, dtype=np.int64).reshape(len(combination), len(rows)).T
