"""Estimate how long work will take on one core.

The estimates order and size trials, and feed `dlqa plan` and the progress bar.
"""

import dataclasses
import math
import statistics
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

from analysis.results.layout import SEARCH
from dlqa_core.base.errors import InputError
from dlqa_core.base.identity import random_stream
from dlqa_core.experiments.training import TUNING_SHARE
from dlqa_core.harness.prerequisites import Prerequisite, with_dependencies
from dlqa_core.models.base import Size
from dlqa_core.models.space import Recipe, spread_over
from sweeps.planning.grid import Grid, PlannedModel
from sweeps.planning.rungs import rung_sizes, shortened
from sweeps.planning.search_space import SearchSpace
from sweeps.studyfile.study import Study

T = TypeVar("T")

_SAMPLED_RECIPES = 63
_SAMPLED_TRIALS = 16
# Tuning favours larger networks than a random sample has. Studies took 1.9 to 3.4 times a sample's cost, and one 7.
_TUNING_FACTOR = 2.3


def stacks(grid: Grid, members: Sequence[tuple[T, Recipe]]) -> Iterator[list[tuple[T, Recipe]]]:
    """Group recipes of one shape into stacks, which are trained together.

    The stacks are even, and no larger than the architecture allows.
    """
    architecture = grid.model.architecture
    by_shape: dict[Hashable, list[tuple[T, Recipe]]] = {}
    for member in members:
        by_shape.setdefault(architecture.shape(member[1]), []).append(member)
    for alike in by_shape.values():
        size = math.ceil(len(alike) / math.ceil(len(alike) / architecture.stack_limit(grid.data, alike[0][1])))
        yield from (alike[first : first + size] for first in range(0, len(alike), size))


def _prerequisites(grid: Grid) -> set[Prerequisite]:
    needs = (each.procedure.prerequisites(grid.data, range(each.runs), grid.seed) for each in grid.procedures)
    return with_dependencies((each for own in needs for each in own), grid.data)


class GridEstimate:
    """Estimate the seconds that one grid's tuning, training and cells take.

    Until tuning has ended, a recipe of median cost stands in for the tuned one, or with `largest` the recipe of the
    largest network in a sample.
    """

    def __init__(self, grid: Grid, study: Study, *, largest: bool = False) -> None:
        self._grid, self._architecture = grid, grid.model.architecture
        self._prerequisites = _prerequisites(grid)
        self._cells: dict[Size, float] = {}
        self.tuned = grid.model.space.default_recipe
        self.tuning_seconds = 0.0
        if grid.tuning_id:
            recipes = sorted(
                grid.model.space.sample(_SAMPLED_RECIPES, random_stream("estimate")), key=self.stack_seconds
            )
            self.tuned = recipes[len(recipes) // 2]
            if largest:
                self.tuned = max(recipes, key=lambda recipe: (self.size(recipe).weights, self.stack_seconds(recipe)))
            self.tuning_seconds = (
                _TUNING_FACTOR
                * TUNING_SHARE
                * sum(
                    count * statistics.mean(self.stack_seconds(shortened(recipe, rung)) for recipe in recipes)
                    for rung, count in enumerate(rung_sizes(study.tuning))
                )
            )

    @property
    def shared_seconds(self) -> float:
        """Return the seconds for building the prerequisites that all the grid's models share."""
        return self._building_seconds(self.tuned, per_model=False)

    def _building_seconds(self, recipe: Recipe, *, per_model: bool) -> float:
        data, size = self._grid.data, self.size(recipe)
        return sum(each.seconds(data, size, recipe) for each in self._prerequisites if each.is_per_model == per_model)

    def recipe(self, model: PlannedModel) -> Recipe:
        return model.config(self.tuned if model.waits_for_tuning else self._grid.model.space.default_recipe).recipe

    def stack_seconds(self, recipe: Recipe, members: int = 1) -> float:
        return self._architecture.training_seconds(self._grid.data, self._buildable(recipe), members)

    def size(self, recipe: Recipe) -> Size:
        return self._architecture.size(self._grid.data, self._buildable(recipe))

    def _buildable(self, recipe: Recipe) -> Recipe:
        """Return the recipe or, if the user's factory refuses it, the default. It is to fail alone, when it trains."""
        try:
            self._architecture.size(self._grid.data, recipe)
        except InputError:
            return self._grid.model.space.default_recipe
        return recipe

    def training_seconds(self, models: Sequence[PlannedModel]) -> float:
        members = [(model, self.recipe(model)) for model in models]
        return sum(self.stack_seconds(stack[0][1], len(stack)) for stack in stacks(self._grid, members))

    def cells_seconds(self, model: PlannedModel) -> float:
        """Return the seconds for all of a model's cells, with the prerequisites that are built for it alone."""
        size = self.size(self.recipe(model))
        if size not in self._cells:
            self._cells[size] = self._building_seconds(self.recipe(model), per_model=True) + sum(
                count * each.procedure.seconds(self._grid.data, size, runs)
                for each in self._grid.procedures
                for runs, count in Counter(map(len, each.batches())).items()
            )
        return self._cells[size]


def search_seconds(space: SearchSpace) -> tuple[float, float]:
    """Return a search's seconds for training and for cells, from a sample of trials.

    About half the runs of a search's trials are cut.
    """
    training = cells = 0.0
    for parameters in spread_over(space.dimensions, _SAMPLED_TRIALS, random_stream("estimate")):
        (model,), procedures = space.models(SEARCH, 0, parameters), space.procedures(parameters)
        estimate = GridEstimate(dataclasses.replace(space.grid, procedures=procedures), space.study)
        training += estimate.training_seconds([model]) / _SAMPLED_TRIALS
        cells += estimate.cells_seconds(model) / _SAMPLED_TRIALS
    return training * space.most_models, cells * (space.fresh_models + space.search.trials / 2)
