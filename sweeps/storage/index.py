"""The index gives the study's names to the models and procedures that a result folder stores by identity."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

from analysis.results.layout import PROCEDURE_COLUMNS, TRAINING
from dlqa_core.base.identity import digest
from dlqa_core.contexts.base import SeedsOnly
from dlqa_core.contexts.label_bias import LabelBias
from dlqa_core.experiments import training
from dlqa_core.experiments.base import Experiment, FailureExperiment
from sweeps.planning.grid import Grid, PlannedModel, PlannedProcedure
from sweeps.planning.plan import StudyPlan


def index_of(plan: StudyPlan) -> dict[str, Any]:
    study = plan.study
    return {
        "name": study.options.name,
        "unit": study.options.unit,
        "stopping_rule": study.stopping.id if study.stopping else None,
        "datasets": {grid.dataset.alias: grid.data.identity for grid in plan.grids},
        "contexts": [
            {"context": entry.alias, "name": entry.context.name, "seeds_only": isinstance(entry.context, SeedsOnly)}
            | ({"rates": entry.context.rates} if isinstance(entry.context, LabelBias) else {})
            for entry in study.contexts
        ],
        "tunings": [grid.names | {"tuning_id": grid.tuning_id} for grid in plan.grids if grid.tuning_id],
        "mitigations": [{"model": alias, "plain": twin} for alias, twin in study.plain_twins().items()],
        "searches": list(_searches(plan)),
        "models": [_model(grid, model) for grid in plan.grids for model in grid.models],
        "procedures": [
            each
            for grid in plan.grids
            for each in [_training(grid), *(_procedure(grid, own) for own in grid.procedures if not plan.searches)]
        ],
    }


class CellListing:
    """A cell listing is the part of the index that a search makes as it goes.

    It lists the cells one by one, as each model has its own.
    """

    def __init__(self) -> None:
        self._models: dict[str, dict[str, Any]] = {}
        self._procedures: dict[tuple[str, ...], tuple[int, dict[str, Any]]] = {}
        self._runs: dict[tuple[str, int], int] = {}

    @property
    def model_count(self) -> int:
        return len(self._models)

    def add(self, grid: Grid) -> None:
        for model in grid.models:
            self._models.setdefault(model.id, _model(grid, model))
            for planned in (grid.cells or {})[model.id]:
                entry = _procedure(grid, planned)
                names = tuple(entry[column] for column in PROCEDURE_COLUMNS)
                place, entry = self._procedures.setdefault(names, (len(self._procedures), entry))
                entry["runs"] = max(entry["runs"], planned.runs)
                self._runs[model.id, place] = max(self._runs.get((model.id, place), 0), planned.runs)

    def written(self) -> dict[str, Any]:
        """Return the listing as it is stored.

        A cell there is a model's id, a place among the procedures, and a count of runs.
        """
        return {
            "models": list(self._models.values()),
            "procedures": [dict(entry) for _, entry in self._procedures.values()],
            "cells": [[*cell, runs] for cell, runs in self._runs.items()],
        }


def _searches(plan: StudyPlan) -> Iterator[dict[str, Any]]:
    names: list[str] = []
    for space in plan.searches:
        # It names a folder, so it must be safe and unique whatever the aliases are.
        name = re.sub(r"[^a-z0-9_]+", "-", "-".join(space.grid.names.values()).lower()).strip("-")[:80] or "search"
        while name in names:
            name += f"-{len(names) + 1}"
        names.append(name)
        yield space.grid.names | {
            "name": name,
            "search_id": space.id,
            "objectives": [vars(each) for each in space.objectives],
            "min_accuracy": space.search.min_accuracy,
            "trials": space.search.trials,
        }


def _model(grid: Grid, model: PlannedModel) -> dict[str, Any]:
    names = {"context": model.context.alias, "setting": model.number, "replica": model.replica}
    return {"model_id": model.id} | grid.names | names | {"point": model.setting, "seed": model.seed}


def _training(grid: Grid) -> dict[str, Any]:
    """Return the index's entry for training, whose rows are stored like those of a procedure."""
    return {
        **grid.names,
        **dict.fromkeys(PROCEDURE_COLUMNS, ""),
        "procedure_id": TRAINING,
        "kind": TRAINING,
        "experiment": TRAINING,
        "runs": 1,
        "control": False,
        "headline": [],
        "measures": [dataclasses.asdict(measure) for measure in training.measures(grid.data)],
    }


def _experiment_id(experiment: Experiment) -> str:
    """Return the identity of what decides an experiment's values, which what it keeps of its findings does not."""
    if isinstance(experiment, FailureExperiment):
        experiment = dataclasses.replace(experiment, findings="sample")
    return digest(experiment.identity())


def _procedure(grid: Grid, planned: PlannedProcedure) -> dict[str, Any]:
    procedure = planned.procedure
    return grid.names | {
        "procedure_id": planned.id,
        "experiment_id": _experiment_id(procedure.experiment),
        "methods_id": digest([each and each.identity() for each in (procedure.generator, procedure.metric)]),
        "kind": procedure.experiment.name,
        "experiment": planned.experiment,
        "variant": planned.names.variant,
        "generator": planned.names.generator,
        "metric": planned.names.metric,
        "runs": planned.runs,
        "control": getattr(procedure.generator, "control", False),
        "headline": procedure.experiment.shown,
        "rivals": procedure.experiment.rivals,
        "measures": [dataclasses.asdict(measure) for measure in procedure.measures()],
    }
