"""Read every distinct value as a number, under both decimal conventions at once."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dlqa_core.data.table_files.spelling import EXACT_POINT

_PLAIN = r"^-?(\d+|(0|\d{4,})\.\d+|\d+\.(\d{1,2}|\d{4,}))$"
_MINUSES = "[\N{MINUS SIGN}\N{EN DASH}]"
_GROUPING = "[ '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]"
_FULL_WIDTH = r"[\x{ff01}-\x{ff5e}]"
_UNIT = "[%$€£¥]"
LARGEST_EXACT_FLOAT = 2**53


@dataclass(frozen=True)
class Numerals:
    """Numerals hold each spelling's value as a number, read once with a decimal point and once with a comma.

    A reading is NaN where the spelling is no number under that convention.
    """

    with_point: NDArray[np.float64]
    with_comma: NDArray[np.float64]
    # The code point of a percent or currency sign beside the number, or 0.
    units: NDArray[np.int32]


def read_numerals(spellings: pa.Array) -> Numerals:
    with_point, with_comma = np.full((2, len(spellings)), np.nan)
    units = np.zeros(len(spellings), dtype=np.int32)
    # Nearly all numbers are plain, and take one pass instead of ten.
    is_plain = matches(spellings, _PLAIN)
    plain = spellings.filter(is_plain)
    with_point[is_plain] = plain.cast(pa.float64()).to_numpy()
    with_comma[is_plain] = np.where(matches(plain, r"\."), np.nan, with_point[is_plain])

    rest = np.flatnonzero(~is_plain)
    rest = rest[matches(spellings.take(rest), r"(?i)^[^a-z]*(\p{Nd}[^a-z]*(e[^a-z]+)?|inf(inity)?)$")]
    texts = spellings.take(rest)
    if matches(texts, _FULL_WIDTH).any():
        texts = normalised(texts, "NFKC")
    texts = pc.replace_substring_regex(texts, _MINUSES, "-")
    # Accountants' negatives. With one digit, (1) and 2- are more often a code and a grade.
    texts = pc.replace_substring_regex(texts, r"^\((.{2,})\)$|^(.{2,})-$", r"-\1\2")
    has_unit = matches(texts, f"^[-+]?{_UNIT}|{_UNIT}$")
    signs = pc.replace_substring_regex(texts.filter(has_unit), f"(?s)^.*?({_UNIT}).*$", r"\1").dictionary_encode()
    units[rest[has_unit]] = np.array([ord(sign) for sign in signs.dictionary.to_pylist()])[signs.indices.to_numpy()]
    texts = pc.replace_substring_regex(texts, f"^([-+]?){_UNIT}{_GROUPING}?|{_GROUPING}?{_UNIT}$", r"\1")
    with_point[rest] = _read(texts, decimal=".", thousands=",")
    with_comma[rest] = _read(texts, decimal=",", thousands=".")
    return Numerals(with_point, with_comma, units)


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def normalised(texts: pa.Array, form: str) -> pa.Array:
    """Return the texts in a Unicode normal form, such as NFC."""
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    return pa.array(texts.to_pandas().str.normalize(form), texts.type)


def _read(texts: pa.Array, *, decimal: str, thousands: str) -> NDArray[np.float64]:
    """Read the texts as numbers under one convention. Those that are not numbers give NaN."""
    gap, point = f"([{thousands}]|{_GROUPING})", f"[{decimal}{EXACT_POINT}]"
    # India groups by two above the thousands.
    indian = r"|[1-9]\d?(,\d\d)+,\d{3}" if thousands == "," else ""
    whole = rf"(\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+{indian})"
    is_number = matches(texts, rf"(?i)^[-+]?(({whole}({point}\d*)?|{point}\d+)(e[-+]?\d{{1,3}})?|inf(inity)?)$")
    bare = pc.replace_substring_regex(texts.filter(is_number), rf"^\+|{gap}", "")
    values = np.full(len(texts), np.nan)
    values[is_number] = pc.replace_substring_regex(bare, point, ".").cast(pa.float64()).to_numpy()
    return values
