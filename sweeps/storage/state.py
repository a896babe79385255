"""Tell whether the study in a result folder is running, complete or stopped."""

from typing import Literal

from analysis.results.folder import ResultFolder
from analysis.results.layout import TRAINING
from sweeps.storage.lock import is_locked


def state_of(folder: ResultFolder) -> Literal["running", "complete", "stopped"]:
    """Return the folder's state. A study is complete when every cell is done and every search has finished."""
    if is_locked(folder.layout):
        return "running"
    cells = folder.progress[folder.progress["kind"] != TRAINING]
    if cells["done"].all() and all(each.record["finished"] for each in folder.searches):
        return "complete"
    return "stopped"
