"""Write the files of a command that tests one model."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dlqa_core.base.errors import InputError
from dlqa_core.base.files import write_atomically


def require_free(out: Path) -> None:
    """Refuse an output folder that holds a study or cannot be a folder.

    Call it before the work, so that none is lost for want of a place to put it.
    """
    if (out / "manifest.json").exists() and (out / "store").is_dir():
        raise InputError(f"{out} holds a study, whose report would be overwritten. Choose another --out.")
    nearest = next(each for each in (out.absolute(), *out.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write to {out}: {nearest} is a file.")


def write_files(out: Path, files: Mapping[str, bytes]) -> None:
    require_free(out)
    try:
        for name, content in files.items():
            write_atomically(out / name, content)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from error


def as_npz(arrays: Mapping[str, Any]) -> bytes:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()
