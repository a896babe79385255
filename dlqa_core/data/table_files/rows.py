"""Decide which rows of a file belong to its table, and whether they fit its header."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files import limits
from dlqa_core.data.table_files.format import option
from dlqa_core.data.table_files.header import find_start, uncommented
from dlqa_core.data.table_files.naming import SPARSEST_NUMBERING
from dlqa_core.data.table_files.raw_table import RawTable, encode
from dlqa_core.data.table_files.spelling import Row, fold, is_blank, is_comment, is_figures, tidy

_HEAD_ROWS = 400
_UNIT = re.compile(r"-|%|\[[^\d,]*\]|\([^\d,]*\)")
_TOTALS = ("total", "totals", "grand total")
_CHUNK_FIELDS = 1 << 18


def raw_table_of_rows(
    rows: Iterator[Row], header: int | None, expected: Sequence[str], notes: list[str], *, is_sheet: bool
) -> RawTable:
    """Collect rows into a raw table, skipping titles, units, comments, repeated headers and a row of totals."""
    line_word = "row" if is_sheet else "line"
    head = _take_head(row for row in rows if row[0] >= (header or 0) and not is_blank(row[1]))
    if header and (not head or head[0][0] != header):
        raise InputError(f"{line_word} {header} holds no names. Give the right {option('header')}.")
    if not head:
        raise InputError("it is empty.")
    if is_sheet:
        widest = max(len(fields) for _, fields in head)
        head = [(line, fields + [""] * (widest - len(fields))) for line, fields in head]
    start, has_names = _start(head, header, expected)
    if start:
        notes.append(f"skipped what stands above {line_word} {head[start][0]}")
    if not has_names and header is None:
        notes.append("found no header, so the columns are named 1, 2 and so on")

    first_line, first = head[start]
    body = head[start + 1 :] if has_names else head[start:]
    if has_names and len(body) > 1 and all(_UNIT.fullmatch(field.strip()) for field in body[0][1] if field.strip()):
        notes.append(f"skipped {line_word} {body.pop(0)[0]}, which holds only units")
    names = _names(first, body) if has_names else None
    width = len(first if names is None else names)
    # Separators at the end of the first row need not be repeated.
    fewest = 0 if is_sheet else _n_up_to_last_filled(first if names is None else names)
    if names is None and not is_sheet:
        fewest = min(width, max(_n_up_to_last_filled(fields) for _, fields in body))

    chunks, lines, short_lines = [], [], []
    pending: list[str] = []
    # Joined files repeat their header. Names that are numbers could as well be a row.
    repeat = first if has_names and width > 1 and not all(map(is_figures, first)) else None
    n_repeats = 0
    for line, fields in itertools.chain(body, rows):
        if len(fields) != width or not fields[0].strip() or fields[0][0] in "#`":
            if is_blank(fields) or _is_remark(fields, width):
                continue
            if not is_blank(fields[width:]):
                raise InputError(_too_long(line_word, line, fields, first_line, len(first)))
            if len(fields) < fewest:
                short_lines.append(line)
            fields = fields[:width] + [""] * (width - len(fields))
        if fields == repeat:
            n_repeats += 1
            continue
        lines.append(line)
        pending += fields
        if len(pending) >= _CHUNK_FIELDS:
            limits.check_shape(len(lines), width)
            chunks.append(pa.array(pending, pa.large_string()).dictionary_encode())
            pending = []
    if not lines:
        raise InputError(f"it has no rows below {line_word} {first_line}, which was taken for the header.")
    limits.check_shape(len(lines), width)
    if short_lines:
        notes.append(
            f"{len(short_lines):,} row(s) have fewer values than {line_word} {first_line}, such as {line_word} "
            f"{short_lines[0]}, so their last cells count as missing"
        )
    if n_repeats:
        notes.append(f"skipped {n_repeats} repeat(s) of the header")
    spellings, codes = encode([*chunks, pa.array(pending, pa.large_string()).dictionary_encode()])
    return _without_total(RawTable(names, spellings, codes.reshape(-1, width), np.array(lines), line_word), notes)


def _without_total(raw: RawTable, notes: list[str]) -> RawTable:
    """Drop a spreadsheet's last row if it sums the others.

    Such a row holds one word, which no other row has, and numbers.
    """
    last = {position: fold(field) for position, field in enumerate(raw.spellings.take(raw.codes[-1]).to_pylist())}
    words = [position for position, field in last.items() if field and not is_figures(field)]
    if len(words) != 1 or len(raw.lines) < 3 or last[words[0]].rstrip(":") not in _TOTALS:
        return raw
    if (raw.codes[:-1, words[0]] == raw.codes[-1, words[0]]).any():
        return raw
    notes.append(f"skipped {raw.line_word} {raw.lines[-1]}, which holds totals")
    return replace(raw, codes=raw.codes[:-1], lines=raw.lines[:-1])


def _take_head(rows: Iterable[Row]) -> list[Row]:
    """Take enough rows to find the header by, however many comments stand above it."""
    head, n_counted = [], 0
    for row in rows:
        limits.check_shape(n_columns=len(row[1]))
        head.append(row)
        n_counted += not is_comment(row[1])
        if n_counted == _HEAD_ROWS:
            break
    return head


def _start(head: list[Row], header: int | None, expected: Sequence[str]) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether it holds the names, obeying `header` if it is given."""
    if header is None:
        return find_start(head, expected)
    if header:
        return 0, True
    width = len(head[-1][1])
    return next(
        (i for i, (_, fields) in enumerate(head) if len(fields) >= min(2, width) and not is_comment(fields)), 0
    ), False


def _names(header: list[str], body: list[Row]) -> list[str]:
    rows = [fields for _, fields in body if not is_comment(fields)]
    names = [tidy(field) for field in uncommented(header, max(map(len, rows), default=len(header)))]
    # R's write.table leaves out the name above the row labels.
    is_one_short = all(len(fields) == len(names) + 1 for fields in rows) and any(fields[-1].strip() for fields in rows)
    return ["", *names] if is_one_short and _are_row_labels([fields[0].strip() for fields in rows]) else names


def _are_row_labels(fields: list[str]) -> bool:
    """Return whether the fields all differ, and are either row numbers or all words."""
    if len(fields) < 2 or len(set(fields)) < len(fields):
        return False
    if all(field.isdecimal() for field in fields):
        return len(fields) > _HEAD_ROWS / 2 or max(map(int, fields)) <= SPARSEST_NUMBERING * len(fields)
    return not any(map(is_figures, fields))


def _n_up_to_last_filled(fields: list[str]) -> int:
    return next((len(fields) - i for i, field in enumerate(reversed(fields)) if field.strip()), 0)


def _is_remark(fields: list[str], width: int) -> bool:
    """Return whether a line among the rows is a comment. One that has the shape of a row is a row."""
    return is_comment(fields) and (len(fields) != width or is_blank(fields[1:]))


def _too_long(line_word: str, line: int, fields: list[str], first_line: int, width: int) -> str:
    """Return the message for a row that has too many fields."""
    shown = ", ".join(repr(tidy(field)[:30]) for field in fields[:3]) + (", ..." if len(fields) > 3 else "")
    return (
        f"{line_word} {line} has {len(fields)} value(s) ({shown}), but {line_word} {first_line} has {width}. "
        f"Mend or remove it; if it is right, give {option('header')} or {option('separator')}."
    )
