"""Every table of the user's own is read by `read_table`. docs/tables.md states its rules."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files.columns import ColumnTyper
from dlqa_core.data.table_files.decoding import as_utf8
from dlqa_core.data.table_files.delimited import split_text
from dlqa_core.data.table_files.format import Format
from dlqa_core.data.table_files.naming import name_columns
from dlqa_core.data.table_files.parquet import raw_table_of_parquet
from dlqa_core.data.table_files.rows import raw_table_of_rows
from dlqa_core.data.table_files.unpacking import unpack
from dlqa_core.data.table_files.workbooks import sheet_rows

__all__ = ["Format", "read_table"]

_log = logging.getLogger(__name__)
_DETECT_ALL = Format()
_MOST_NOTES = 10


def read_table(
    path: Path,
    form: Format = _DETECT_ALL,
    *,
    expected: Sequence[str] = (),
    text: Sequence[str] = (),
    by_line: bool = False,
) -> pd.DataFrame:
    """Read a file as a table with unique names and columns of `int64`, `float64` or `str`, in which NaN is missing.

    `expected` holds names that the caller will ask for. They help to find the header, the separator and the sheet, but
    need not exist. Columns named in `text` stay text, whatever they hold. `by_line` makes the index each row's line in
    the file. Whatever had to be assumed is logged.
    """
    notes: list[str] = []
    try:
        frame = _read(path, form, expected, text, notes)
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}", *error.place) from error
    except MemoryError as error:
        raise InputError(f"Cannot read {path}: it does not fit in memory.") from error
    except Exception as error:  # a parser of foreign bytes may raise anything
        cause = getattr(error, "strerror", None) or f"it seems to be damaged ({str(error) or type(error).__name__})"
        raise InputError(f"Cannot read {path}: {cause}.") from error
    for note in notes[:_MOST_NOTES]:
        _log.info("%s: %s.", path, note)
    if len(notes) > _MOST_NOTES:
        _log.info("%s: and %d more such notes.", path, len(notes) - _MOST_NOTES)
    return frame if by_line else frame.reset_index(drop=True)


def _read(path: Path, form: Format, expected: Sequence[str], text: Sequence[str], notes: list[str]) -> pd.DataFrame:
    kind, content = unpack(path)
    separator = None
    if kind == "parquet":
        raw = raw_table_of_parquet(content)
    elif kind == "text":
        rows, separator = split_text(as_utf8(content, form.encoding, notes), form, expected)
        raw = raw_table_of_rows(rows, form.header, expected, notes, is_sheet=False)
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read
            rows = sheet_rows(content, kind, form.sheet, expected, notes)
            raw = raw_table_of_rows(rows, form.header, expected, notes, is_sheet=True)
    columns = ColumnTyper(raw, form, separator, notes).columns(name_columns(raw, notes), text)
    return pd.DataFrame(columns).set_axis(raw.lines)
