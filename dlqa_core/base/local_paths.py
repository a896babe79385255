"""Mark the paths of this machine, so that none is written into a result folder."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

# The folders of a quoted absolute path, which may have spaces, or of a bare one.
_FOLDERS = re.compile(r"""(?<=["'])/[^"'\n]*/|(?<![\w./:)\]])/(?:[^/\s"']+/)+""")


class LocalPath(str):
    """A local path is text that names a file by its absolute path.

    If a result folder keeps what it names, `kept_as` is the same text for there, and `copies` holds the files to write.
    """

    kept_as: str
    copies: Mapping[str, bytes]

    def __new__(cls, text: str | Path, kept_as: str = "", copies: Mapping[str, bytes] | None = None) -> Self:
        path = super().__new__(cls, text)
        path.kept_as, path.copies = kept_as, copies or {}
        return path


def with_paths_replaced(content: Any, replace: Callable[[LocalPath], str]) -> Any:
    """Return nested lists and mappings with each local path replaced."""
    if isinstance(content, LocalPath):
        return replace(content)
    if isinstance(content, Mapping):
        return {key: with_paths_replaced(value, replace) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [with_paths_replaced(each, replace) for each in content]
    return content


def without_folders(text: str) -> str:
    """Return a message or a traceback with each absolute path cut down to its last name."""
    return _FOLDERS.sub("", text)
