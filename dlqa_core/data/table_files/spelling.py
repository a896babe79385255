"""How numbers, missing values, comments and names are written in a cell."""

import re
import unicodedata
from collections.abc import Iterable

# A line of text or a row of a sheet: its number, counted from 1, and its cells.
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
    return repr(value).removesuffix(".0").replace(".", EXACT_POINT)


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.replace("\N{ZERO WIDTH SPACE}", "").split())).replace(
        EXACT_POINT, "."
    )


def fold(name: str) -> str:
    return tidy(name).casefold()


def is_figures(cell: str) -> bool:
    """Whether a cell is a number, a date or the like, in any convention: something that is rarely a name."""
    return bool(_FIGURES.fullmatch(cell.strip()))


def is_comment(cells: list[str]) -> bool:
    return bool(cells and _COMMENT.match(cells[0]))


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def count_expected(cells: Iterable[str], expected: Iterable[str]) -> int:
    # Numbers say nothing: they are also how the columns of a file without a header are asked for.
    names = {fold(name) for name in expected if not is_figures(name)}
    return len(names.intersection(map(fold, cells))) if names else 0
