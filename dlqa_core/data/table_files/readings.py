"""A column of a file can often be read in several ways, and a model knows only the one that it was trained on."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlqa_core.data.dates import parse_dates
from dlqa_core.data.names import spelling

# `pandas` is as `read_csv` reads it, and `tidy` as dlqa's own coding does. `digits` are plain numbers kept as text.
Kind = Literal["pandas", "tidy", "text", "empty", "dates", "digits"]

PANDAS_MISSING = [
    *("", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"),
    *("<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
]
_PLAIN_NUMBER = r"^\s*(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)?\s*$"
_LEADING_ZERO = r"^[-+]?0\d"


class ColumnReading(NamedTuple):
    """A reading is one way to turn a column's text into values."""

    kind: Kind
    values: pd.Series


def column_readings(
    tidy: pd.Series, written: pd.Series, missing: Sequence[str], *, is_sheet: bool = False
) -> list[ColumnReading]:
    """Return the different readings of a column, with the likeliest first. `missing` are the user's words for none."""
    if pd.api.types.is_numeric_dtype(tidy):
        return _of_numbers(tidy, written, missing)
    is_absent = written.str.strip().isin(["", *missing])
    found: list[ColumnReading] = []
    for reading in _of_text(tidy, written, is_absent):
        if not any(reading.values.equals(each.values) for each in found):
            found.append(reading)
    # A workbook stores dates as dates, and pandas reads them so.
    return sorted(found, key=lambda each: each.kind != "dates") if is_sheet else found


def are_plain_numbers(readings: Sequence[ColumnReading]) -> bool:
    """Return whether the readings are of numbers that lose nothing by being read as such."""
    return readings[-1].kind == "digits"


def is_text_to_pandas(reading: ColumnReading) -> bool:
    """Return whether a reading keeps text, such as `10%`, that pandas would not take for numbers either."""
    return reading.kind == "text" and pd.to_numeric(reading.values.dropna(), errors="coerce").hasnans


def exact_readings(written: pd.Series, missing: Sequence[str]) -> list[ColumnReading]:
    """Return the readings of a column that the user asked to keep as text: with its spaces, and without."""
    text = written.mask(written.str.strip().isin(["", *missing]))
    return [ColumnReading("text", each) for each in (text, text.str.strip())][
        : 1 if text.equals(text.str.strip()) else 2
    ]


def _of_numbers(tidy: pd.Series, written: pd.Series, missing: Sequence[str]) -> list[ColumnReading]:
    if pd.api.types.is_integer_dtype(tidy) and written.str.contains(r"\.0*$").any():
        tidy = tidy.astype(float)
    text = written
    if tidy.hasnans:
        text = written.mask(written.str.strip().isin(["", *missing]) | written.isin(PANDAS_MISSING))
    is_plain = pc.all(pc.match_substring_regex(pc.unique(pa.array(text)), _PLAIN_NUMBER), min_count=0).as_py()
    kind: Kind = "digits" if is_plain and not loses_digits(tidy, written) else "text"
    readings = [ColumnReading("tidy", tidy), ColumnReading(kind, text)]
    if not text.equals(text.str.strip()):
        readings.append(ColumnReading(kind, text.str.strip()))
    return readings


def _of_text(tidy: pd.Series, written: pd.Series, is_absent: pd.Series) -> Iterator[ColumnReading]:
    spellings = written, written.str.strip()
    for each in spellings:
        yield ColumnReading("pandas", with_booleans(each.mask(is_absent | each.isin(PANDAS_MISSING))))
    yield ColumnReading("tidy", with_booleans(tidy))
    for each in spellings:
        yield ColumnReading("tidy", each.mask(tidy.isna()))
    for each in spellings:
        yield ColumnReading("text", each.mask(is_absent))
    # As `keep_default_na=False` reads it.
    if (written == "").any():
        yield ColumnReading("empty", written.mask(is_absent & (written != "")))
    if (dates := parse_dates(tidy)) is not None:
        yield ColumnReading("dates", dates)


def with_booleans(text: pd.Series) -> pd.Series:
    """Return a column of the words true and false as booleans, and any other as it is."""
    if not pd.api.types.is_string_dtype(text):
        return text
    lower = text.str.lower()
    return lower.map({"true": True, "false": False}) if lower.dropna().isin(["true", "false"]).all() else text


def loses_digits(numbers: pd.Series, written: pd.Series) -> bool:
    """Return whether reading a column as numbers drops leading zeros, or merges codes like 1.1 and 1.10."""
    known = pc.utf8_trim_whitespace(pc.filter(pa.array(written), numbers.notna().to_numpy()))
    if pc.any(pc.match_substring_regex(known, _LEADING_ZERO)).as_py():
        return True
    # Unlike pandas, Arrow counts -0.0 and 0.0 as two.
    return pc.count_distinct(known).as_py() > pc.count_distinct(pa.array(numbers)).as_py()


def own_reading(tidy: pd.Series, written: pd.Series) -> pd.Series:
    """Return the reading that dlqa takes where no model decides: the tidy one, unless that loses digits of a code."""
    if not pd.api.types.is_numeric_dtype(tidy):
        return with_booleans(tidy)
    known = written[tidy.notna()].str.strip()
    # 1 beside 1.0 is one number in two spellings, where 1.1 beside 1.10 may be two codes.
    codes = written.str.strip().str.replace(r"\.0+$", "", regex=True)
    return known.reindex(tidy.index) if loses_digits(tidy, codes) and known.str.fullmatch(r"[\d.]+").all() else tidy


def change_in(values: pd.Series, written: pd.Series) -> str | None:
    """Give an example of what a reading makes of a column's text, or None if it keeps every value."""
    stripped = written.str.strip()
    is_lost = values.isna() & (stripped != "")
    if is_lost.any():
        return f"{stripped[is_lost].iloc[0][:40]!r} counts as missing"
    if pd.api.types.is_string_dtype(values):
        is_changed = values.notna() & (values.str.strip() != stripped)
    elif pd.api.types.is_numeric_dtype(values) and loses_digits(values, written):
        is_changed = values.notna() & (values.map(spelling) != stripped)
    else:
        return None
    if not is_changed.any():
        return None
    value = values[is_changed].iloc[:1].tolist()[0]
    return f"{stripped[is_changed].iloc[0][:40]!r} is read as {value!r}"
