"""Code a study's table with each one-hot group as one column."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import pandas as pd

from dlqa_core.data.coding import first_rows_with
from dlqa_core.data.declaration import Partition
from dlqa_core.data.loading import table_from_frame
from dlqa_core.data.names import match_name
from dlqa_core.data.one_hot import OneHotGroup, with_groups_merged
from dlqa_core.data.table import Table


def table_with_groups(
    frame: pd.DataFrame,
    groups: Sequence[OneHotGroup],
    *,
    sensitive: Sequence[str | Partition],
    freeze: Sequence[str],
    **roles: Any,
) -> Table:
    """Do as `table_from_frame` does. A column of a group names the whole group, and `decode` gives the columns back."""
    merged = with_groups_merged(frame, groups)
    names = {name: name for name in merged} | {name: each.name for each in groups for name in each.columns}

    def named(given: Any) -> Any:
        return names[match_name("column", given, names)] if isinstance(given, str) else given

    wanted = list(map(named, sensitive))
    unique = [each for position, each in enumerate(wanted) if each not in wanted[:position]]
    table = table_from_frame(merged, sensitive=unique, freeze=list(map(named, freeze)), **roles)
    positions, originals = {column.name: index for index, column in enumerate(table.columns)}, {}
    for name in (each for each in frame if names[each] in positions):
        column = table.columns[positions[names[name]]]
        values = column.real_values
        if names[name] != name:
            values = frame[name].array.take(first_rows_with(merged[column.name], column.values))
        originals[name] = positions[column.name], values
    return dataclasses.replace(table, originals=originals)
