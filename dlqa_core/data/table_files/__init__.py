"""Every table of the user's own is read by `read_table`. docs/reference/table-files.md states its rules."""

import io
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files.as_written import unstripped_rows, written_columns
from dlqa_core.data.table_files.columns import ColumnTyper
from dlqa_core.data.table_files.decoding import as_utf8
from dlqa_core.data.table_files.delimited import split_text
from dlqa_core.data.table_files.format import Format
from dlqa_core.data.table_files.naming import name_columns
from dlqa_core.data.table_files.parquet import raw_table_of_parquet
from dlqa_core.data.table_files.rows import raw_table_of_rows
from dlqa_core.data.table_files.spelling import Row
from dlqa_core.data.table_files.unpacking import unpack
from dlqa_core.data.table_files.workbooks import sheet_rows

__all__ = ["Format", "TableFile", "open_table", "read_table"]

_log = logging.getLogger(__name__)
_DETECT_ALL = Format()
_MOST_NOTES = 10


@dataclass(frozen=True)
class TableFile:
    """A table file that has been read. `tidy` has unique names, and columns of `int64`, `float64` or `str`."""

    path: Path
    tidy: pd.DataFrame
    # Where each row stands in the file.
    lines: NDArray[np.int64]
    # What was assumed about the file, and about each column.
    notes: list[str]
    column_notes: dict[str, list[str]]
    is_sheet: bool
    _read_written: Callable[[], pd.DataFrame]
    _parquet: bytes | None = None

    @cached_property
    def written(self) -> pd.DataFrame:
        """Return the same columns as text, exactly as the file has them."""
        return self._read_written()

    @cached_property
    def stored(self) -> pd.DataFrame | None:
        """Return a Parquet file as pandas reads it, with its own types and index, or None for any other file."""
        with _naming(self.path):
            return None if self._parquet is None else pd.read_parquet(io.BytesIO(self._parquet))

    def joined(self, kept: NDArray[np.bool_], other: "TableFile", names: dict[str, str]) -> "TableFile":
        """Return the `kept` rows followed by those of another file. `names` maps its columns to these."""

        def both(own: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
            parts = own.loc[kept, list(names.values())], others[list(names)].rename(columns=names)
            return pd.concat(parts, ignore_index=True)

        return replace(self, tidy=both(self.tidy, other.tidy), _read_written=lambda: both(self.written, other.written))

    def log_notes(self) -> None:
        notes = [*self.notes, *(note for own in self.column_notes.values() for note in own)]
        for note in notes[:_MOST_NOTES]:
            _log.info("%s: %s.", self.path, note)
        if len(notes) > _MOST_NOTES:
            _log.info("%s: and %d more such notes.", self.path, len(notes) - _MOST_NOTES)


def read_table(
    path: Path, form: Format = _DETECT_ALL, *, expected: Sequence[str] = (), text: Sequence[str] = ()
) -> pd.DataFrame:
    """Read a file as a tidy table, in which NaN is missing, and log whatever had to be assumed.

    `expected` holds names that the caller will ask for. They help to find the header, the separator and the sheet, but
    need not exist. Columns named in `text` are tidied as text, whatever they hold.
    """
    folded = {name.casefold() for name in text}
    file = open_table(path, form, expected=expected, is_text=lambda name: name.casefold() in folded)
    file.log_notes()
    return file.tidy


def open_table(
    path: Path, form: Format, *, expected: Sequence[str] = (), is_text: Callable[[str], bool] = lambda name: False
) -> TableFile:
    """Read a file as `read_table` does, but keep its notes and its own text, and log nothing."""
    with _naming(path):
        return _read(path, form, expected, is_text)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong into an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}", *error.place) from error
    except MemoryError as error:
        raise InputError(f"Cannot read {path}: it does not fit in memory.") from error
    except Exception as error:  # a parser of foreign bytes may raise anything
        cause = getattr(error, "strerror", None) or f"it seems to be damaged ({str(error) or type(error).__name__})"
        raise InputError(f"Cannot read {path}: {cause}.") from error


def _read(path: Path, form: Format, expected: Sequence[str], is_text: Callable[[str], bool]) -> TableFile:
    kind, content = unpack(path)
    separator = None
    notes: list[str] = []
    if kind == "parquet":
        raw = raw_table_of_parquet(content)
    elif kind == "text":
        content = as_utf8(content, form.encoding, notes)
        rows, separator = split_text(content, form, expected)
        raw = raw_table_of_rows(rows, form.header, expected, notes, is_sheet=False)
    else:
        with _without_openpyxl_warnings():
            rows = sheet_rows(content, kind, form.sheet, expected, notes)
            raw = raw_table_of_rows(rows, form.header, expected, notes, is_sheet=True)
    positions, typer = name_columns(raw, notes), ColumnTyper(raw, form, separator)

    def read_written() -> pd.DataFrame:
        with _naming(path), _without_openpyxl_warnings():
            again: Iterable[Row] = ()
            if separator is not None:
                again = unstripped_rows(content, separator)
            elif kind != "parquet" and kind != "text":
                again = sheet_rows(content, kind, form.sheet, expected, [])
            return written_columns(raw, positions, again)

    tidy = pd.DataFrame(typer.columns(positions, filter(is_text, positions)))
    parquet = content if kind == "parquet" else None
    return TableFile(path, tidy, raw.lines, notes, dict(typer.notes), kind in ("xlsx", "xls"), read_written, parquet)


@contextmanager
def _without_openpyxl_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read
        yield
