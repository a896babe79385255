"""Gather what the model says about the real rows, beside their labels, as the values that group rates average."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from dlqa_core.auditing.models import AuditedModel, AuditedUserModel
from dlqa_core.auditing.preparing import PreparedTable
from dlqa_core.metrics.group_fairness import decision_values
from dlqa_core.models.user.calling import OutOfQueries
from dlqa_core.models.user.labels import UNLABELLED
from dlqa_core.models.user.outputs import classes_of


class RealPredictions(NamedTuple):
    """Real predictions have the `classes` of the real rows, and their `numbers`. A model may give only one of them."""

    classes: NDArray[np.int64] | None
    # The model's estimates or scores or, if `are_probabilities`, its probabilities of the positive class.
    numbers: NDArray[np.float64] | None
    are_probabilities: bool


def real_predictions(model: AuditedModel, answers: NDArray[Any], *, is_frugal: bool) -> RealPredictions:
    """Complete the flip test's `answers`. With `is_frugal`, the model is not asked again for its probabilities."""
    reader = model.reader
    if reader is None:
        return RealPredictions(None, answers, False)
    if not isinstance(model, AuditedUserModel):
        return RealPredictions(classes_of(answers), reader.numbers(torch.from_numpy(answers)).numpy(), True)
    own = model.own
    if model.tolerance is not None:
        if reader.form == "estimates" and reader.labels.threshold:
            classes = reader.labels.threshold.holds(answers).astype(np.int64)
        elif reader.class_count == 2 and not own.follows_decisions:
            classes = (answers > 0.5).astype(np.int64)
        else:
            classes = classes_of(model.ask(own.decisions, model.rows.frame))
        return RealPredictions(classes, answers, own.gives_probabilities)
    numbers = None
    if not own.has_own_decisions:
        # The model was first tried on some rows, which may have been too few to show this.
        own.require_plausible(torch.from_numpy(answers))
    if own.gives_probabilities or reader.form == "estimates":
        if not own.has_own_decisions:
            numbers = reader.numbers(torch.from_numpy(answers)).numpy()
        elif not is_frugal:
            with contextlib.suppress(OutOfQueries):
                numbers = model.ask(own.numbers, model.rows.frame)
    return RealPredictions(classes_of(answers), numbers, own.gives_probabilities)


def row_values(prepared: PreparedTable, predictions: RealPredictions) -> dict[str, NDArray[np.float64]]:
    """Return, for each rate that this model and label allow, each row's contribution to it."""
    model = prepared.model
    sides = np.full(len(model.rows), UNLABELLED)
    if prepared.label:
        sides = np.where(model.is_held_out, prepared.label.sides, UNLABELLED)
    values = {} if predictions.classes is None else decision_values(model.is_positive(predictions.classes), sides)
    if predictions.numbers is None:
        return values
    if predictions.are_probabilities and (sides != UNLABELLED).any():
        values["calibration_error"] = np.where(sides == UNLABELLED, np.nan, predictions.numbers - sides)
    if model.tolerance is not None or not predictions.are_probabilities:
        values["mean_output"] = predictions.numbers
    if not predictions.are_probabilities and prepared.targets is not None:
        values["mean_error"] = predictions.numbers - prepared.targets
        values["mean_absolute_error"] = np.abs(values["mean_error"])
    return values
