"""A layout says how the user's model sees a table: which columns it gets, under what names, and with what index."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class FrameLayout:
    """dlqa holds the index as further columns, all named by text. These map them back to the user's own names."""

    columns: dict[str, Hashable]
    levels: dict[str, Hashable]

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the rows as the model takes them."""
        shown = frame if list(frame.columns) == list(self.columns) else frame[list(self.columns)]
        shown = shown.set_axis(list(self.columns.values()), axis=1)
        if not self.levels:
            return shown.reset_index(drop=True)
        index = frame[list(self.levels)].set_index(list(self.levels)).index
        return shown.set_axis(index.set_names(list(self.levels.values())))


def flattened(frame: pd.DataFrame) -> tuple[pd.DataFrame, FrameLayout]:
    """Return the frame with its index as columns, and the layout that restores it. Plain row numbers are no index."""
    columns = dict(zip(map(str, frame.columns), frame.columns, strict=True))
    flat, index = frame.set_axis(list(columns), axis=1).reset_index(drop=True), frame.index
    levels: dict[str, Hashable] = {}
    if index.names != [None] or not index.equals(pd.RangeIndex(len(index))):
        for position, own in enumerate(index.names):
            name = f"index {position + 1}" if own is None else str(own)
            name = level_name(name) if name in flat else name
            levels[name], flat[name] = own, pd.Series(index.get_level_values(position))
    return flat, FrameLayout(columns, levels)


def level_name(column: str) -> str:
    """Return dlqa's name for a level of the index that has the same name as a column."""
    return f"{column} (index)"


def layouts_for(whole: FrameLayout, withheld: Sequence[str]) -> list[FrameLayout]:
    """Return the ways in which a model may want all but the `withheld` columns, with the likeliest first."""
    columns = {name: own for name, own in whole.columns.items() if name not in withheld}
    levels = {name: own for name, own in whole.levels.items() if name not in withheld}
    if not levels:
        return [FrameLayout(columns, {})]
    named = {name: own for name, own in levels.items() if name == str(own)}
    layouts = [FrameLayout(columns, levels), FrameLayout(columns, {})]
    return [*layouts, FrameLayout(named | columns, {})] if named else layouts
