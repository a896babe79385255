"""A grid holds the models and cells of one dataset and one model entry, each with its identity."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dlqa_core.base.errors import at
from dlqa_core.base.identity import digest
from dlqa_core.contexts.base import Setting
from dlqa_core.data.images import Data
from dlqa_core.data.table import Table
from dlqa_core.experiments.base import Procedure
from dlqa_core.experiments.training import ModelConfig
from dlqa_core.models.base import Architecture
from dlqa_core.models.space import Recipe
from sweeps.planning.prerequisite_files import PrerequisiteFiles
from sweeps.studyfile.combinations import NamedProcedure
from sweeps.studyfile.study import ContextEntry, DatasetEntry, ExperimentEntry, ModelEntry, Study


@dataclass(frozen=True)
class PlannedModel:
    """A planned model is one network to train: one replica of the setting that has this `number` in its context."""

    id: str
    context: ContextEntry
    number: int
    setting: Setting
    replica: int
    seed: str
    waits_for_tuning: bool

    def config(self, base: Recipe) -> ModelConfig:
        """Return how to train the model. `base` is the tuned recipe if it waits for one, and otherwise the default."""
        context = self.context.context
        return ModelConfig(context, self.setting, base | context.recipe_changes(self.setting), self.seed)


@dataclass(frozen=True)
class PlannedProcedure:
    """A planned procedure is a procedure with its identity, its names and its count of runs."""

    id: str
    experiment: str
    names: NamedProcedure
    runs: int
    runs_per_batch: int
    # The counts of runs at which it may stop, and the measures whose precision decides that.
    stages: tuple[int, ...] = ()
    watched: tuple[str, ...] = ()

    @property
    def procedure(self) -> Procedure:
        return self.names.procedure

    def batches(self) -> list[range]:
        """Split the runs into batches that are even within each stage.

        The plan fixes them, because a batch's size changes the last bits of its products.
        """
        batches: list[range] = []
        for start, end in itertools.pairwise([0, *(each for each in self.stages if each < self.runs), self.runs]):
            size = math.ceil((end - start) / math.ceil((end - start) / self.runs_per_batch))
            batches += (range(first, min(first + size, end)) for first in range(start, end, size))
        return batches


def architecture_identity(architecture: Architecture, data: Data) -> list[Any]:
    """Return the architecture's part of a model's identity.

    Some get the real value behind each code, which can change while the codes do not.
    """
    identity = architecture.identity()
    if not isinstance(data, Table) or (architecture.is_trained_here and not architecture.reads_real_values):
        return identity
    values = [list(map(str, column.values)) for column in data.columns]
    return [*identity, values, sorted(data.categories)] if architecture.reads_real_values else [*identity, values]


@dataclass(frozen=True, eq=False)
class Grid:
    """A grid is the work on one dataset and one model entry. Each of `models` with each of `procedures` is a cell."""

    dataset: DatasetEntry
    data: Data
    model: ModelEntry
    tuning_id: str | None
    models: list[PlannedModel]
    procedures: list[PlannedProcedure]
    prerequisite_files: PrerequisiteFiles
    # Decides the runs.
    seed: int
    # In a round of a search, each model has only some of the procedures, which are listed here by its id.
    cells: Mapping[str, list[PlannedProcedure]] | None = None

    @property
    def names(self) -> dict[str, str]:
        return {"dataset": self.dataset.alias, "model": self.model.alias}

    @cached_property
    def _architecture(self) -> list[Any]:
        return architecture_identity(self.model.architecture, self.data)

    def planned_models(self, entry: ContextEntry, number: int, setting: Setting, repeat: int = 1) -> list[PlannedModel]:
        """Return the models of one setting, one per replica.

        A small space repeats its points, so each `repeat` of a setting gets seeds of its own.
        """
        context, space = entry.context, self.model.space
        changes = context.recipe_changes(setting)
        waits = self.tuning_id is not None and not changes.keys() >= space.free.keys()
        recipe = [self.tuning_id, changes] if waits else space.default_recipe | changes
        about = self.seed, self.data.identity, context.name, digest(setting), repeat
        seeds, identity = (digest(*about, replica) for replica in range(entry.replicas)), context.identity()
        return [
            PlannedModel(digest(self._architecture, recipe, identity, seed), entry, number, setting, at, seed, waits)
            for at, seed in enumerate(seeds)
        ]

    def planned_procedure(self, study: Study, experiment: ExperimentEntry, names: NamedProcedure) -> PlannedProcedure:
        """Check a procedure against the data, load the files that it needs, and give it its identity and runs."""
        procedure, rule = names.procedure, study.stopping
        with at(*experiment.place):
            procedure.check(self.data)
            others = self.prerequisite_files.load(procedure.prerequisites(self.data, [0], self.seed))
        runs = study.options.runs if procedure.is_random(self.data) else 1
        watched = rule.watched(procedure.measures()) if rule and runs > 1 else ()
        return PlannedProcedure(
            digest(procedure.identity(), *others),
            experiment.alias,
            names,
            runs,
            procedure.experiment.runs_per_batch(self.data),
            tuple(rule.stages()) if rule and watched else (),
            watched,
        )
