"""Find the separator of a text, and split the text into rows of fields."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files import limits
from dlqa_core.data.table_files.format import NAMED_SEPARATORS, Format, option
from dlqa_core.data.table_files.spelling import Row, count_expected, is_blank, is_comment, is_figures

# In order of preference: the later one is, the likelier it is to stand inside a value.
_PUNCTUATION = ("\t", ";", "|", ",")
# Aligned columns, whose values may hold single spaces.
_GAPS = "  "
_ONE_COLUMN = "\0"
_SAMPLE_ROWS = 200
_MOST_SAMPLE_BYTES = 1 << 22
_EXCEL_HINT = re.compile(rb'"?sep=([^\w\n"])"?[,;\t ]*\n', re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"\W{0,2}\d+([. ]\d{3})*(,\d+|(,\d{3})+(\.\d+)?)([eE][-+]?\d+)?\W{0,2}")


def split_text(text: bytes, form: Format, expected: Sequence[str]) -> tuple[Iterator[Row], str]:
    """Return the rows of UTF-8 text from the stated header on, and their separator."""
    limits.check_shape(n_rows=text.count(b"\n") - 1)
    hint = _EXCEL_HINT.match(text)
    first_line = form.header or (2 if hint else 1)
    if form.separator:
        separator = NAMED_SEPARATORS.get(form.separator, form.separator)
    elif hint:
        separator = hint[1].decode()
    else:
        separator = _find_separator(text[:_MOST_SAMPLE_BYTES], first_line, expected)
    rows = _split(text, separator, first_line)
    if separator in (" ", _GAPS):
        sample = _try(text[:_MOST_SAMPLE_BYTES], separator, first_line)
        rows = _refusing_short_rows(rows, max(map(len, sample.lower_half), default=0))
    return rows, separator


def _refusing_short_rows(rows: Iterator[Row], width: int) -> Iterator[Row]:
    """Yield rows that spaces separate. Below a full row, refuse a short one, since any of its cells may be empty."""
    full_line = None
    for line, fields in rows:
        if not is_blank(fields) and not is_comment(fields):
            if len(fields) == width:
                full_line = line
            elif full_line and len(fields) < width:
                raise InputError(
                    f"line {line} has {len(fields)} value(s), but line {full_line} has {width}, and spaces do not "
                    f"show which cell is empty. Write NA there, or give {option('header')} or {option('separator')}."
                )
        yield line, fields


def _split(text: bytes, separator: str, first_line: int) -> Iterator[Row]:
    """Yield each row from `first_line` on, with the number of the line on which it begins."""
    record: list[str] = []

    def lines() -> Iterator[str]:
        for number, raw in enumerate(io.BytesIO(text), 1):
            if number >= first_line:
                line = raw.decode(errors="ignore")  # a sample may end within a character
                if separator == _GAPS:
                    line = re.sub(r"\s{2,}", "\t", line.strip()) + "\n"
                elif separator == " ":
                    line = line.replace("\t", " ").strip() + "\n"
                record.append(line)
                yield line

    delimiter = "\t" if separator == _GAPS else separator
    number = first_line
    try:
        for fields in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
            if len(record) > 1:
                # A stray quote swallows the rows below it. Only strict parsing notices, but it allows no padding.
                unpadded = [re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line) for line in record]
                list(csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True))
            yield number, fields
            number += len(record)
            record.clear()
    except csv.Error as error:
        raise InputError(
            f"line {number} opens a quote that is not closed, or has a value longer than the limit of "
            f"{csv.field_size_limit():,} characters."
        ) from error


@dataclass(frozen=True)
class _SeparatorCandidate:
    """A candidate is a possible separator, with the first rows of the file as it splits them."""

    separator: str
    rows: list[list[str]]

    @property
    def lower_half(self) -> list[list[str]]:
        """Return the later rows, which are unlikely to be titles."""
        return self.rows[len(self.rows) // 2 :]

    @property
    def splits(self) -> bool:
        """Return whether at least half of the later rows have several fields, or the first row and another do."""
        if self.separator in _PUNCTUATION and self.n_fitting > 1 and len(self.rows[0]) > 1:
            return True
        return 2 * sum(len(fields) > 1 for fields in self.lower_half) >= len(self.lower_half) > 0

    @property
    def n_alike(self) -> int:
        """Count the rows that have the commonest number of fields, among those with several."""
        return max(Counter(len(fields) for fields in self.rows if len(fields) > 1).values(), default=0)

    @property
    def n_fitting(self) -> int:
        """Count the rows that fit one table, in which punctuated rows may omit their last cells."""
        widths = [len(fields) for fields in self.rows if len(fields) > 1]
        if self.separator in _PUNCTUATION and widths and max(widths) == widths[0]:
            return len(widths)
        return self.n_alike

    @property
    def leaves_commas_in_numbers(self) -> bool:
        """Return whether commas remain in the later rows' fields, and all of them inside numbers."""
        with_commas = [field.strip() for fields in self.lower_half for field in fields if "," in field]
        return bool(with_commas) and all(_COMMA_NUMBER.fullmatch(field) for field in with_commas)


