"""Write a study for a result folder, with no absolute path in it, so that the folder can be moved."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dlqa_core.base.local_paths import LocalPath, with_paths_replaced
from sweeps.studyfile.source import to_yaml


def portable_text(content: Mapping[str, Any], root: Path, folder: Path) -> str:
    """Return the text of a study file that is to lie in `folder`, within the result folder at `root`."""

    def relative(path: LocalPath) -> str:
        target = root.resolve() / path.kept_as if path.kept_as else path
        return Path(os.path.relpath(target, folder.resolve())).as_posix()

    return to_yaml(with_paths_replaced(content, relative))


def files_to_keep(content: Mapping[str, Any]) -> dict[str, bytes]:
    """Return the user's code and weights that the study names, by their paths within a result folder."""
    files: dict[str, bytes] = {}

    def keep(path: LocalPath) -> str:
        files.update(path.copies)
        return path

    with_paths_replaced(content, keep)
    return files
