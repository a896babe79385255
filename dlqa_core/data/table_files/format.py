"""The user may state the format of a table file, where detection is not enough."""

from dataclasses import dataclass

from dlqa_core.base.errors import require

NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
class Format:
    """A format says how a table file is written. Whatever is left as `None` is detected."""

    # A character, `tab`, or `space` for runs of spaces. A comma, semicolon, tab, pipe and spaces are detected, and
    # Excel's `sep=` line is obeyed.
    separator: str | None = None
    # A point or a comma.
    decimal: str | None = None
    # Such as `cp1251`. UTF-8, UTF-16, UTF-32 and, with a note, Windows-1252 are detected. A file that fits none, or
    # mixes two, is refused. Other encodings of one byte, such as `cp1250`, can pass for Windows-1252.
    encoding: str | None = None
    # The line, counted from 1, that holds the names; 0 if none does.
    header: int | None = None
    # A name, or a position from 1. By default the visible sheet with most of the columns asked for, or else the first
    # with a table.
    sheet: str | None = None
    # Columns whose values are kept as they are written, such as zip codes.
    text: tuple[str, ...] = ()
    # Further words that stand for a missing value.
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        separator, header = self.separator, self.header
        require(
            separator is None or _can_separate(separator),
            "separator",
            "one punctuation character, 'tab' or 'space'",
            separator,
        )
        require(self.decimal in (None, ".", ","), "decimal", "'.' or ','", self.decimal)
        require(
            self.encoding is None or _is_text_encoding(self.encoding),
            "encoding",
            "the name of a text encoding, such as utf-8, cp1252 or utf-16",
            self.encoding,
        )
        require(
            header is None or (type(header) is int and header >= 0),
            "header",
            "the line that holds the names, counted from 1, or 0 for none",
            header,
        )
        require(self.sheet is None or isinstance(self.sheet, str), "sheet", "the name of a sheet", self.sheet)


def option(name: str) -> str:
    """Return the words by which a message names a field of `Format`."""
    return f"--{name} (or `{name}` in a study file)"


def _can_separate(separator: object) -> bool:
    if not isinstance(separator, str):
        return False
    return separator in NAMED_SEPARATORS or (
        len(separator) == 1 and not separator.isalnum() and separator not in '"\r\n\0'
    )


def _is_text_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True
