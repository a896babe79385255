"""Tuning halves its candidates over several rungs. These functions give each rung's size and epochs."""

import math
from collections.abc import Iterator

from dlqa_core.models.space import Recipe
from sweeps.studyfile.study import Tuning

# Each rung trains the best third of the one before for three times as long.
_REDUCTION = 3
RUNGS = 3


def rung_sizes(tuning: Tuning) -> list[int]:
    """Return how many candidates each rung trains over the whole search."""
    return [sum(rung_size(size, rung) for size in generation_sizes(tuning)) for rung in range(RUNGS)]


def shortened(recipe: Recipe, rung: int) -> Recipe:
    """Return the recipe with its epochs cut to those of a rung. The last rung has them all."""
    if not isinstance(recipe.get("epochs"), int):
        return recipe
    return recipe | {"epochs": math.ceil(recipe["epochs"] / _REDUCTION ** (RUNGS - 1 - rung))}


def generation_sizes(tuning: Tuning) -> Iterator[int]:
    for first in range(0, tuning.trials, tuning.generation):
        yield min(tuning.generation, tuning.trials - first)


def rung_size(generation: int, rung: int) -> int:
    """Return how many candidates reach a rung, from a generation of that size."""
    return math.ceil(generation / _REDUCTION**rung)
