"""Write tables as text, CSV and LaTeX. In every format, a user's names stay text."""

import math
import re

import numpy as np
import pandas as pd

from analysis.report.content import TableBlock
from analysis.results.table import plain_text

_FORMULA = re.compile(r"\s*[=@+-]|[\t\r]")
_P_VALUES = ("p", "hmp", "control_p")
# A longer table does not fit on a page.
_MOST_ROWS_IN_TABULAR = 45

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as options of the line break before.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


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
    if column in _P_VALUES or 0 < abs(value) < 0.001:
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


def to_latex(table: TableBlock, frame: pd.DataFrame) -> bytes:
    def line(fields: list[str]) -> str:
        return " & ".join(map(_latex, fields)) + r" \\"

    environment = "tabular" if len(frame) <= _MOST_ROWS_IN_TABULAR else "longtable"
    alignment = "".join("r" if is_number(frame[name]) else "l" for name in frame)
    lines = [
        f"% {' '.join(table.caption.split())}",
        r"% Needs \usepackage{booktabs" + (",longtable}" if environment == "longtable" else "}"),
        rf"\begin{{{environment}}}{{{alignment}}}",
        r"\toprule",
        line([str(name) for name in frame]),
        r"\midrule",
        *map(line, as_text(frame)),
        r"\bottomrule",
        rf"\end{{{environment}}}",
    ]
    return "".join(f"{each}\n" for each in lines).encode()


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))
