"""Turn a study into the models and cells that it consists of."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from analysis.results.layout import Layout
from dlqa_core.base.errors import InputError, at, unknown
from dlqa_core.base.identity import digest, random_stream
from dlqa_core.base.local_paths import LocalPath
from dlqa_core.base.user_code import blaming
from dlqa_core.contexts.base import Setting
from dlqa_core.data.images import Data
from dlqa_core.models.space import Range
from sweeps.planning.confounding import warn_of_confounded_contexts, warn_of_two_detectors
from sweeps.planning.grid import Grid, PlannedModel, architecture_identity
from sweeps.planning.image_recipes import check_image_recipes
from sweeps.planning.loading import load
from sweeps.planning.prerequisite_files import PrerequisiteFiles
from sweeps.planning.search_space import SearchSpace
from sweeps.studyfile.bundled import find_study
from sweeps.studyfile.mappings import MappingSource
from sweeps.studyfile.reading import read_study
from sweeps.studyfile.source import Source
from sweeps.studyfile.study import ContextEntry, ModelEntry, Study, Tuning

log = logging.getLogger(__name__)

MOST_MODELS = 1_000_000
MOST_CELLS = 20_000_000

# Raised when tuning would choose differently, so that stored recipes are not reused.
_TUNING_REVISION = 1


@dataclass(frozen=True)
class StudyPlan:
    """A plan holds a study's grids, one for each pair of a dataset and a model that is tested.

    In a study with a search, the grids have no models, and each has one of the `searches`.
    """

    study: Study
    grids: list[Grid]
    searches: list[SearchSpace]

    @property
    def model_count(self) -> int:
        return sum(len(grid.models) for grid in self.grids)

    @property
    def cell_count(self) -> int:
        return sum(len(grid.models) * len(grid.procedures) for grid in self.grids)

    @property
    def run_count(self) -> int:
        return sum(len(grid.models) * sum(each.runs for each in grid.procedures) for grid in self.grids)


def plan_study(given: str | Path | Mapping[Any, Any], data: Path | None = None) -> StudyPlan:
    """Read, check and plan a study file, a bundled study or a mapping. All bad input is refused here."""
    if not isinstance(given, str | Path | Mapping):
        raise InputError(f"A study is a path, a bundled study's name or a mapping, not a {type(given).__name__}.")
    source = MappingSource(given) if isinstance(given, Mapping) else Source(find_study(str(given)))
    with source.locating_errors():
        study = read_study(source.content, source.path)
        _check_size(study)
        grids = list(_grids(study, data))
        searches = [SearchSpace(study, study.search, grid) for grid in grids] if study.search else []
        _check_ranges(study, {alias for each in searches for alias in each.searched})
        _check_watched(study, grids)
        warn_of_confounded_contexts(grids)
        warn_of_two_detectors(grids)
        for alias in (alias for alias, twin in study.plain_twins().items() if twin is None):
            log.warning("%s has no plain twin to show its effect. List the model without its mitigation too.", alias)
        return StudyPlan(study, grids, searches)


def _check_size(study: Study) -> None:
    per_grid = sum(
        context.replicas * (context.settings if isinstance(context.settings, int) else len(context.settings))
        for context in study.contexts
    )
    models = per_grid * len(study.datasets) * len(study.models)
    cells = per_grid * sum(
        len(each.datasets) * len(each.models) * max(len(own.procedures) for own in each.combinations.values())
        for each in study.experiments
    )
    for count, limit, what in ((models, MOST_MODELS, "models"), (cells, MOST_CELLS, "cells")):
        if count > limit:
            raise InputError(f"This study has {count:,} {what}; the limit is {limit:,}.")


def _check_ranges(study: Study, searched: set[str]) -> None:
    """Refuse a swept range in an experiment that no search picks values for."""
    for experiment in (each for each in study.experiments if each.alias not in searched):
        for key, dimension in (pair for each in experiment.combinations.values() for pair in each.sweep.items()):
            if isinstance(dimension, Range):
                advice = "Only a search of this experiment can pick from a range. List the values to run."
                raise InputError(advice, *experiment.place, "sweep", key)


def _check_watched(study: Study, grids: list[Grid]) -> None:
    """Refuse a stopping rule whose measure no experiment gives as one value per run."""
    if study.stopping and study.stopping.measure:
        names = [
            each.name
            for grid in grids
            for own in grid.procedures
            for each in own.procedure.measures()
            if not each.is_curve
        ]
        if study.stopping.measure not in names:
            raise unknown("measure", study.stopping.measure, dict.fromkeys(names), "runs", "measure")


def _grids(study: Study, root: Path | None) -> Iterator[Grid]:
    for dataset in study.datasets:
        with at(*dataset.place):
            data = load(dataset, root, study.options.seed)
        if dataset.frame is not None or dataset.coded:  # there is no file to name, but for the result folder's own
            kept = Layout(Path()).dataset(data.identity).as_posix()
            dataset.resolved.clear()
            dataset.resolved.update(name=dataset.name, alias=dataset.alias, coded=LocalPath(kept, kept))
        for remark in data.remarks:
            log.warning("%s: %s", dataset.alias, remark)
        files = PrerequisiteFiles(data, root)
        for model in (each for each in study.models if each.architecture.modality == data.modality):
            grid = Grid(dataset, data, model, _tuning_id(study, data, model), [], [], files, study.options.seed)
            procedures = [
                grid.planned_procedure(study, experiment, names)
                for experiment in study.experiments_on(dataset, model)
                for names in experiment.combinations[data.modality].procedures
            ]
            if procedures:
                with at(*model.place):
                    _check_model(study, data, model)
                models = list(_models(study, grid))
                with at(*model.place):
                    check_image_recipes(grid, models)
                tuning_id = grid.tuning_id if any(each.waits_for_tuning for each in models) else None
                yield dataclasses.replace(
                    grid, tuning_id=tuning_id, models=[] if study.search else models, procedures=procedures
                )


def _check_model(study: Study, data: Data, model: ModelEntry) -> None:
    is_as_observed = [(entry.context.name, entry.settings, entry.replicas) for entry in study.contexts] == [
        ("observed", 1, 1)
    ]
    if not model.architecture.is_trained_here and not is_as_observed:
        raise InputError("Fixed weights cannot be trained again, so their study can have only one `observed` setting.")
    model.architecture.check(data)
    # For a model of the user's, this builds it and tries it on a few rows.
    model.architecture.size(data, model.space.default_recipe)


def _tuning_id(study: Study, data: Data, model: ModelEntry) -> str | None:
    """Return the identity of a model's tuning on the data, or None if nothing is tuned."""
    if not study.tuning.trials or not model.space.free:
        return None
    search: list[object] = [study.tuning.trials, study.tuning.generation, _TUNING_REVISION]
    if study.tuning.objective != Tuning.objective:
        search.append(study.tuning.objective)
    architecture = architecture_identity(model.architecture.plain, data)
    return digest(study.options.seed, data.identity, architecture, model.space.written(), search)


def _models(study: Study, grid: Grid) -> Iterator[PlannedModel]:
    for entry in study.contexts:
        with at(*entry.place), blaming(f"The context {entry.alias}"):
            settings = _settings(entry, grid.data, grid.model, study.options.seed)
        repeats: Counter[str] = Counter()
        for number, setting in enumerate(settings):
            repeats[point := digest(setting)] += 1
            yield from grid.planned_models(entry, number, setting, repeats[point])


def _settings(entry: ContextEntry, data: Data, model: ModelEntry, seed: int) -> list[Setting]:
    """Draw a context's settings if the entry gives a count, and otherwise check those that it lists."""
    context = entry.context
    if data.modality not in context.modalities:
        raise InputError(f"{entry.alias} is not for {data.modality}. Its class's `modalities` say what it is for.")
    if isinstance(entry.settings, int):
        return context.settings(entry.settings, data, model.space, random_stream(seed, data.identity, context.name))
    settings = []
    for number, given in enumerate(entry.settings):
        with at("settings", number):
            settings.append(context.checked(given, data, model.space))
    return settings
