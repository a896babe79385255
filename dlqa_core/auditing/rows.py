"""An audit needs the user's rows all kept, in their own values and types, and also coded for the generators."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.frame_layout import FrameLayout, level_name
from dlqa_core.auditing.label_column import LabelColumn
from dlqa_core.auditing.plain_values import PlainColumn, plain_column
from dlqa_core.auditing.sensitive import Cuts, sensitive_columns
from dlqa_core.data.coding import first_rows_with
from dlqa_core.data.declaration import Partition
from dlqa_core.data.loading import table_from_frame
from dlqa_core.data.one_hot import OneHotGroup, with_groups_merged
from dlqa_core.models.user.labels import UNLABELLED


class Rows:
    """Rows hold the table twice: as a `frame` in the user's own types, and as the `codes` of the generators' `table`.

    Each code stands for the value in one real row. A made-up row takes every value from a real one, so it has the
    right types, and the columns of a one-hot group stay consistent.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        layout: FrameLayout,
        label: LabelColumn,
        *,
        sensitive: Sequence[str],
        cuts: Mapping[str, Cuts],
        freeze: Sequence[str],
        one_hot: Sequence[OneHotGroup],
        seed: int,
        with_gaps: pd.DataFrame,
    ) -> None:
        """`sensitive`, `cuts` and `freeze` name columns, and a one-hot group by its own name.

        `with_gaps` is the frame before any missing value was filled in for the model's sake.
        """
        self.layout, self.label = layout, label
        self.has_label = label.truth != UNLABELLED
        # By coded column, the frame's columns that it stands for.
        self._members = {each.name: list(each.columns) for each in one_hot}
        named = [name for name in frame if name in layout.columns or name in sensitive]
        self.frame = frame[list(dict.fromkeys([*named, *layout.levels]))].copy()
        self.plain: dict[str, PlainColumn] = {}
        for name, values in with_groups_merged(self.frame[named], one_hot).items():
            self.plain[name] = plain_column(values)
            self._members.setdefault(name, [name])
            if level_name(name) in layout.levels:
                self._members[name].append(level_name(name))
        stated = with_groups_merged(with_gaps[[each for name in sensitive for each in self._members[name]]], one_hot)
        self.sensitive = sensitive_columns({name: plain_column(stated[name]) for name in sensitive}, cuts)
        self.table = table_from_frame(
            self._codable(),
            label=label.name,
            positive=label.sides[1],
            sensitive=[Partition(each.name, _one_group_each(len(each.tried_rows))) for each in self.sensitive],
            freeze=freeze,
            seed=seed,
        )
        self.codes = np.concatenate([self.table.train.inputs, self.table.test.inputs])[self.table.positions.argsort()]
        # For each coded column, the real row behind each of its codes.
        self._code_rows: list[Any] = [
            first_rows_with(self.plain[column.name].values, column.values) if column.name not in sensitive else None
            for column in self.table.columns
        ]
        for index, column in zip(self.table.sensitive, self.sensitive, strict=True):
            self._code_rows[index] = column.tried_rows

    def _codable(self) -> pd.DataFrame:
        """Return the plain columns, with the commonest in place of a missing label or sensitive value.

        Otherwise a missing sensitive value would be one more group to compare every row with.
        """
        columns = {name: each.values for name, each in self.plain.items()}
        columns |= {each.name: _with_commonest(each.codes) for each in self.sensitive}
        sides = self.label.labels.as_classes(self.label.truth, 2)
        return pd.DataFrame(columns | {self.label.name: np.array(self.label.sides)[_with_commonest(sides)]})

    @cached_property
    def sources(self) -> dict[str, int]:
        """Map each of the frame's columns to its coded column. An index that is not coded is left out."""
        return {name: index for index, each in enumerate(self.table.columns) for name in self._members[each.name]}

    def decode(self, codes: NDArray[Any]) -> pd.DataFrame:
        """Return coded rows in the frame's own columns and types."""
        blocks = [
            pd.DataFrame(values.take(codes.take(sources, axis=1) + starts), columns=names, copy=False)
            for names, sources, values, starts in self._number_blocks
        ]
        others = {}
        for name in self._other_columns:
            source = self.sources.get(name)
            rows = np.zeros(len(codes), dtype=int) if source is None else self._code_rows[source][codes[:, source]]
            others[name] = _taken(self.frame[name], rows)
        frame = pd.concat([*blocks, pd.DataFrame(others)] if others else blocks, axis=1)
        return frame if frame.columns.equals(self.frame.columns) else frame[self.frame.columns]

    @cached_property
    def _other_columns(self) -> list[str]:
        done = {name for names, *_ in self._number_blocks for name in names}
        return [name for name in self.frame.columns if name not in done]

    @cached_property
    def _number_blocks(self) -> list[tuple[pd.Index, NDArray[np.int64], NDArray[Any], NDArray[np.int64]]]:
        """Group the numeric columns by type, so that a wide table decodes fast.

        A block has its columns' names, their coded columns, their values for every code, and where each one's begin.
        """
        by_type: dict[Any, list[str]] = {}
        for name, kind in self.frame.dtypes.items():
            if name in self.sources and isinstance(kind, np.dtype) and kind.kind in "biuf":
                by_type.setdefault(kind, []).append(name)
        blocks = []
        for names in by_type.values():
            sources = np.array([self.sources[name] for name in names])
            count = self.table.highest[sources].max() + 1
            rows = np.stack([np.resize(self._code_rows[each], count) for each in sources], axis=1)
            values = np.take_along_axis(self.frame[names].to_numpy(), rows, axis=0)
            blocks.append((pd.Index(names), sources, values.T.ravel(), count * np.arange(len(names))))
        return blocks

    def twins(self, rows: NDArray[np.int64], donors: NDArray[np.int64]) -> pd.DataFrame:
        """Return those `rows` with the sensitive values of other rows. `donors` is shaped (rows, sensitive columns)."""
        twins = self.frame.iloc[rows].reset_index(drop=True)
        for column, own in zip(self.sensitive, donors.T, strict=True):
            for name in self._members[column.name]:
                twins[name] = _taken(self.frame[name], own)
        return twins

    def coded_twins(self, rows: NDArray[np.int64], donors: NDArray[np.int64]) -> NDArray[Any]:
        """Return the codes of the rows that `twins` gives."""
        codes, sensitive = self.codes[rows], list(self.table.sensitive)
        codes[:, sensitive] = self.codes[donors, sensitive]
        return codes


def _taken(values: pd.Series, rows: NDArray[np.int64]) -> pd.Series:
    return pd.Series(values.array.take(rows), dtype=values.dtype)


def _with_commonest(codes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.where(codes < 0, np.bincount(codes[codes >= 0]).argmax(), codes)


def _one_group_each(count: int) -> dict[str, tuple[int]]:
    return {str(code): (code,) for code in range(count)}
