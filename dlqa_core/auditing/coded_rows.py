"""Generators move in codes, so an audit that searches needs its rows coded, and a way back from codes to rows."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.label_column import LabelColumn
from dlqa_core.auditing.plain_values import taken
from dlqa_core.auditing.rows import Rows
from dlqa_core.auditing.sensitive import OWN
from dlqa_core.data.coding import Column, extent_of, first_rows_with
from dlqa_core.data.declaration import Partition
from dlqa_core.data.loading import table_from_frame


class _NumberBlock(NamedTuple):
    """A block holds the numeric columns of one type, so that a wide table decodes at once."""

    names: pd.Index
    sources: NDArray[np.int64]
    # Column after column, the value of every code, and where each column's begin.
    values: NDArray[Any]
    starts: NDArray[np.int64]


class CodedRows:
    """Coded rows hold the real rows as the `codes` of a `table`. Each code stands for the value in one real row."""

    def __init__(self, rows: Rows, label: LabelColumn | None, name: str, freeze: Sequence[str], seed: int) -> None:
        """`name` is that of the label. With no `label`, rows get two classes in turn, as a table needs some."""
        self.rows = rows
        columns = {name: each.values for name, each in rows.plain.items()}
        # A missing sensitive value would otherwise be one more group to compare every row with.
        columns |= {each.name: _with_commonest(each.codes) for each in rows.sensitive}
        words = label.labels.sides if label else ("0", "1")
        columns[name] = np.array(words)[_with_commonest(label.sides) if label else np.arange(len(rows)) % 2]
        self.table = table_from_frame(
            pd.DataFrame(columns),
            label=name,
            positive=words[1],
            sensitive=[Partition(each.name, {str(n): (n,) for n in range(each.count)}) for each in rows.sensitive],
            freeze=freeze,
            seed=seed,
        )
        self.table = dataclasses.replace(self.table, columns=tuple(map(self._in_real_values, self.table.columns)))
        self.codes = np.concatenate([self.table.train.inputs, self.table.test.inputs])[self.table.positions.argsort()]
        # For each of the frame's columns, its coded column. An index that is not coded is left out.
        self.sources = {name: at for at, each in enumerate(self.table.columns) for name in rows.members[each.name]}
        tried = {each.name: each.tried_rows for each in rows.sensitive}
        # For each coded column, the real row behind each of its codes.
        self._code_rows = [
            tried[each.name] if each.name in tried else first_rows_with(rows.plain[each.name].values, each.values)
            for each in self.table.columns
        ]

    def _in_real_values(self, column: Column) -> Column:
        """Say which real values a sensitive column's codes stand for, so that saved weights can be given real rows."""
        sensitive = next((each for each in self.rows.sensitive if each.name == column.name), None)
        if sensitive is None:
            return column
        values = self.rows.plain[column.name].values
        members = [values[sensitive.codes == code] for code in range(sensitive.count)]
        return Column(column.name, column.words, tuple(values.iloc[sensitive.tried_rows]), **extent_of(members))

    def twins(self, rows: NDArray[np.int64], choices: NDArray[np.int64]) -> NDArray[Any]:
        """Return the codes of the rows that `Rows.twins` gives."""
        codes, varied = self.codes[rows], [self.sources[self.rows.members[each.name][0]] for each in self.rows.varied]
        codes[:, varied] = np.where(choices == OWN, codes[:, varied], choices)
        return codes

    def decode(self, codes: NDArray[Any]) -> pd.DataFrame:
        """Return coded rows in the frame's own columns and types."""
        real, others = self.rows.frame, {}
        blocks = [
            pd.DataFrame(values.take(codes.take(sources, axis=1) + starts), columns=names, copy=False)
            for names, sources, values, starts in self._number_blocks
        ]
        for name in self._other_columns:
            source = self.sources.get(name)
            rows = np.zeros(len(codes), dtype=int) if source is None else self._code_rows[source][codes[:, source]]
            others[name] = taken(real[name], rows)
        frame = pd.concat([*blocks, pd.DataFrame(others)] if others else blocks, axis=1)
        return frame if frame.columns.equals(real.columns) else frame[real.columns]

    @cached_property
    def _other_columns(self) -> list[str]:
        done = {name for block in self._number_blocks for name in block.names}
        return [name for name in self.rows.frame.columns if name not in done]

    @cached_property
    def _number_blocks(self) -> list[_NumberBlock]:
        by_type: dict[Any, list[str]] = {}
        for name, kind in self.rows.frame.dtypes.items():
            if name in self.sources and isinstance(kind, np.dtype) and kind.kind in "biuf":
                by_type.setdefault(kind, []).append(name)
        blocks = []
        for names in by_type.values():
            sources = np.array([self.sources[name] for name in names])
            count = self.table.highest[sources].max() + 1
            rows = np.stack([np.resize(self._code_rows[each], count) for each in sources], axis=1)
            values = np.take_along_axis(self.rows.frame[names].to_numpy(), rows, axis=0)
            blocks.append(_NumberBlock(pd.Index(names), sources, values.T.ravel(), count * np.arange(len(names))))
        return blocks


def _with_commonest(codes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.where(codes < 0, np.bincount(codes[codes >= 0]).argmax(), codes)
