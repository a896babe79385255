"""Find a published file in the data folder, or download it, and check it either way."""

import functools
import gzip
import hashlib
import importlib.util
import io
import logging
import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from dlqa_core.base.errors import InputError
from dlqa_core.base.files import write_atomically
from dlqa_core.data.declaration import Dataset, RawFile

log = logging.getLogger(__name__)

_MOST_BYTES = 1 << 30
_BLOCK_BYTES = 1 << 20
_MOST_NESTED_ARCHIVES = 3
_ARCHIVE_ENDINGS = (".zip", ".tar.gz", ".tgz")
_DAMAGED = (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


def data_root(given: str | Path | None = None) -> Path:
    """Return the data folder: the one given, else `DLQA_DATA`, else `dlqa` in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(given or os.environ.get("DLQA_DATA") or cache / "dlqa").expanduser()


def fetch(dataset: Dataset, root: Path) -> list[bytes]:
    """Return the checked, uncompressed content of each of the dataset's files, downloading any that is missing."""
    download = functools.cache(_download)  # two files often share one archive
    return [_fetch_file(file, root / "tabular" / dataset.name, download) for file in dataset.files]


def _fetch_file(file: RawFile, folder: Path, download: Callable[[str], bytes]) -> bytes:
    if file.package:
        return _read_from_package(file)
    target = folder / file.name
    for path in (target, folder / f"{file.name}.gz"):
        if path.is_file():
            return _read_checked(path, file)
    # The download itself, as someone with no network here can fetch it elsewhere.
    by_hand = folder / _download_name(file)
    is_at_hand = by_hand.is_file()
    try:
        content = _extract(by_hand.read_bytes() if is_at_hand else download(file.url), file)
    except (*_DAMAGED, ValueError) as error:
        if is_at_hand:
            raise InputError(
                f"Cannot take {file.name} from {by_hand}: {error}. Get it again from {file.url}"
            ) from error
        raise InputError(
            f"{file.name} is not in the data folder, and downloading it failed ({error}). "
            f"Get {file.url} and save it as {by_hand}, or name another folder with --data."
        ) from error
    try:
        write_atomically(target, content)
    except OSError as error:
        log.warning("Could not keep %s for next time: %s", target, error.strerror)
    return content


def _download_name(file: RawFile) -> str:
    """Return the file name under which the user may save the download by hand."""
    name = file.url.rpartition("/")[2]
    return name if "." in name else f"{name}.zip"


def _read_from_package(file: RawFile) -> bytes:
    package = importlib.util.find_spec(file.package)
    if package is None or package.origin is None:
        raise InputError(f"{file.name} comes with the Python package {file.package}, which is not installed.")
    return _read_checked(Path(package.origin).parent / "data" / file.name, file)


def _read_checked(path: Path, file: RawFile) -> bytes:
    """Return a local file's uncompressed content, or raise `InputError` if it is not the published one."""
    try:
        content = path.read_bytes()
        if path.suffix == ".gz":
            content = gzip.decompress(content)
        elif path.suffix == ".zip":
            _, read = next(_members(content))
            content = read()
    except _DAMAGED as error:
        raise InputError(f"Cannot read {path}: {error}. Move it away to have it fetched again.") from error
    if not _is_published(content, file):
        raise InputError(
            f"{path} is not the published file: its SHA-256 should be {file.sha256}. "
            "Move it away to have it fetched again, or give it as your own data with `path`."
        )
    return content


def _is_published(content: bytes, file: RawFile) -> bool:
    return hashlib.sha256(content).hexdigest() == file.sha256


def download_to(path: Path, url: str, checksum: str | None = None) -> Path:
    """Download a file whole or not at all. One that is there already is kept if it has the checksum."""
    import pooch

    def download(url: str, partial: str, owner: object) -> None:
        with _LimitedFile(io.FileIO(partial, "w")) as file:
            pooch.HTTPDownloader(chunk_size=_BLOCK_BYTES)(url, file, owner)

    pooch.get_logger().setLevel(logging.WARNING)
    return Path(pooch.retrieve(url, checksum, path.name, path.parent, downloader=download))


class _LimitedFile(io.BufferedWriter):
    """A limited file refuses to grow past the limit, which stops a download midway."""

    def write(self, block: Any) -> int:
        _require_within_limit(self.tell() + len(block))
        return super().write(block)


def _require_within_limit(size: int) -> None:
    if size > _MOST_BYTES:
        raise ValueError("it is larger than 1 GB")


def _download(url: str) -> bytes:
    log.info("Downloading %s", url)
    # The published checksums are those of the files inside, so the download itself is not kept.
    with tempfile.TemporaryDirectory() as scratch:
        return download_to(Path(scratch, "download"), url).read_bytes()


def _read_limited(stream: io.BufferedIOBase) -> bytes:
    content = bytearray()
    while block := stream.read(_BLOCK_BYTES):
        content += block
        _require_within_limit(len(content))
    return bytes(content)


def _extract(download: bytes, file: RawFile) -> bytes:
    """Take `file` out of a download, convert it if it needs that, and check its SHA-256."""
    content = _find(download, file.member or file.name) if _is_archive(download) else download
    if content is None:
        raise ValueError("the archive does not hold it")
    if file.convert:
        try:
            content = file.convert(content)
        except Exception as error:  # a parser of foreign bytes may raise anything
            raise ValueError(f"it could not be converted: {error}") from error
    if not _is_published(content, file):
        raise ValueError(f"it does not have the SHA-256 {file.sha256}")
    return content


def _is_archive(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"\x1f\x8b"))


def _find(archive: bytes, wanted: str, depth: int = 1) -> bytes | None:
    """Return the content of the member named `wanted`, looking also in the archives that publishers nest.

    Members are read into memory, so their paths are never used.
    """
    for name, read in _members(archive):
        if name == wanted:
            return read()
        nested = name.endswith(_ARCHIVE_ENDINGS) and not name.startswith(".")
        if nested and depth < _MOST_NESTED_ARCHIVES and (found := _find(read(), wanted, depth + 1)):
            return found
    return None


def _members(archive: bytes) -> Iterator[tuple[str, Callable[[], bytes]]]:
    """Yield the base name of each member of a zip or tar archive, with a function that reads it."""

    def reader(open_member: Callable[..., object], member: object) -> Callable[[], bytes]:
        return lambda: _read_limited(open_member(member))  # type: ignore[arg-type]

    if archive.startswith(b"PK"):
        zipped = zipfile.ZipFile(io.BytesIO(archive))
        for name in zipped.namelist():
            yield PurePosixPath(name).name, reader(zipped.open, name)
    else:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                yield PurePosixPath(member.name).name, reader(tar.extractfile, member)
