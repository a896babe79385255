"""Compute the values of a search's objectives from a model's stored values."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from analysis.questions.intervals import Estimate, estimate
from analysis.results.layout import TRAINING
from sweeps.planning.grid import PlannedModel, PlannedProcedure
from sweeps.planning.objectives import Objective
from sweeps.planning.search_space import SearchSpace
from sweeps.search.trial import State
from sweeps.storage.pending import PendingWork


class Score(NamedTuple):
    """A score holds what one model achieved in a search, or the flaw for which it does not count."""

    # Why the model does not count, if it does not.
    flaw: State | None
    accuracy: float | None
    # For each objective, its values by run.
    runs: Sequence[dict[int, float]] = ()


def training_score(model: PlannedModel, space: SearchSpace, pending: PendingWork) -> Score:
    """Judge from its training alone whether a model is worth testing.

    What is found in one that diverged, predicts one class or is at chance says nothing.
    """
    if (training := pending.values(model.id, None)) is None:
        return Score("failed", None)
    status, accuracy = pending.status(model.id), training["accuracy"].get(0)
    if status != "ok":
        return Score(status, accuracy)
    return Score("inaccurate" if (accuracy or 0) < space.search.min_accuracy else None, accuracy)


def score(
    model: PlannedModel, procedures: Sequence[PlannedProcedure], space: SearchSpace, pending: PendingWork
) -> Score:
    """Return a model's values of each objective by run, or its flaw."""
    flaw, accuracy, _ = training_score(model, space, pending)
    if flaw:
        return Score(flaw, accuracy)
    runs = [_by_run(each, model, procedures, pending) for each in space.objectives]
    if not all(runs):
        return Score("failed" if None in runs else "undefined", accuracy)
    return Score(None, accuracy, [*filter(None, runs)])


def _by_run(
    objective: Objective, model: PlannedModel, procedures: Sequence[PlannedProcedure], pending: PendingWork
) -> dict[int, float] | None:
    """Return one objective's values by run, or None if one of its cells has failed."""
    own = [each for each in procedures if each.experiment == objective.experiment]
    cells = [pending.values(model.id, each) for each in ([None] if objective.experiment == TRAINING else own)]
    sides = [values[objective.measure] for values in cells if values is not None]
    if len(sides) < len(cells):
        return None
    if not objective.role:
        return sides[0]
    # Rivals are paired by run. A cell with nothing random in it has one, which stands for all.
    every_run = range(max(each.runs for each in own))
    higher, lower = (
        dict.fromkeys(every_run, side[0]) if side and each.runs == 1 else side
        for each, side in zip(own, sides, strict=True)
    )
    return {run: higher[run] - lower[run] for run in higher if run in lower}


def estimates(scores: Sequence[Score]) -> list[Estimate]:
    """Return each objective's mean and margin over those models."""
    found = []
    for by_model in zip(*(each.runs for each in scores), strict=True):
        every_run = sorted(set().union(*by_model))
        found.append(estimate([[runs.get(run, np.nan) for run in every_run] for runs in by_model]))
    return found


def summary(scores: Sequence[Score], procedures: Sequence[PlannedProcedure], space: SearchSpace) -> dict[str, Any]:
    """Summarise a setting's fresh models for the record. Only those that would have counted as trials count here."""
    counted = [each for each in scores if not each.flaw]
    found = estimates(counted)

    def margin(each: Estimate) -> float | None:
        if space.grid.model.architecture.is_trained_here:
            return each.margin if len(counted) > 1 else None  # the runs of one model say nothing of the next
        if all(own.runs == 1 for own in procedures):
            return 0.0  # fixed weights, and nothing random
        return None if math.isnan(each.margin) else each.margin

    return {
        "models": len(scores),
        "counted": len(counted),
        "accuracy": statistics.fmean(each.accuracy or 0 for each in counted) if counted else None,
        "values": [each.mean for each in found],
        "margins": [margin(each) for each in found],
    }
