"""From a study to the models and cells that it consists of, each with its identity."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dlqa_core.contexts.base import Setting
from dlqa_core.data.image_loading import load_images
from dlqa_core.data.images import Data
from dlqa_core.data.loading import load_dataset, table_from_frame
from dlqa_core.data.table import Table
from dlqa_core.errors import InputError, at
from dlqa_core.experiments.base import Procedure
from dlqa_core.experiments.training import Upbringing
from dlqa_core.identity import digest, random_stream
from dlqa_core.models.space import Recipe
from dlqa_core.own.code import blaming
from sweeps.bundled import find_study
from sweeps.companions import Companions
from sweeps.studyfile.reading import read_study
from sweeps.studyfile.source import Source
from sweeps.studyfile.study import ContextEntry, DatasetEntry, ExperimentEntry, ModelEntry, NamedProcedure, Study
from sweeps.tables import read_table

log = logging.getLogger(__name__)

MOST_MODELS = 1_000_000
MOST_CELLS = 20_000_000

# Raised when tuning would choose differently, so that stored recipes are not reused.
_TUNING_REVISION = 1


@dataclass(frozen=True)
class PlannedModel:
    id: str
    context: ContextEntry
    number: int
    setting: Setting
    replica: int
    seed: str
    waits_for_tuning: bool

    def upbringing(self, base: Recipe) -> Upbringing:
        """`base` is the tuned recipe if it waits for one, else the default."""
        context = self.context.context
        return Upbringing(context, self.setting, base | context.recipe_changes(self.setting), self.seed)


@dataclass(frozen=True)
class PlannedProcedure:
    id: str
    experiment: str
    names: NamedProcedure
    runs: int
    runs_per_batch: int

    @property
    def procedure(self) -> Procedure:
        return self.names.procedure

    def batches(self) -> list[range]:
        """Even batches, fixed by the plan: a batch's size changes the last bits of its matrix products."""
        size = math.ceil(self.runs / math.ceil(self.runs / self.runs_per_batch))
        return [range(first, min(first + size, self.runs)) for first in range(0, self.runs, size)]


@dataclass(frozen=True, eq=False)
class Grid:
    """One dataset and one model of the study. Each of `models` with each of `procedures` is a cell."""

    dataset: DatasetEntry
    table: Data
    model: ModelEntry
    tuning_id: str | None
    models: list[PlannedModel]
    procedures: list[PlannedProcedure]
    companions: Companions


@dataclass(frozen=True)
class Plan:
    study: Study
    grids: list[Grid]

    @property
    def model_count(self) -> int:
        return sum(len(grid.models) for grid in self.grids)

    @property
    def cell_count(self) -> int:
        return sum(len(grid.models) * len(grid.procedures) for grid in self.grids)

    @property
    def run_count(self) -> int:
        return sum(len(grid.models) * sum(each.runs for each in grid.procedures) for grid in self.grids)


def plan_study(name: str, data: Path | None = None) -> Plan:
    """Read, check and plan a study file or a bundled study. All bad input is refused here."""
    source = Source(find_study(name))
    with source.locating_errors():
        study = read_study(source.content, source.path)
        _check_size(study)
        return Plan(study, list(_grids(study, data)))


def _check_size(study: Study) -> None:
    per_grid = sum(
        context.replicas * (context.settings if isinstance(context.settings, int) else len(context.settings))
        for context in study.contexts
    )
    models = per_grid * len(study.datasets) * len(study.models)
    cells = per_grid * sum(
        len(each.datasets) * len(each.models) * max(map(len, each.procedures.values())) for each in study.experiments
    )
    for count, limit, what in ((models, MOST_MODELS, "models"), (cells, MOST_CELLS, "cells")):
        if count > limit:
            raise InputError(f"This study has {count:,} {what}; the limit is {limit:,}.")


def _grids(study: Study, data: Path | None) -> Iterator[Grid]:
    for dataset in study.datasets:
        with at(*dataset.place):
            table = _load(dataset, data, study.options.seed)
        for remark in table.remarks:
            log.warning("%s: %s", dataset.alias, remark)
        companions = Companions(table, data)
        by_experiment = [
            (each, _procedures(study, each, table, companions))
            for each in study.experiments
            if dataset.alias in each.datasets
        ]
        for model in (each for each in study.models if each.architecture.modality == table.modality):
            procedures = [each for experiment, own in by_experiment if model.alias in experiment.models for each in own]
            if procedures:
                with at(*model.place):
                    _check_model(study, table, model)
                tuning_id = _tuning_id(study, table, model)
                models = list(_models(study, table, model, tuning_id))
                is_tuned = any(each.waits_for_tuning for each in models)
                yield Grid(dataset, table, model, tuning_id if is_tuned else None, models, procedures, companions)


