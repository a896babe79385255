"""Find where the table begins among a file's first rows, and whether it begins with names."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files.format import option
from dlqa_core.data.table_files.spelling import (
    MISSING,
    MISSING_AMONG_NUMBERS,
    Row,
    count_expected,
    fold,
    is_comment,
    is_figures,
)

_ROWS_COMPARED = 100
_MOST_ROWS_OF_NAMES = 10
# Fewer say nothing about what is usual in a column.
_FEWEST_VALUES = 4
_NO_VALUE = MISSING | MISSING_AMONG_NUMBERS


def find_start(rows: list[Row], expected: Sequence[str]) -> tuple[int, bool]:
    """Return the index of the table's first row among rows that are not blank, and whether it holds the names."""
    lower_half = [fields for _, fields in rows[len(rows) // 2 :] if not is_comment(fields)] or [rows[-1][1]]
    width = _full_width(rows, lower_half)
    columns = zip(*(fields for fields in lower_half if len(fields) == width), strict=True)
    n_used = sum(any(map(str.strip, column)) for column in columns)
    # Titles fill few fields.
    candidates = [
        index
        for index, (_, fields) in enumerate(rows)
        if not is_comment(fields) and (2 * _n_filled(fields) > n_used or _is_corner(fields, width))
    ][:_MOST_ROWS_OF_NAMES] or [next((index for index, (_, fields) in enumerate(rows) if _n_filled(fields) > 1), 0)]

    counts = [count_expected(rows[index][1], expected) for index in candidates]
    named = candidates[counts.index(max(counts))]
    if any(counts) and (named == candidates[0] or max(counts) > 1 or _holds_words_above_figures(rows, named)):
        return named, True

    # A title that fills many gives itself away by the header below it.
    start = candidates[0]
    for above, index in itertools.pairwise(candidates):
        if _is_short_row(rows[index], rows[above], width) or not _is_caption(rows[above], rows[index], width):
            break
        fields = rows[index][1]
        is_all_text = not any(map(is_figures, fields + rows[-1][1]))
        if _holds_words_above_figures(rows, index) or (is_all_text and len(rows[above][1]) < len(fields) - 1):
            start = index
    return (start, True) if _holds_names(rows, start) else _above_values(rows, start, width)


def _full_width(rows: list[Row], lower_half: list[list[str]]) -> int:
    """Return the number of fields in a full row. It need not be the commonest, as rows may omit their last cells."""
    later, anywhere = Counter(map(len, lower_half)), Counter(len(fields) for _, fields in rows)
    commonest = later.most_common(1)[0][0]
    return max([commonest, *(len(fields) for fields in lower_half if anywhere[len(fields)] > 1 and fields[-1].strip())])


def _above_values(rows: list[Row], start: int, width: int) -> tuple[int, bool]:
    """Look above the row of values at `start` for the table's real first row, and answer as `find_start` does.

    What looked like a title there may be a row with many gaps, or a header in a comment.
    """
    while start:
        fields = rows[start - 1][1]
        fits = len(uncommented(fields, width)) == width
        if fits and _n_filled(fields) > 1 and _holds_words_above_figures(rows, start - 1):
            return start - 1, True
        if not fits or is_comment(fields) or not any(map(is_figures, fields)):
            break
        start -= 1
    return start, False


def uncommented(fields: list[str], width: int) -> list[str]:
    """Return a header without the `#` that NumPy and gnuplot put before it."""
    if fields[0].strip() == "#":
        return fields[1:] if len(fields) > width else fields
    return [re.sub(r"^\s*# +(?!of )", "", fields[0]), *fields[1:]]


def _n_filled(fields: list[str]) -> int:
    return sum(bool(field.strip()) for field in fields)


def _is_corner(fields: list[str], width: int) -> bool:
    """Return whether a row is the header of one column beside unnamed row labels."""
    return len(fields) == width == 2 and not fields[0].strip()


def _is_short_row(row: Row, above: Row, width: int) -> bool:
    """Return whether a row lacks some of the fields of a full row just above it, so that it cannot be the header."""
    return len(row[1]) < width <= len(above[1]) and row[0] == above[0] + 1


def _is_caption(row: Row, following: Row, width: int) -> bool:
    """Return whether a row could be a title above `following`, rather than a part of the table."""
    line, fields = row
    words = [field.strip() for field in fields if field.strip()]
    return (
        len(fields) != width
        or following[0] > line + 1
        or len(words) < _n_filled(following[1])
        or words[0].endswith(":")
        or (len(words) <= 2 and any(" " in word or is_figures(word) for word in words))
    )


def _against_columns(rows: list[Row], index: int) -> list[tuple[str, list[str]]]:
    """Pair each field of a row with the values below it. Comments and gaps are left out."""
    fields = rows[index][1]
    below = [other for _, other in rows[index + 1 : index + 1 + _ROWS_COMPARED] if not is_comment(other)]
    if below and any(map(is_figures, below[0])) and not any(map(is_figures, fields)):
        below = [other for other in below if other != fields]  # joined files repeat their header
    is_one_short = below and all(len(other) == len(fields) + 1 for other in below) and below[-1][-1].strip()
    if is_one_short and not (index and _is_short_row(rows[index], rows[index - 1], len(fields) + 1)):
        fields = ["", *fields]
    elif below:
        fields = uncommented(fields, max(map(len, below)))
    columns = itertools.chain(itertools.zip_longest(*below, fillvalue=""), itertools.repeat(()))
    return [
        (fold(field), [value for value in map(fold, column) if value not in _NO_VALUE])
        for field, column in zip(fields, columns, strict=False)
    ]


def _mostly_figures(values: list[str]) -> bool:
    return 2 * sum(map(is_figures, values)) > len(values)


def _holds_words_above_figures(rows: list[Row], index: int) -> bool:
    """Return whether a row has words at the top of most of the columns of figures below it."""
    tops = [(top, values) for top, values in _against_columns(rows, index) if _mostly_figures(values)]
    words = [top not in _NO_VALUE and not is_figures(top) and top not in values for top, values in tops]
    names = {top for top, _ in tops if top}
    # The same word throughout, such as "failed", is a value.
    return 2 * sum(words) > sum(top != "" for top, _ in tops) and (len(names) > 1 or sum(words) == 1)


def _holds_names(rows: list[Row], index: int) -> bool:
    """Return whether a row is a header, judging by how it differs from the values below it."""
    columns = _against_columns(rows, index)
    numeric = [(top, values) for top, values in columns if _mostly_figures(values)]
    textual = [(top, values) for top, values in columns if values and not _mostly_figures(values)]
    n_recurring = sum(top in values for top, values in textual)
    recurs = n_recurring > 0 and 2 * n_recurring >= len(textual)
    n_words = sum(top not in _NO_VALUE and not is_figures(top) and top not in values for top, values in numeric)
    if n_words:
        # One word above numbers, in a row that is otherwise like the rest, is a stray word.
        return not recurs or 2 * n_words > len(numeric)
    if not numeric:
        return not recurs and not all(is_figures(top) for top, _ in columns if top)
    if recurs:
        return False
    # The top of a column of labels is a name if it alone is empty, or it alone does not repeat.
    is_labelled = (columns[0][0] == "" and len(columns[0][1]) > 0) or any(
        len(values) >= _FEWEST_VALUES and min(Counter(values).values()) > 1 for _, values in textual
    )
    return _numbers_are_names(rows[index][0], [pair for pair in numeric if pair[0]], is_labelled)


def _numbers_are_names(line: int, columns: list[tuple[str, list[str]]], is_labelled: bool) -> bool:
    """Return whether the numbers at the top of the columns are names, or raise `InputError` if that is unclear.

    Wide results may be headed by years, seeds or learning rates: distinct, mostly in order, and unlike the rest.
    """
    tops = [number for top, _ in columns if (number := _number(top)) is not None]
    if len(tops) < max(2, len(columns)) or len(set(tops)) < len(tops):
        return False
    is_ordered = tops in (sorted(tops), sorted(tops, reverse=True))
    are_unlike = all(_is_unlike(top, values) for top, (_, values) in zip(tops, columns, strict=True))
    counts_columns = len(tops) > 3 and tops in (list(range(len(tops))), list(range(1, len(tops) + 1)))
    if is_ordered and (are_unlike or is_labelled):
        return True
    if are_unlike or counts_columns:
        raise InputError(
            f"line {line} holds numbers that could be names or values. "
            f"Give {option('header')}: {line} if they are names, 0 if not."
        )
    return False


def _number(field: str) -> float | None:
    try:
        return float(field.replace(",", "."))
    except ValueError:
        return None


def _is_unlike(top: float, values: list[str]) -> bool:
    """Return whether `top` is a whole number above mostly fractions, or lies far outside the range of `values`."""
    numbers = [number for number in map(_number, values) if number is not None]
    if len(numbers) > 1 and top.is_integer() and 4 * sum(number.is_integer() for number in numbers) <= len(numbers):
        return True
    if len(numbers) < _FEWEST_VALUES:
        return False
    margin = 3 * (max(numbers) - min(numbers))
    return not min(numbers) - margin <= top <= max(numbers) + margin
