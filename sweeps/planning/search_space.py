"""Describe what a search may vary on one dataset and model, and plan the model and cells at each point."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from analysis.results.layout import CONFIRMATION, FINALS, SEARCH
from dlqa_core.base.errors import InputError, at, require
from dlqa_core.base.identity import digest, torch_seed
from dlqa_core.contexts.base import Searchable, Setting, flattened
from dlqa_core.models.space import Choices, Dimension
from sweeps.planning.grid import Grid, PlannedModel, PlannedProcedure
from sweeps.planning.objectives import objectives_of
from sweeps.studyfile.combinations import Combinations
from sweeps.studyfile.search import SearchEntry
from sweeps.studyfile.study import Study
from sweeps.studyfile.values import written

# A value of every dimension.
Parameters = Mapping[str, Any]

_FINAL_REPLICAS = 3
_FEWEST_FIRST_RUNS = 3
_FEWEST_FIRST_TRIALS = 10


class SearchSpace:
    """A search space has the dimensions of a search on one grid.

    Those `of_model` change how the model is trained, and those `of_methods` change how it is tested.
    """

    def __init__(self, study: Study, search: SearchEntry, grid: Grid) -> None:
        self.study, self.search, self.grid = study, search, grid
        with at("search"):
            self.objectives = objectives_of(search, grid)
        self._context = study.contexts[0].context
        self._experiments = {each.alias: each for each in study.experiments_on(grid.dataset, grid.model)}
        # The experiments that every trial runs. The others are run only on the confirmed models.
        self.searched = [each for each in self._experiments if any(own.experiment == each for own in self.objectives)]
        is_random = any(
            each.procedure.is_random(grid.data) for each in grid.procedures if each.experiment in self.searched
        )
        enough = study.options.runs >= _FEWEST_FIRST_RUNS or not is_random
        require(
            enough, "runs", f"at least {_FEWEST_FIRST_RUNS}, for a search to tell luck from merit", study.options.runs
        )
        self.of_model: dict[str, Dimension] = {}
        if isinstance(self._context, Searchable):
            self.of_model = self._context.dimensions(grid.data, grid.model.space)
        self.of_methods = {
            f"{alias}.{key}": dimension
            for alias in self.searched
            for key, dimension in self._open_dimensions(alias).items()
            if not isinstance(dimension, Choices) or len(dimension.values) > 1
        }
        self.dimensions = self.of_model | self.of_methods
        if not self.dimensions:
            raise InputError("There is nothing to search: no context varies, and no method is left open.", "search")
        self._grids = {
            # Seeds for training and for runs both come from the grid's. The confirmation's are those of a fixed design.
            stage: dataclasses.replace(grid, seed=grid.seed if stage == CONFIRMATION else torch_seed(grid.seed, stage))
            for stage in (SEARCH, FINALS, CONFIRMATION)
        }
        is_trained = grid.model.architecture.is_trained_here
        self._replicas = {SEARCH: 1, FINALS: _FINAL_REPLICAS, CONFIRMATION: search.replicas} if is_trained else {}

    @property
    def id(self) -> str:
        """Return a hash of all that decides the proposals. A longer search begins as a shorter one does."""
        grid, search = self.grid, self.search
        cells = [[each.id, each.experiment, each.runs] for each in grid.procedures if each.experiment in self.searched]
        return digest(
            [grid.seed, grid.data.identity, grid.names, grid.tuning_id, self._context.identity()],
            [grid.model.architecture.identity(), grid.model.space.written(), cells],
            [search.min_accuracy, search.generation, search.finalists, self.first_trials],
            [vars(each) for each in self.objectives],
            {name: each.written() for name, each in self.dimensions.items()},
            self.study.stopping and self.study.stopping.id,
        )

    @property
    def first_trials(self) -> int:
        """Return how many trials come from a Latin hypercube, while Optuna has nothing to learn from yet."""
        return min(self.search.trials, max(self.search.generation, _FEWEST_FIRST_TRIALS))

    @property
    def is_trade_off(self) -> bool:
        return len(self.objectives) > 1

    @property
    def fresh_models(self) -> int:
        """Return the most models that are trained after the trials."""
        finalists, replicas = min(self.search.finalists, self.search.trials), self._replicas.get(CONFIRMATION, 1)
        if self.is_trade_off:
            return finalists * replicas
        in_finals = finalists * self._replicas.get(FINALS, 1) if finalists > 1 else 0
        return replicas + in_finals

    @property
    def most_models(self) -> int:
        return (self.search.trials if self.of_model else 1) + self.fresh_models

    def setting(self, parameters: Parameters) -> Setting:
        if isinstance(self._context, Searchable):
            return self._context.setting_at(parameters, self.grid.data, self.grid.model.space)
        return {"seed": 0}

    def described(self, parameters: Parameters) -> dict[str, Any]:
        """Describe a point by its whole setting, and by those of the open choices that its chosen methods have."""
        had = {
            f"{alias}.{key}"
            for alias in self.searched
            for key in ("generator", "metric", *self._narrowed(alias, parameters).sweep)
        }
        setting = flattened(self.setting(parameters)) if self.of_model else {}
        return setting | {key: parameters[key] for key in self.of_methods if key in had}

    def models(self, stage: str, number: int, parameters: Parameters) -> list[PlannedModel]:
        """Return a point's models at one stage of the search. Each stage has its own seeds and count of replicas."""
        entry = dataclasses.replace(self.study.contexts[0], alias=stage, replicas=self._replicas.get(stage, 1))
        return self._grids[stage].planned_models(entry, number, self.setting(parameters))

    def procedures(self, parameters: Parameters) -> list[PlannedProcedure]:
        """Return the procedures that the objectives need at a point."""
        return [
            self.grid.planned_procedure(self.study, self._experiments[alias], names)
            for alias in self.searched
            for names in self._narrowed(alias, parameters).procedures
        ]

    @property
    def other_procedures(self) -> list[PlannedProcedure]:
        """Return the procedures of the experiments that only confirmed models run."""
        return [each for each in self.grid.procedures if each.experiment not in self.searched]

    def in_two_stages(self, planned: PlannedProcedure) -> tuple[PlannedProcedure, PlannedProcedure]:
        """Return the procedure with only its first runs, from which a hopeless trial is told, and with all."""
        stages = planned.stages or (max(_FEWEST_FIRST_RUNS, math.ceil(planned.runs / 3)),)
        whole = dataclasses.replace(planned, stages=stages)
        return dataclasses.replace(whole, runs=min(stages[0], planned.runs)), whole

    def round(self, stage: str, cells: list[tuple[PlannedModel, list[PlannedProcedure]]]) -> Grid:
        """Return the grid of one round, in which each model has its own procedures."""
        by_model: dict[str, list[PlannedProcedure]] = {}
        for model, procedures in cells:
            by_model.setdefault(model.id, []).extend(procedures)
        models = {model.id: model for model, _ in cells}
        different = {each.id: each for own in by_model.values() for each in own}
        return dataclasses.replace(
            self._grids[stage], models=[*models.values()], procedures=[*different.values()], cells=by_model
        )

    def study_content(self, number: int, parameters: Parameters) -> dict[str, Any]:
        """Return a study whose fixed design has the models and cells that confirm this point."""
        grid, replicas = self.grid, self._replicas.get(CONFIRMATION, 1)
        context = {"name": self._context.name, **self._context.changed_parameters(), "alias": CONFIRMATION}
        context |= {"settings": [self.setting(parameters)] if self._replicas else 1, "replicas": replicas}
        experiments = [
            (self._narrowed(alias, parameters) if alias in self.searched else self._combinations(alias)).resolved
            for alias in self._experiments
        ]
        content = {"datasets": [grid.dataset.resolved], "models": [grid.model.resolved], "contexts": [context]}
        name = f"{self.study.options.name}-trial-{number}"
        return self.study.resolved | {"name": name} | content | {"experiments": experiments}

    def _combinations(self, alias: str) -> Combinations:
        return self._experiments[alias].combinations[self.grid.data.modality]

    def _open_dimensions(self, alias: str) -> dict[str, Dimension]:
        """Return what an experiment leaves to the search: its generator, its metric and its swept parameters.

        Optuna's choices must be plain values, so a mapping such as a budget is given as text.
        """
        own = self._combinations(alias)
        dimensions: dict[str, Dimension] = {
            role: Choices(tuple(each.alias for each in methods))
            for role, methods in (("generator", own.generators), ("metric", own.metrics))
            if role != self.objectives[0].role
        }
        for key, each in own.sweep.items():
            dimensions[key] = Choices(tuple(map(_plain, each.values))) if isinstance(each, Choices) else each
        return dimensions

    def _narrowed(self, alias: str, parameters: Parameters) -> Combinations:
        """Return an experiment with only the methods and values that a point chooses. A claim keeps both rivals."""
        own, claim = self._combinations(alias), self.objectives[0]

        def chosen(role: str, methods: list[Any]) -> list[Any]:
            wanted = claim.rivals if role == claim.role else [parameters.get(f"{alias}.{role}", methods[0].alias)]
            return [each for name in wanted for each in methods if each.alias == name]

        def value(key: str, dimension: Dimension) -> Any:
            if not isinstance(dimension, Choices):
                return parameters[f"{alias}.{key}"]
            wanted = parameters.get(f"{alias}.{key}", _plain(dimension.values[0]))
            return next(each for each in dimension.values if _plain(each) == wanted)

        return own.narrowed(
            chosen("generator", own.generators),
            chosen("metric", own.metrics),
            {key: value(key, each) for key, each in own.sweep.items()},
        )


def _plain(value: Any) -> Any:
    return written(value) if isinstance(value, Mapping | list) else value
