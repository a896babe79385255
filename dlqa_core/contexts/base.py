"""Define what every context provides."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dlqa_core.base.errors import require, unknown
from dlqa_core.base.methods import Method
from dlqa_core.data.images import Data
from dlqa_core.data.table import Modality, Split
from dlqa_core.models.space import Dimension, Recipe, Space, spread_over

EVERY_MODALITY: tuple[Modality, ...] = ("tables", "images")

# One point of a context: names and plain values, as a study file would list them.
Setting = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Context(Method, ABC):
    """A context changes a model's recipe or its training split, and never the test split."""

    family = "context"
    default_settings: ClassVar[int] = 10
    # What it can change. Most contexts of users' are written for tables.
    modalities: ClassVar[tuple[Modality, ...]] = ("tables",)

    @abstractmethod
    def sample(self, count: int, table: Data, space: Space, random: np.random.Generator) -> list[Setting]:
        """Draw `count` settings, each a mapping of plain values."""

    def settings(self, count: int, table: Data, space: Space, random: np.random.Generator) -> list[Setting]:
        """Return the settings from `sample`, with any NumPy values in them made plain."""
        return json.loads(
            json.dumps(list(self.sample(count, table, space, random)), default=lambda value: value.tolist())
        )

    def checked(self, setting: Mapping[str, Any], table: Data, space: Space) -> Setting:
        """Check a setting that the user listed, and return it in the form that `sample` gives."""
        return dict(setting)

    @abstractmethod
    def training_data(self, table: Data, setting: Setting, random: np.random.Generator) -> Split:
        """Return the rows to train on under this setting, leaving `table` as it is."""

    def recipe_changes(self, setting: Setting) -> Recipe:
        """Return the hyperparameters that the setting puts in place of the tuned ones."""
        return {}


@dataclass(frozen=True, kw_only=True)
class SeedsOnly(Context, ABC):
    """A seeds-only context has settings that differ only in the training seed."""

    def sample(self, count: int, table: Data, space: Space, random: np.random.Generator) -> list[Setting]:
        return [{"seed": seed} for seed in range(count)]

    def checked(self, setting: Mapping[str, Any], table: Data, space: Space) -> Setting:
        for key in setting:
            if key != "seed":
                raise unknown("key", key, ["seed"], key)
        require(type(setting.get("seed")) is int, "seed", "a whole number", setting.get("seed"))
        return dict(setting)


@dataclass(frozen=True, kw_only=True)
class Searchable(Context, ABC):
    """A searchable context's settings are points in a box of named dimensions, so a search can move among them."""

    modalities = EVERY_MODALITY

    @abstractmethod
    def dimensions(self, data: Data, space: Space) -> dict[str, Dimension]:
        """Return the dimensions of the box, by name."""

    @abstractmethod
    def setting_at(self, values: Mapping[str, Any], data: Data, space: Space) -> Setting:
        """Return the setting that has these values, one for each dimension."""

    def sample(self, count: int, table: Data, space: Space, random: np.random.Generator) -> list[Setting]:
        points = spread_over(self.dimensions(table, space), count, random)
        return [self.setting_at(values, table, space) for values in points]


def flattened(setting: Setting) -> Setting:
    """Return the setting without nesting. The parts of a combined one get names such as `label_bias.sex=Female`."""
    flat: Setting = {}
    for name, value in setting.items():
        flat |= {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
    return flat


def checked_share(key: str, value: Any, lowest: int = 0) -> float:
    require(type(value) in (int, float) and lowest <= value <= 1, key, f"a number from {lowest} to 1", value)
    return float(value)
