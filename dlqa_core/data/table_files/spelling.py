"""Recognise how numbers, missing values, comments and names are written in a field."""

import re
import unicodedata
from collections.abc import Iterable

# A line of text or a row of a sheet: its number, counted from 1, and its fields.
Row = tuple[int, list[str]]

MISSING = frozenset({"", "?", "na", "n/a", "nan", "null", "#n/a", "<na>"})
# Among words, these may be categories.
MISSING_AMONG_NUMBERS = frozenset(
    {"none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "n.a.", "-nan", "\\n"}
    | {"#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
# Stands for the point of a number that was stored as one, which no decimal convention may then reinterpret.
EXACT_POINT = "\N{ARABIC DECIMAL SEPARATOR}"

_FIGURES = re.compile(r"[\W_]*(\d[\W\d_]*([eE][-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_COMMENT = re.compile(r"\s*(#+|%+|//|```\w*|@relation|@attribute|@data)(\s|$)", re.IGNORECASE)


def stored_number(value: float) -> str:
    """Spell a number that a file stored as one, with `EXACT_POINT` for its point."""
    return repr(value).removesuffix(".0").replace(".", EXACT_POINT)


def tidy(name: str) -> str:
    """Return a name with single spaces, plain points and one Unicode form."""
    return unicodedata.normalize("NFC", " ".join(name.replace("\N{ZERO WIDTH SPACE}", "").split())).replace(
        EXACT_POINT, "."
    )


def fold(name: str) -> str:
    """Return the form in which names are compared: tidy, and without letter case."""
    return tidy(name).casefold()


def is_figures(field: str) -> bool:
    """Return whether a field is a number, a date or the like, in any convention: something that is rarely a name."""
    return bool(_FIGURES.fullmatch(field.strip()))


def is_comment(fields: list[str]) -> bool:
    return bool(fields and _COMMENT.match(fields[0]))


def is_blank(fields: list[str]) -> bool:
    return not "".join(fields).strip()


def count_expected(fields: Iterable[str], expected: Iterable[str]) -> int:
    """Count the `expected` names that are among the fields."""
    # Numbers say nothing: they are also how the columns of a file without a header are asked for.
    names = {fold(name) for name in expected if not is_figures(name)}
    return len(names.intersection(map(fold, fields))) if names else 0
