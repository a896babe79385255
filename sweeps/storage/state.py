"""Tell whether the study in a result folder is running, complete or stopped."""

from typing import Literal

from analysis.results.folder import ResultFolder
from analysis.results.layout import TRAINING
from sweeps.storage.lock import is_locked


def state_of(folder: ResultFolder) -> Literal["running", "complete", "stopped", "without weights"]:
    """Return the folder's state. A complete study has every model and cell, and every search has finished."""
    if is_locked(folder.layout):
        return "running"
    if not folder.progress["done"].all() or not all(each.record["finished"] for each in folder.searches):
        return "stopped"
    return "without weights" if models_without_weights(folder) else "complete"


def models_without_weights(folder: ResultFolder) -> int:
    """Count the trained models whose file of weights is gone."""
    progress = folder.progress
    trained = progress.loc[(progress["kind"] == TRAINING) & progress["done"], "model_id"].unique()
    return sum(not folder.layout.weights(each).exists() for each in trained)
