"""The combined context applies several contexts to one model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlqa_core.base.errors import InputError, at, require, unknown
from dlqa_core.contexts.balancing import balanced
from dlqa_core.contexts.base import Context, Searchable, Setting
from dlqa_core.contexts.baseline import Baseline
from dlqa_core.contexts.hyperparameters import Hyperparameters
from dlqa_core.contexts.label_bias import LabelBias
from dlqa_core.contexts.observed import Observed
from dlqa_core.contexts.selection_bias import SelectionBias
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split
from dlqa_core.models.space import Dimension, Recipe, Space

_PARTS = (Hyperparameters, SelectionBias, LabelBias, Baseline, Observed)


@dataclass(frozen=True, kw_only=True)
class Combined(Searchable):
    """The combined context varies hyperparameters, selection bias and label bias at once.

    A setting has one of each under that context's name. Labels are changed after rows are selected. With `observed`
    among the `contexts`, the data starts as it is, and not as the baseline's.
    """

    name = "combined"

    # The contexts that it varies. Their settings come from one Latin hypercube.
    contexts: tuple[Context, ...] = (Hyperparameters(), SelectionBias(), LabelBias())

    def __post_init__(self) -> None:
        names = [each.name for each in self.contexts]
        for each in self.contexts:
            if type(each) not in _PARTS:
                raise unknown("context to combine", each.name, [part.name for part in _PARTS], "contexts")
        require(len(set(names)) == len(names), "contexts", "all different", names)
        if Observed.name in names and {Baseline.name, SelectionBias.name} & set(names):
            raise InputError("`observed` keeps the groups as they are, so it cannot be combined with that.", "contexts")

    @property
    def _varied(self) -> dict[str, Searchable]:
        return {each.name: each for each in self.contexts if isinstance(each, Searchable)}

    def _own_dimensions(self, data: Data, space: Space) -> Iterator[tuple[Searchable, dict[str, Dimension]]]:
        return ((each, each.dimensions(data, space)) for each in self._varied.values())

    def dimensions(self, data: Data, space: Space) -> dict[str, Dimension]:
        return {f"{part.name}.{key}": own[key] for part, own in self._own_dimensions(data, space) for key in own}

    def setting_at(self, values: Mapping[str, Any], data: Data, space: Space) -> Setting:
        return {
            part.name: part.setting_at({key: values[f"{part.name}.{key}"] for key in own}, data, space)
            for part, own in self._own_dimensions(data, space)
        }

    def checked(self, setting: Mapping[str, Any], table: Data, space: Space) -> Setting:
        checked = {}
        for name, own in setting.items():
            if name not in self._varied:
                raise unknown("context", name, self._varied, name)
            require(isinstance(own, Mapping), name, "a mapping with a setting of that context", own)
            with at(name):
                checked[name] = self._varied[name].checked(own, table, space)
        return checked

    def training_data(self, table: Data, setting: Setting, random: np.random.Generator) -> Split:
        if SelectionBias.name in setting:
            split = self._varied[SelectionBias.name].training_data(table, setting[SelectionBias.name], random)
        else:
            split = table.train if Observed() in self.contexts else balanced(table)
        if LabelBias.name in setting:
            return LabelBias.relabelled(table, split, setting[LabelBias.name], random)
        return split

    def recipe_changes(self, setting: Setting) -> Recipe:
        return setting.get(Hyperparameters.name, {})
