from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlqa_core.contexts.balancing import balanced
from dlqa_core.contexts.base import EVERY_MODALITY, Context, Setting
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split
from dlqa_core.errors import InputError
from dlqa_core.hypercube import latin_hypercube
from dlqa_core.models.space import Recipe, Space


@dataclass(frozen=True, kw_only=True)
class Hyperparameters(Context):
    """Baseline data under other recipes from the model's space."""

    name = "hyperparameters"
    modalities = EVERY_MODALITY
    paper = "Du and Chen 2024"

    def sample(self, count: int, table: Data, space: Space, random: np.random.Generator) -> list[Setting]:
        if not space.free:
            raise InputError("Every hyperparameter of the model is fixed, so there is nothing to vary.")
        return [space.recipe_at(point) for point in latin_hypercube(count, len(space.free), random)]

    def checked(self, setting: Mapping[str, Any], table: Data, space: Space) -> Setting:
        return space.checked(setting)

    def training_data(self, table: Data, setting: Setting, random: np.random.Generator) -> Split:
        return balanced(table)

    def recipe_changes(self, setting: Setting) -> Recipe:
        return setting
