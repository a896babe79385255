"""Read one sheet of an Excel workbook, as the text that a CSV export would hold."""

import datetime
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from dlqa_core.base.errors import InputError, unknown
from dlqa_core.data.table_files import limits
from dlqa_core.data.table_files.format import option
from dlqa_core.data.table_files.spelling import Row, count_expected, fold, stored_number

# Each sheet by its name: whether it is visible, and a way to go through its values.
Sheets = dict[str, tuple[bool, Callable[[], Iterable[Sequence[object]]]]]

_ROWS_PREVIEWED = 50
_ROWS_IN_A_SHEET = 1 << 20


def sheet_rows(
    content: bytes, kind: str, sheet: str | None, expected: Sequence[str], notes: list[str]
) -> Iterator[Row]:
    """Return the rows of `sheet` or, if none is named, of the sheet that looks most like the table."""
    sheets = _xlsx_sheets(content) if kind == "xlsx" else _xls_sheets(content)
    if sheet is not None:
        return _rows(sheets[_named(sheet, list(sheets))][1]())

    def merit(name: str) -> tuple[bool, bool, int, int]:
        is_visible, values = sheets[name]
        rows = [fields for _, fields in itertools.islice(_rows(values()), _ROWS_PREVIEWED)]
        # A cover or a page of notes has few rows with several fields, and rarely numbers in them.
        n_wide = sum(sum(map(bool, fields)) > 1 for fields in rows)
        n_expected = max((count_expected(fields, expected) for fields in rows), default=0)
        return any(rows), is_visible, n_expected, min(n_wide, 3)

    apfd_measures = {name: merit(name) for name in sheets}
    chosen = max(apfd_measures, key=apfd_measures.__getitem__)
    if others := [name for name, (has_fields, *_) in apfd_measures.items() if has_fields and name != chosen]:
        notes.append(f"read the sheet {chosen!r}, not {', '.join(map(repr, others))}; {option('sheet')} names another")
    return _rows(sheets[chosen][1]())


def _named(sheet: str, names: list[str]) -> str:
    """Return the name of the sheet that the user means, by its name in any letter case or by its number from 1."""
    for name in sorted(names, key=lambda name: name != sheet):
        if fold(name) == fold(sheet):
            return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise unknown("sheet", sheet, names, "sheet")


def _xlsx_sheets(content: bytes) -> Sheets:
    import openpyxl  # slow to import, and rarely needed

    def values(sheet: Any) -> Iterable[Sequence[object]]:
        sheet.reset_dimensions()  # some programs state them wrongly
        return sheet.iter_rows(values_only=True)

    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
    return {sheet.title: (sheet.sheet_state == "visible", partial(values, sheet)) for sheet in book.worksheets}


def _xls_sheets(content: bytes) -> Sheets:
    import xlrd

    if "EncryptedPackage".encode("utf-16-le") in content:
        raise InputError("the workbook has a password. Save it without one.")
    book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO(), ragged_rows=True)

    def value(field: Any) -> object:
        if field.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(field.value, book.datemode)
            return moment.time() if field.value < 1 else moment
        if field.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[field.value]
        return bool(field.value) if field.ctype == xlrd.XL_CELL_BOOLEAN else field.value

    def values(sheet: Any) -> Iterable[Sequence[object]]:
        return ([value(field) for field in row] for row in sheet.get_rows())

    return {sheet.name: (sheet.visibility == 0, partial(values, sheet)) for sheet in book.sheets()}


def _rows(values: Iterable[Sequence[object]]) -> Iterator[Row]:
    """Yield each row's number and its values as text, without the empty fields at its end."""
    n_fields = 0
    for number, row in enumerate(values, 1):
        # The gaps up to a far field take no room in the file, but time to go through.
        n_fields += len(row)
        if number > _ROWS_IN_A_SHEET or n_fields > limits.MOST_FIELDS_IN_A_SHEET:
            raise InputError(
                f"the sheet spans more than the limit of {_ROWS_IN_A_SHEET:,} rows or "
                f"{limits.MOST_FIELDS_IN_A_SHEET:,} cells. Save it as CSV."
            )
        fields = ["" if value is None else _text(value) for value in row]
        while fields and not fields[-1]:
            fields.pop()
        yield number, fields


def _text(value: object) -> str:
    if isinstance(value, float):
        return stored_number(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
