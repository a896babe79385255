"""An audit keeps all the user's rows in their own values and types, and makes their twins from them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.derived_columns import derived_columns
from dlqa_core.auditing.frame_layout import FrameLayout, level_name
from dlqa_core.auditing.plain_values import PlainColumn, plain_column, taken
from dlqa_core.auditing.sensitive import OWN, Cuts, SensitiveColumn, sensitive_columns
from dlqa_core.auditing.swaps import SwappedColumn, swapped_column
from dlqa_core.base.errors import InputError
from dlqa_core.data.loading import MOST_GROUPS
from dlqa_core.data.one_hot import OneHotGroup, with_groups_merged
from dlqa_core.metrics.group_fairness import Grouping


class Rows:
    """Rows hold the real table as a `frame` in the user's own types, and as `plain` columns for dlqa's own use.

    A one-hot group is one plain column. A made-up row takes every value from a real one, so it has the right types.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        layout: FrameLayout,
        *,
        sensitive: Sequence[str],
        cuts: Mapping[str, Cuts],
        terms: Mapping[str, dict[str, list[str]]],
        one_hot: Sequence[OneHotGroup],
        singled_out: Mapping[str, str],
        with_gaps: pd.DataFrame,
        is_frugal: bool,
    ) -> None:
        """`sensitive` and `cuts` name plain columns, and `terms` has the terms to swap in each column of text.

        `singled_out` is as in `NamedColumns`.
        `with_gaps` is the frame before any missing value was filled in for the model's sake. The index of both has
        each row's position in the user's table.
        """
        self.layout, self.positions = layout, frame.index.to_numpy()
        # By plain column, the frame's columns that it stands for.
        self.members = {each.name: list(each.columns) for each in one_hot}
        withheld = [each for name in sensitive for each in self.members.get(name, [name])]
        self.names = [name for name in frame if name in layout.columns or name in withheld]
        self.frame = frame[list(dict.fromkeys([*self.names, *layout.levels]))].reset_index(drop=True).copy()
        self.plain: dict[str, PlainColumn] = {}
        for name, values in with_groups_merged(self.frame[self.names], one_hot).items():
            self.plain[name] = plain_column(values)
            self.members.setdefault(name, [name])
            if level_name(name) in layout.levels:
                self.members[name].append(level_name(name))
        # By sensitive column, those that change with it.
        self.derived = {name: list(derived_columns(self.plain, name, [*sensitive, *terms])) for name in sensitive}
        for name, others in self.derived.items():
            self.derived[name] = [each for each in others if self.plain.pop(each, None)]
            self.members[name] += [own for each in self.derived[name] for own in self.members.pop(each)]
        stated = with_groups_merged(with_gaps[withheld].reset_index(drop=True), one_hot)
        plain = {name: plain_column(stated[name]) for name in sensitive}
        self.sensitive = sensitive_columns(plain, cuts, is_frugal=is_frugal)
        self.sensitive = [
            each.against_rest(singled_out[each.name]) if each.name in singled_out else each for each in self.sensitive
        ]
        self.swapped = [swapped_column(self.frame[name], own) for name, own in terms.items()]
        if self.twin_count > MOST_GROUPS:
            raise InputError(f"Each row would have {self.twin_count:,} twins; the limit is {MOST_GROUPS}.", "sensitive")

    def __len__(self) -> int:
        return len(self.frame)

    def reaches_model(self, name: str) -> bool:
        return any(each in self.layout.columns or each in self.layout.levels for each in self.members[name])

    @property
    def varied(self) -> list[SensitiveColumn | SwappedColumn]:
        """Return the columns in which twins differ. A sensitive column that the model does not get is not one."""
        return [*(each for each in self.sensitive if self.reaches_model(each.name)), *self.swapped]

    @property
    def twin_count(self) -> int:
        """Return the number of combinations of values that a row is tried with."""
        return math.prod(each.count for each in self.varied)

    @property
    def most_queries(self) -> int:
        """Return how many rows the flip test may ask the model about."""
        every, counts = np.arange(len(self)), np.ones(len(self), dtype=int)
        for column in self.varied:
            counts *= 1 + np.sum([each != OWN for each in column.choices(every)], axis=0)
        return int(counts.sum())

    @property
    def groupings(self) -> list[Grouping]:
        columns: list[SensitiveColumn | SwappedColumn] = [*self.sensitive, *self.swapped]
        return [Grouping.of_column(each.name, each.group_words, each.groups) for each in columns]

    def twins(self, rows: NDArray[np.int64], choices: NDArray[np.int64]) -> pd.DataFrame:
        """Return those `rows` with other sensitive values. `choices` is shaped (rows, varied columns)."""
        twins = self.frame.iloc[rows].reset_index(drop=True)
        for column, own in zip(self.varied, choices.T, strict=True):
            for name in self.members[column.name]:
                twins[name] = column.twins(self.frame[name], rows, own)
        return twins

    def with_values_of(self, rows: NDArray[np.int64], column: str, donors: NDArray[np.int64]) -> pd.DataFrame:
        """Return those `rows` with the values that other rows have in one plain column."""
        changed = self.frame.iloc[rows].reset_index(drop=True)
        for name in self.members[column]:
            changed[name] = taken(self.frame[name], donors)
        return changed