def _procedures(
    study: Study, experiment: ExperimentEntry, table: Data, companions: Companions
) -> list[PlannedProcedure]:
    planned = []
    for names in experiment.procedures[table.modality]:
        procedure = names.procedure
        with at(*experiment.place):
            procedure.check(table)
            others = companions.load(procedure.prerequisites(table, [0], study.options.seed))
        runs, per_batch = (
            study.options.runs if procedure.is_random(table) else 1,
            procedure.experiment.runs_per_batch(table),
        )
        planned.append(
            PlannedProcedure(digest(procedure.identity(), *others), experiment.alias, names, runs, per_batch)
        )
    return planned


def _load(dataset: DatasetEntry, data: Path | None, seed: int) -> Data:
    if dataset.modality == "images":
        return load_images(
            dataset.path or dataset.name,
            root=data,
            label=dataset.label or None,
            sensitive=str(dataset.sensitive[0]) if dataset.sensitive else None,
            max_rows=dataset.max_rows,
            seed=seed,
            **dataset.task,
            **vars(dataset.look),
        )
    if dataset.path is None:
        return load_dataset(
            dataset.name,
            root=data,
            sensitive=dataset.sensitive,
            drop=dataset.drop,
            freeze=dataset.freeze,
            max_rows=dataset.max_rows,
            seed=seed,
            **dataset.task,
        )
    with at("path"):
        sensitive = [each if isinstance(each, str) else each.name for each in dataset.sensitive or ()]
        frame = read_table(dataset.path, dataset.form, expected=[dataset.label, *sensitive, *dataset.drop])
    if gaps := {name: count for name, count in frame.isna().sum().items() if count}:
        counts = ", ".join(f"{count:,} in {name}" for name, count in gaps.items())
        log.info(
            "%s: missing values: %s. Each is a category of its own; a row with no label is left out.",
            dataset.alias,
            counts,
        )
    return table_from_frame(
        frame,
        label=dataset.label,
        positive=dataset.positive,
        sensitive=dataset.sensitive or (),
        drop=dataset.drop,
        freeze=dataset.freeze,
        max_rows=dataset.max_rows,
        seed=seed,
        **dataset.task,
    )


def _check_model(study: Study, table: Data, model: ModelEntry) -> None:
    is_as_observed = [(entry.context.name, entry.settings, entry.replicas) for entry in study.contexts] == [
        ("observed", 1, 1)
    ]
    if not model.architecture.is_trained_here and not is_as_observed:
        raise InputError("Fixed weights cannot be trained again, so their study can have only one `observed` setting.")
    model.architecture.check(table)
    # For a model of the user's, this builds it and tries it on a few rows.
    model.architecture.size(table, model.space.default_recipe)


def _tuning_id(study: Study, table: Data, model: ModelEntry) -> str | None:
    if not study.tuning.trials or not model.space.free:
        return None
    search = study.tuning.trials, study.tuning.generation, _TUNING_REVISION
    return digest(study.options.seed, table.identity, model.architecture.identity(), model.space.written(), search)


def _models(study: Study, table: Data, model: ModelEntry, tuning_id: str | None) -> Iterator[PlannedModel]:
    default_recipe, architecture = model.space.default_recipe, model.architecture.identity()
    if isinstance(table, Table) and not model.architecture.is_trained_here:
        # It gets the real value behind each code, which can change while the codes do not.
        architecture = [*architecture, [list(map(str, column.values)) for column in table.columns]]
    for entry in study.contexts:
        context, identity = entry.context, entry.context.identity()
        with at(*entry.place), blaming(f"The context {entry.alias}"):
            settings = _settings(entry, table, model, study.options.seed)
        # A small space repeats its points. A repeat gets seeds of its own, or it would be counted twice.
        repeats: Counter[str] = Counter()
        for number, setting in enumerate(settings):
            repeats[point := digest(setting)] += 1
            changes = context.recipe_changes(setting)
            waits = tuning_id is not None and not changes.keys() >= model.space.free.keys()
            recipe = [tuning_id, changes] if waits else default_recipe | changes
            for replica in range(entry.replicas):
                seed = digest(study.options.seed, table.identity, context.name, point, repeats[point], replica)
                yield PlannedModel(
                    digest(architecture, recipe, identity, seed), entry, number, setting, replica, seed, waits
                )


def _settings(entry: ContextEntry, table: Data, model: ModelEntry, seed: int) -> list[Setting]:
    context = entry.context
    if table.modality not in context.modalities:
        raise InputError(f"{entry.alias} is not for {table.modality}. Its class's `modalities` say what it is for.")
    if isinstance(entry.settings, int):
        return context.settings(entry.settings, table, model.space, random_stream(seed, table.identity, context.name))
    settings = []
    for number, given in enumerate(entry.settings):
        with at("settings", number):
            settings.append(context.checked(given, table, model.space))
    return settings
