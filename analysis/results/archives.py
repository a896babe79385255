"""Open a result folder that was zipped."""

import shutil
import tempfile
import weakref
import zipfile
import zlib
from pathlib import Path

from analysis.errors import ResultsError

_INDEX = "/store/index.json"


def is_zipped_folder(path: Path) -> bool:
    if path.suffix == ".zip" and path.is_file() and not zipfile.is_zipfile(path):
        raise ResultsError(f"{path} is not a whole zip file. It may have been cut short in a transfer.")
    return path.is_file() and zipfile.is_zipfile(path) and bool(_roots(path))


def _roots(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return [f"./{name}".removesuffix(_INDEX) for name in archive.namelist() if f"/{name}".endswith(_INDEX)]
    except zipfile.BadZipFile:
        return []


def unzipped(path: Path, owner: object) -> Path:
    """Extract the result folder to a temporary place, which lasts as long as its `owner`, and return it."""
    root, *others = _roots(path)
    if others:
        raise ResultsError(f"{path} holds {1 + len(others)} result folders. Unzip it, and name one of them.")
    target = tempfile.mkdtemp(prefix="dlqa-results")
    weakref.finalize(owner, shutil.rmtree, target, ignore_errors=True)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > shutil.disk_usage(target).free:
                raise ResultsError(f"{path} is too large for the temporary folder. Unzip it elsewhere.")
            archive.extractall(target)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise ResultsError(f"Cannot unzip {path}: {error}") from error
    return Path(target, root)
