"""What every context provides."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dlqa_core.data.images import Data
from dlqa_core.data.table import Modality, Split
from dlqa_core.errors import require, unknown
from dlqa_core.methods import Method
from dlqa_core.models.space import Recipe, Space

EVERY_MODALITY: tuple[Modality, ...] = ("tables", "images")

# One point of a context: names and plain values, as a study file would list them.
Setting = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Context(Method, ABC):
    """Changes the recipe or the training split, never the test split."""

    family = "context"
    default_settings: ClassVar[int] = 10
    # What it can change. Most contexts of users' are written for tables.
    modalities: ClassVar[tuple[Modality, ...]] = ("tables",)

    @abstractmethod
    def sample(self, count: int, table: Data, space: Space, random: np.random.Generator) -> list[Setting]: ...

    def settings(self, count: int, table: Data, space: Space, random: np.random.Generator) -> list[Setting]:
        """`sample`, with any NumPy values in it made plain."""
        return json.loads(
            json.dumps(list(self.sample(count, table, space, random)), default=lambda value: value.tolist())
        )

    def checked(self, setting: Mapping[str, Any], table: Data, space: Space) -> Setting:
        """A setting that the user listed, in the form that `sample` gives."""
        return dict(setting)

    @abstractmethod
    def training_data(self, table: Data, setting: Setting, random: np.random.Generator) -> Split: ...

    def recipe_changes(self, setting: Setting) -> Recipe:
        """The hyperparameters that the setting puts in place of the tuned ones."""
        return {}


@dataclass(frozen=True, kw_only=True)
class SeedsOnly(Context, ABC):
    """A context whose settings differ only in the training seed."""

    def sample(self, count: int, table: Data, space: Space, random: np.random.Generator) -> list[Setting]:
        return [{"seed": seed} for seed in range(count)]

    def checked(self, setting: Mapping[str, Any], table: Data, space: Space) -> Setting:
        for key in setting:
            if key != "seed":
                raise unknown("key", key, ["seed"], key)
        require(type(setting.get("seed")) is int, "seed", "a whole number", setting.get("seed"))
        return dict(setting)


def checked_share(key: str, value: Any, lowest: int = 0) -> float:
    require(type(value) in (int, float) and lowest <= value <= 1, key, f"a number from {lowest} to 1", value)
    return float(value)
