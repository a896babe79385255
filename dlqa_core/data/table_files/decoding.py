"""Convert a table file's text to UTF-8 with plain line ends."""

import codecs
import re

import charset_normalizer

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files.format import option

# Given every encoding to choose from, the library guesses wrongly.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Almost any bytes decode as these, so they are offered only for a file that begins as they do, with a zero byte.
_WITHOUT_MARK = ["utf_16_le", "utf_16_be"]
_SAMPLE_BYTES = 4096
_MOST_CONTROL_CHARACTERS = 2


def as_utf8(content: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """Return text as UTF-8, detecting its encoding if none is given. Binary content raises `InputError`."""
    is_wide = b"\0" in content[:2]
    # The library takes UTF-8 that is full of symbols for Windows-1252.
    if encoding or is_wide or not _is_utf8(content):
        content = _recode(content, encoding or _detect(content, is_wide, notes))
    # Joined files have a byte-order mark at each joint, and DOS ends a file with Ctrl-Z.
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(codecs.BOM_UTF8, b"").rstrip(b"\x1a\0")
    if len(re.findall(rb"[\x01-\x08]|\0(?=[^\0,;|\s])", content[:_SAMPLE_BYTES])) > _MOST_CONTROL_CHARACTERS:
        raise InputError(f"it is not CSV, Parquet or a workbook. If it is text, give {option('encoding')}.")
    return content.replace(b"\0", b"")  # the padding of fixed-width exports


def _detect(content: bytes, is_wide: bool, notes: list[str]) -> str:
    """Return the encoding of content that is not plain UTF-8, or raise `InputError` if it is none that dlqa detects."""
    candidates = _ENCODINGS + _WITHOUT_MARK if is_wide else _ENCODINGS
    match = charset_normalizer.from_bytes(content, threshold=0.5, cp_isolation=candidates).best()
    if match is None or match.encoding == "cp1252":
        _refuse_mixture(content)
    if match is None:
        raise InputError(
            "it is not CSV in UTF-8, UTF-16, UTF-32 or Windows-1252, nor Parquet or a workbook. If it is text, give "
            f"{option('encoding')}, such as cp1250, cp1251, cp1252, shift_jis or gbk."
        )
    if match.encoding == "cp1252":
        notes.append(f"not UTF-8, so read as Windows-1252; {option('encoding')} names another")
    return match.encoding


def _refuse_mixture(content: bytes) -> None:
    """Raise `InputError` if some lines are UTF-8 beyond ASCII, and others are not UTF-8."""
    if b"\0" in content[:_SAMPLE_BYTES]:  # binary or wide, so its bytes make no lines
        return
    first: dict[bool, int] = {}
    for number, line in enumerate(content.splitlines(), 1):
        if not line.isascii():
            first.setdefault(_is_utf8(line), number)
        if len(first) == 2:
            raise InputError(
                f"it seems to mix two encodings, as line {first[True]} is UTF-8 and line {first[False]} is not. "
                f"Save all of it as UTF-8; if it has only one encoding, give {option('encoding')}."
            )


def _recode(content: bytes, encoding: str) -> bytes:
    try:
        return content.decode(encoding).encode()
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise InputError(f"line {line} is not {encoding} text. Give the right {option('encoding')}.") from error


def _is_utf8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False
