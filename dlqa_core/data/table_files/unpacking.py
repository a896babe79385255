"""Unpack a file to the bytes of one table, and tell what kind of table they are. Endings are never trusted."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files import limits

Kind = Literal["text", "parquet", "xlsx", "xls"]

_MOST_LAYERS = 3
_BLOCK_BYTES = 1 << 22
_TABLE_ENDINGS = {".csv", ".tsv", ".tab", ".data", ".parquet", ".xlsx", ".xls"}
_NOT_READ = {
    rb"\x80[\x02-\x05]": "a pickle, which could run code",
    rb"%PDF-": "a PDF document",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"(?s).{257}ustar[\0 ][0 ]": "a tar archive",
    rb"ARROW1\0": "a Feather file",
    rb"(?s)PK\x03\x04.{26}mimetype": "an OpenDocument file",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:': "JSON",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": "HTML or XML",
}


def unpack(path: Path) -> tuple[Kind, bytes]:
    """Return the kind of table that a file holds, and its bytes without any layers of compression."""
    limits.check_size(path.stat().st_size)
    with path.open("rb") as file:
        content = _drain(file, limits.MOST_BYTES)
    n_packed = len(content)
    for _ in range(_MOST_LAYERS + 1):
        for start, what in _NOT_READ.items():
            if re.match(start, content):
                raise InputError(f"it is {what}. Save the table as CSV, Parquet or xlsx.")
        if content.startswith(b"\x1f\x8b"):
            content = _drain(gzip.GzipFile(fileobj=io.BytesIO(content)), n_packed)
        elif re.match(rb"BZh[1-9](1AY&SY|\x17rE8P)", content):
            content = _drain(bz2.BZ2File(io.BytesIO(content)), n_packed)
        elif content.startswith(b"\xfd7zXZ\0"):
            content = _drain(lzma.LZMAFile(io.BytesIO(content)), n_packed)  # noqa: SIM115
        elif content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            archive = zipfile.ZipFile(io.BytesIO(content))
            if "[Content_Types].xml" in archive.namelist():
                # No member is ever unpacked past the size that it declares.
                limits.check_expansion(n_packed, sum(member.file_size for member in archive.infolist()))
                return "xlsx", content
            content = _drain(archive.open(_only_table(archive)), n_packed)
        elif content.startswith(b"\xd0\xcf\x11\xe0"):
            return "xls", content
        else:
            # A header may well begin with a column named PAR1, but no control character follows it.
            return ("parquet" if re.match(rb"PAR1[\0-\x08\x0e-\x1f]", content) else "text"), content
    raise InputError(f"it is compressed more than {_MOST_LAYERS} times over. Unpack it first.")


def _drain(stream: io.BufferedIOBase | IO[bytes], n_packed: int) -> bytes:
    """Read a stream to its end, but refuse it as soon as it has grown too large for its `n_packed` bytes."""
    content = io.BytesIO()
    while block := stream.read(_BLOCK_BYTES):
        content.write(block)
        limits.check_expansion(n_packed, content.tell())
    return content.getvalue()


def _only_table(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return the one table in an archive, or raise `InputError` if there is not exactly one that can be read."""
    files = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not re.search(r"(^|/)(__MACOSX/|\.[^/]+$)", member.filename)
    ]
    tables = [member for member in files if PurePosixPath(member.filename.lower()).suffix in _TABLE_ENDINGS] or files
    if not tables:
        raise InputError("the archive is empty.")
    if len(tables) > 1:
        names = ", ".join(member.filename for member in tables[:5]) + (", ..." if len(tables) > 5 else "")
        raise InputError(f"the archive holds {len(tables)} files ({names}). Unpack the one that you mean.")
    if tables[0].flag_bits & 1:
        raise InputError("the archive has a password. Unpack it first.")
    return tables[0]
