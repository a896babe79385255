"""Decide which columns of a raw table are numbers, which are text, and what is missing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError
from dlqa_core.data.names import match_name
from dlqa_core.data.table_files.format import Format, option
from dlqa_core.data.table_files.numerals import LARGEST_EXACT_FLOAT, matches, normalised, read_numerals
from dlqa_core.data.table_files.raw_table import RawTable
from dlqa_core.data.table_files.spelling import EXACT_POINT, MISSING, MISSING_AMONG_NUMBERS

_MOST_STRAY_WORDS = 5
_MOST_LEVELS = 20


@dataclass(frozen=True)
class _RawColumn:
    """A raw column is one column of a raw table, reduced to its distinct values."""

    name: str
    # The raw table's codes that occur here, in order of appearance; their counts; and each row's index into them.
    codes: NDArray[np.int32]
    counts: NDArray[np.int64]
    rows: NDArray[np.int64]


class ColumnTyper:
    """A typer types all the columns of a raw table together, since one column's decimal mark settles another's."""

    def __init__(self, raw: RawTable, form: Format, separator: str | None) -> None:
        self._raw, self._decimal, self._separator = raw, form.decimal, separator
        # By column, what was assumed about it.
        self.notes: dict[str, list[str]] = defaultdict(list)
        self._numerals = read_numerals(raw.spellings)
        by_point, by_comma = ~np.isnan(self._numerals.with_point), ~np.isnan(self._numerals.with_comma)
        self._is_number = by_point | by_comma
        self._proves = {".": by_point & ~by_comma, ",": by_comma & ~by_point}
        self._is_ambiguous = by_point & by_comma & (self._numerals.with_point != self._numerals.with_comma)
        lower = pc.ascii_lower(raw.spellings)
        self._as_written = form.text
        plain = pc.replace_substring(raw.spellings, EXACT_POINT, ".") if form.missing else raw.spellings
        self._is_said_missing = _among(plain, ["", *form.missing])
        self._is_missing = _among(lower, MISSING) | self._is_said_missing
        self._may_be_missing = _among(lower, MISSING_AMONG_NUMBERS) & ~self._is_missing

    def columns(self, positions: dict[str, int], text: Iterable[str]) -> dict[str, pd.Series]:
        """Return the columns at `positions` by name, as numbers or text. Those named in `text` stay text."""
        as_text = {name.casefold() for name in text}
        as_written = {match_name("column to keep as text:", name, positions) for name in self._as_written}
        # Factorised twice rather than held, which would take twice the memory of the raw table.
        numeric: set[str] = set()
        marks: set[str] = set()
        for name, position in positions.items():
            column = self._column(name, position)
            if name.casefold() not in as_text and name not in as_written and self._is_numeric(column):
                numeric.add(name)
                marks |= self._marks_proven(column)
        columns = {}
        for name, position in positions.items():
            column = self._column(name, position)
            if name in as_written:
                columns[name] = self._written(column)
            elif name in numeric:
                columns[name] = self._numbers(column, marks)
            else:
                columns[name] = self._text(column)
        return columns

    def _written(self, column: _RawColumn) -> pd.Series:
        """Read a column as it is written. Only an empty field, or a word that the user named, is missing."""
        spellings = pc.replace_substring(self._raw.spellings.take(column.codes), EXACT_POINT, ".")
        rows = pa.array(column.rows, mask=self._is_said_missing[column.codes][column.rows])
        return pd.Series(spellings.take(rows), dtype="str")

    def _column(self, name: str, position: int) -> _RawColumn:
        rows, codes = pd.factorize(self._raw.codes[:, position])
        return _RawColumn(name, codes, np.bincount(rows), rows)

    def _is_numeric(self, column: _RawColumn) -> bool:
        """Return whether a column holds numbers. A few stray words among them raise `InputError`."""
        codes, counts = column.codes, column.counts
        is_number = self._is_number[codes] & ~self._is_missing[codes]
        if not is_number.any():
            return bool(self._is_missing[codes].all())
        units = self._numerals.units[codes]
        is_number &= units == np.bincount(units[is_number], counts[is_number]).argmax()
        is_word = ~(is_number | self._is_missing[codes] | self._may_be_missing[codes])
        if not is_word.any():
            return True
        n_numbers, n_words = counts[is_number].sum(), counts[is_word].sum()
        if n_words > 10 * n_numbers:
            return False
        # Many different words are a coding scheme (250, V57, E909), and a few levels that all recur are
        # categories (2, 3, 4, 5more).
        are_few = n_words < n_numbers and (is_word.sum() <= _MOST_STRAY_WORDS or 100 * n_words < n_numbers)
        are_measurements = is_number.sum() > min(_MOST_LEVELS, n_numbers / 2)
        if are_few and (are_measurements or (n_words <= 2 and 10 * n_words <= n_numbers)):
            raise InputError(
                f"column {column.name!r} holds numbers, but {self._first(column, is_word)}. Write a number there, or "
                f"give {option('missing')} if it stands for none; if that is the header, give {option('header')}. "
                f"If the numbers are categories, give {option('text')}."
            )
        self.notes[column.name].append(f"column {column.name!r} mixes numbers and words, and is read as text")
        return False

    def _numbers(self, column: _RawColumn, marks_in_file: set[str]) -> pd.Series:
        """Read a column as integers or floats, or as text if it has whole numbers that neither holds exactly."""
        codes = column.codes
        preferred, other = self._numerals.with_point[codes], self._numerals.with_comma[codes]
        if self._is_ambiguous[codes].any() and self._decimal_mark(column, marks_in_file) == ",":
            preferred, other = other, preferred
        values = np.where(np.isnan(preferred), other, preferred)
        values[self._is_missing[codes]] = np.nan
        if (doubtful := self._may_be_missing[codes]).any():
            self.notes[column.name].append(
                f"in column {column.name!r}, {self._first(column, doubtful)}, which counts as missing"
            )
        if unit := self._numerals.units[codes[~np.isnan(values)]].max(initial=0):
            self.notes[column.name].append(f"dropped the sign {chr(unit)} from column {column.name!r}")

        is_large = np.abs(values) >= LARGEST_EXACT_FLOAT
        if is_large.any() and matches(self._raw.spellings.take(codes[~np.isnan(values)]), r"^-?\d+$").all():
            try:
                return pd.Series(self._raw.spellings.take(codes).cast(pa.int64()).to_numpy()[column.rows])
            except pa.ArrowInvalid:  # too long, or with gaps: as floats they would lose digits
                return self._text(column)
        if not is_large.any() and (values == np.round(values)).all():
            return pd.Series(values.astype(np.int64)[column.rows])
        return pd.Series(values[column.rows])

    def _marks_proven(self, column: _RawColumn) -> set[str]:
        """Return the decimal marks without which some value of the column would not be a number."""
        return {mark for mark, proves in self._proves.items() if proves[column.codes].any()}

    def _decimal_mark(self, column: _RawColumn, marks_in_file: set[str]) -> str:
        """Return the decimal mark by which to read a column's ambiguous values, such as 1,234 and 1.234."""
        if self._decimal:
            return self._decimal
        marks = self._marks_proven(column) or marks_in_file
        if len(marks) == 1:
            return next(iter(marks))
        is_ambiguous = self._is_ambiguous[column.codes]
        # Semicolons are what the countries that write decimal commas separate by.
        if self._separator != ";":
            if not matches(self._raw.spellings.take(column.codes[is_ambiguous]), ",").any():
                return "."
            in_hundreds = np.abs(self._numerals.with_point[column.codes[~is_ambiguous]]) >= 100
            if self._separator == "," and not marks and in_hundreds.any():
                self.notes[column.name].append(f"the commas in column {column.name!r} are taken to group thousands")
                return "."
        raise InputError(
            f"in column {column.name!r}, {self._first(column, is_ambiguous)}, where the mark could begin decimals or "
            f"group thousands. Give {option('decimal')} as ',' or '.'."
        )

    def _text(self, column: _RawColumn) -> pd.Series:
        """Read a column as text. Spellings that differ only in case, spacing or the like become the commonest."""
        spellings = pc.replace_substring(self._raw.spellings.take(column.codes), EXACT_POINT, ".")
        keys = pc.replace_substring_regex(pc.utf8_lower(normalised(spellings, "NFKC")), r"\s+", " ")
        keys = pc.replace_substring_regex(keys, r"(\pL)\.$", r"\1")  # as in Adult, whose test labels end in a full stop
        groups = keys.dictionary_encode().indices.to_numpy()
        by_count = np.argsort(-column.counts, kind="stable")
        commonest = by_count[np.unique(groups[by_count], return_index=True)[1]][groups]
        is_missing = self._is_missing[column.codes]
        merged = np.flatnonzero((commonest != np.arange(len(groups))) & ~is_missing)
        if len(merged):
            rare, common = (spellings[index].as_py()[:40] for index in (merged[0], commonest[merged[0]]))
            self.notes[column.name].append(
                f"merged {len(merged)} spelling(s) in column {column.name!r}, such as {rare!r} into {common!r}"
            )
        return pd.Series(spellings.take(pa.array(commonest[column.rows], mask=is_missing[column.rows])), dtype="str")

    def _first(self, column: _RawColumn, chosen: NDArray[np.bool_]) -> str:
        """Say, for a message, where the first of the `chosen` values stands and what it is."""
        row = int(chosen[column.rows].argmax())
        value = self._raw.spellings[column.codes[column.rows[row]]].as_py().replace(EXACT_POINT, ".")
        return f"{self._raw.line_word} {self._raw.lines[row]} has {value[:40]!r}"


def _among(spellings: pa.Array, words: Iterable[str]) -> NDArray[np.bool_]:
    return pc.is_in(spellings, pa.array(list(words), spellings.type)).to_numpy(zero_copy_only=False)
