"""A table's coding is stored beside its models' weights, so that they can be given real rows without that table."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError
from dlqa_core.data.coding import Column
from dlqa_core.data.names import match_name, spelling
from dlqa_core.data.regression import Regression
from dlqa_core.data.table import Split, Table


def written_coding(table: Table) -> dict[str, Any]:
    """Return the table's coding as plain values."""
    return {
        "identity": table.identity,
        "columns": list(map(written_column, table.columns)),
        "label": written_column(table.label),
        "sensitive": list(table.sensitive),
        "categorical": list(table.categorical),
        "regression": table.regression and vars(table.regression),
    }


def written_column(column: Column) -> dict[str, Any]:
    def plain(value: object) -> object:
        value = value.item() if isinstance(value, np.number | np.bool_) else value
        return value if isinstance(value, str | int | float | None) else str(value)

    return {
        "name": column.name,
        "words": list(column.words),
        "values": list(map(plain, column.values)),
        "largest": list(map(plain, column.largest)),
        "members": [list(map(plain, each)) for each in column.members],
    }


def read_column(written: Mapping[str, Any]) -> Column:
    return Column(written["name"], *(tuple(written[key]) for key in ("words", "values", "largest", "members")))


def table_of_coding(coding: Mapping[str, Any]) -> Table:
    """Return a table that has this coding, and two made-up rows."""
    *columns, label = map(read_column, (*coding["columns"], coding["label"]))
    row, nothing = Split(np.zeros((2, len(columns)), np.int16), np.zeros(2, np.int8)), np.zeros(0, np.int64)
    return Table(
        columns=tuple(columns),
        sensitive=tuple(coding["sensitive"]),
        categorical=tuple(coding["categorical"]),
        label=label,
        train=row,
        test=row,
        test_clusters=nothing,
        label_bias_range=(0, 1),
        frozen=(),
        positions=nothing,
        remarks=(),
        regression=coding["regression"] and Regression(**coding["regression"]),
    )


def encode(table: Table, frame: pd.DataFrame) -> NDArray[np.int16]:
    """Return the codes of real rows, or raise `InputError` for a value that has none."""
    frame = _with_groups_merged(table, frame) if table.originals else frame
    names = {str(name): name for name in frame}
    codes = np.zeros((len(frame), len(table.columns)), np.int16)
    for at, column in enumerate(table.columns):
        if len(column.words) > 1:
            values = frame[names[match_name("column that the model needs:", column.name, names)]]
            index, distinct = pd.factorize(values, use_na_sentinel=False)
            codes[:, at] = _codes(column, pd.Series(distinct.tolist(), dtype=object), at in table.categories)[index]
    return codes


def _with_groups_merged(table: Table, frame: pd.DataFrame) -> pd.DataFrame:
    """Add the column of each one-hot group that the table codes as one."""
    merged, names = {}, {str(name): name for name in frame}
    for at, column in enumerate(table.columns):
        members = {name: values for name, (index, values) in (table.originals or {}).items() if index == at}
        if list(members) != [column.name]:
            given = frame[[names[match_name("column that the model needs:", name, names)] for name in members]]
            known, given = (pd.MultiIndex.from_frame(each.astype(float)) for each in (pd.DataFrame(members), given))
            if ((codes := known.get_indexer(given)) < 0).any():
                raise InputError(f"Some rows have a combination of {', '.join(members)} that the model never saw.")
            merged[column.name] = column.real_values.take(codes)
    return frame.assign(**merged)


def _codes(column: Column, values: pd.Series, is_category: bool) -> NDArray[np.int64]:
    """Code distinct values. A number goes to its bin or, where each number has a code, to the nearest."""
    known = [each for each in column.values if each is not None]
    listed = [(each, code) for code, own in enumerate(column.members) for each in own]
    listed += [(each, code) for code, each in enumerate(known)]
    loosely, exactly = ({key(each): code for each, code in listed} for key in (_key, spelling))
    codes = values.map(lambda each: exactly.get(spelling(each), loosely.get(_key(each), -1))).to_numpy(
        np.int64, copy=True
    )
    if column.largest or not is_category:
        numbers, ordered = pd.to_numeric(values, errors="coerce").to_numpy(float), np.array(known, dtype=object)
        edges = column.largest[:-1] if column.largest else (ordered[1:] + ordered[:-1]).astype(float) / 2
        is_known = values.map(spelling).isin(exactly)  # a float would round a very large integer
        codes = np.where(np.isnan(numbers) | is_known, codes, np.searchsorted(edges, numbers))
    codes[values.isna()] = len(known) if len(known) < len(column.values) else -1
    if (codes < 0).any():
        value = values[codes < 0].iloc[0]
        what = "missing value" if pd.isna(value) else repr(value)
        raise InputError(f"The model was trained on no {what} in {column.name}, so it has no code for that.")
    return codes


def _key(value: object) -> str:
    text = spelling(value).strip().casefold()
    with contextlib.suppress(ValueError):
        return spelling(float(text))
    return text
