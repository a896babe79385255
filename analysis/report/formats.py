"""Write tables as text and as CSV. In both, a user's names stay text."""

import math
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from analysis.report.content import TableBlock
from analysis.results.table import plain_text

_FORMULA = re.compile(r"\s*[=@+-]|[\t\r]")
_P_VALUES = ("p", "adjusted_p", "Holm p", "hmp", "control_p")


def is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def without_blank_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the text columns, such as `variant`, that do not apply to any row."""
    frame = plain_text(frame)
    return frame[[name for name in frame if frame.empty or is_number(frame[name]) or (frame[name] != "").any()]]


def as_text(frame: pd.DataFrame) -> list[list[str]]:
    columns = [[_text(value, str(name)) for value in frame[name].tolist()] for name in frame]
    return [list(row) for row in zip(*columns, strict=True)]


def _text(value: object, column: str) -> str:
    if pd.isna(value):
        return "-"
    if not isinstance(value, float):
        return f"{value:,}" if type(value) is int else str(value)
    if column in _P_VALUES or 0 < abs(value) < 0.001 or 1e9 <= abs(value) < math.inf:
        return f"{value:.2g}"
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    if abs(value) < 1:
        return f"{value:,.3f}"
    return f"{value:,.2f}" if abs(value) < 100 else f"{value:,.1f}"


def to_csv(frame: pd.DataFrame, formula: re.Pattern[str] = _FORMULA) -> bytes:
    """Return a table as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def defused(text: object) -> object:
        return f"'{text}" if isinstance(text, str) and formula.match(text) else text

    def fields(values: pd.Series) -> pd.Series:
        if values.dtype == object or isinstance(values.dtype, pd.CategoricalDtype):
            return values.astype(object).map(defused).astype(object)
        if values.dtype != "float64" and not pd.api.types.is_string_dtype(values):
            return values
        # Each distinct value is spelt once, which is several times faster.
        codes, distinct = pd.factorize(values)
        words = [repr(each) if isinstance(each, float) else defused(each) for each in distinct.tolist()]
        return pd.Series(np.array([*words, None], dtype=object)[codes], values.index, object)

    safe = pd.DataFrame({name: fields(values) for name, values in frame.items()})
    text = safe.rename(columns=defused).to_csv(index=False, lineterminator="\n")
    # Excel needs the byte-order mark to read anything beyond ASCII.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def best_marked(table: TableBlock, frame: pd.DataFrame, directions: Mapping[str, str]) -> frozenset[tuple[int, str]]:
    """Return the table's marked fields, with the best rival's value of each measure wherever the rivals differ."""
    if table.rival not in frame:
        return table.marked
    frame, marked = frame.reset_index(drop=True), set(table.marked)
    case = [frame[name] for name in frame if name != table.rival and not is_number(frame[name])] or [frame.index * 0]
    for name in (each for each in frame if each in directions and is_number(frame[each])):
        gains = frame[name].astype(float) * (1 if directions[name] == "higher" else -1)
        groups = gains.groupby(case, dropna=False)
        marked |= {
            (at, name) for at in frame.index[(gains == groups.transform("max")) & (gains > groups.transform("min"))]
        }
    return frozenset(marked)