def _try(sample: bytes, separator: str, first_line: int) -> _SeparatorCandidate:
    """Split the first rows of the sample by `separator`, leaving out blank rows and comments."""
    rows: list[list[str]] = []
    try:
        for _, fields in _split(sample, separator, first_line):
            if not is_blank(fields) and not is_comment(fields):
                rows.append(fields)
            if len(rows) == _SAMPLE_ROWS:
                break
    except InputError:
        pass  # the rows so far are evidence enough, and the fault is reported if this candidate wins
    return _SeparatorCandidate(separator, rows)


def _find_separator(sample: bytes, first_line: int, expected: Sequence[str]) -> str:
    """Choose the separator that reveals the most expected names, and then the most rows that fit one table."""

    def merit(candidate: _SeparatorCandidate) -> tuple[int, int]:
        n_named = max((count_expected(fields, expected) for fields in candidate.rows[:30]), default=0)
        return n_named, candidate.n_fitting

    def splitting(separators: Sequence[str]) -> list[_SeparatorCandidate]:
        candidates = (_try(sample, separator, first_line) for separator in separators if separator.encode() in sample)
        return [candidate for candidate in candidates if candidate.splits]

    punctuated, spaced = splitting(_PUNCTUATION), splitting((" ", _GAPS))
    best = max(punctuated, key=merit, default=None)
    if best is None:
        # Sentences split at spaces too, but unevenly and without numbers.
        spaced = [
            candidate
            for candidate in spaced
            if candidate.n_alike == len(candidate.rows)
            or merit(candidate)[0]
            or any(map(is_figures, candidate.rows[-1]))
        ]
        return max(spaced, key=merit).separator if spaced else _one_column(sample, first_line)
    if best.separator != ",":
        return best.separator
    rivals = [candidate for candidate in punctuated + spaced if candidate.leaves_commas_in_numbers]
    if rivals:
        rival = max(rivals, key=merit)
        # Decimal commas split a row even where it omits all but its first cell.
        alone_splits_header = rival.separator in _PUNCTUATION and len(rival.rows[0]) > len(best.rows[0]) == 1
        if merit(rival) >= merit(best) or (alone_splits_header and not merit(best)[0]):
            return rival.separator
    name, *values = _try(sample, _ONE_COLUMN, first_line).rows or [[""]]
    if "," not in name[0] and all(re.fullmatch(r"\W?\d+(,\d+)?", fields[0].strip()) for fields in values):
        return _ONE_COLUMN
    return ","


def _one_column(sample: bytes, first_line: int) -> str:
    """Take a file that no common separator splits for one column, unless some other character splits every line."""
    for candidate in (_try(sample, separator, first_line) for separator in ":~^!$\x1f"):
        if candidate.n_alike == len(candidate.rows) > 1:
            raise InputError(
                f"its values seem to be separated by {candidate.separator!r}. If so, give {option('separator')}."
            )
    return _ONE_COLUMN
