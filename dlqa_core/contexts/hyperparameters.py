"""The hyperparameters context changes a model's recipe, and keeps its data fixed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlqa_core.base.errors import InputError
from dlqa_core.contexts.balancing import balanced
from dlqa_core.contexts.base import Searchable, Setting
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split
from dlqa_core.models.space import Dimension, Recipe, Space


@dataclass(frozen=True, kw_only=True)
class Hyperparameters(Searchable):
    """The hyperparameters context trains on the baseline data with other recipes from the model's space."""

    name = "hyperparameters"
    paper = "Du and Chen 2024"

    def sample(self, count: int, table: Data, space: Space, random: np.random.Generator) -> list[Setting]:
        if not space.free:
            raise InputError("Every hyperparameter of the model is fixed, so there is nothing to vary.")
        return super().sample(count, table, space, random)

    def dimensions(self, data: Data, space: Space) -> dict[str, Dimension]:
        return space.free

    def setting_at(self, values: Mapping[str, Any], data: Data, space: Space) -> Setting:
        return space.default_recipe | dict(values)

    def checked(self, setting: Mapping[str, Any], table: Data, space: Space) -> Setting:
        return space.checked(setting)

    def training_data(self, table: Data, setting: Setting, random: np.random.Generator) -> Split:
        return balanced(table)

    def recipe_changes(self, setting: Setting) -> Recipe:
        return setting
