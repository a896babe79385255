"""Convert text in any encoding to UTF-8 with plain line ends."""

import codecs
import re

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files.format import option

# UTF-32 comes first, since its mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SAMPLE_BYTES = 4096
_MOST_CONTROL_CHARACTERS = 2


def as_utf8(content: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """Return text as UTF-8, detecting its encoding if none is given. Binary content raises `InputError`."""
    encoding = encoding or _wide_encoding(content)
    if encoding:
        content = _recode(content, encoding)
    # Joined files have a byte-order mark at each joint, and DOS ends a file with Ctrl-Z.
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(codecs.BOM_UTF8, b"").rstrip(b"\x1a\0")
    if len(re.findall(rb"[\x01-\x08]|\0(?=[^\0,;|\s])", content[:_SAMPLE_BYTES])) > _MOST_CONTROL_CHARACTERS:
        raise InputError(f"it is not CSV, Parquet or a workbook. If it is text, give {option('encoding')}.")
    content = content.replace(b"\0", b"")  # the padding of fixed-width exports
    if _is_utf8(content):
        return content
    notes.append(f"not UTF-8, so read as Windows-1252; {option('encoding')} names another")
    # Line by line, because rows are often added to a file by another program than the one that began it.
    return b"\n".join(line if _is_utf8(line) else _from_windows(line) for line in content.split(b"\n"))


def _wide_encoding(content: bytes) -> str | None:
    """Detect UTF-16 or UTF-32 by its byte-order mark, or UTF-16 by where its zero bytes fall."""
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    sample = content[:_SAMPLE_BYTES]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 8 + 10 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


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


def _from_windows(line: bytes) -> bytes:
    try:
        return line.decode("cp1252").encode()
    except UnicodeDecodeError as error:
        shown = line.decode("cp1252", errors="replace")[:60]
        raise InputError(f"the line {shown!r} is neither UTF-8 nor Windows-1252. Give {option('encoding')}.") from error
