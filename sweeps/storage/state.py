"""Tell whether the study in a result folder is running, complete or stopped."""

from typing import Literal, NamedTuple

from analysis.results.folder import ResultFolder
from analysis.results.layout import TRAINING
from sweeps.storage.lock import is_locked


class State(NamedTuple):
    """A state has a name, and counts the trained models whose file of weights is gone."""

    name: Literal["running", "complete", "stopped", "failed", "without weights"]
    without_weights: int


def state_of(folder: ResultFolder) -> State:
    """Return the folder's state. A complete study has every model and cell, and every search has finished."""
    progress = folder.progress
    trained = progress.loc[(progress["kind"] == TRAINING) & progress["done"], "model_id"].unique()
    lacking = sum(not folder.layout.weights(each).exists() for each in trained)
    if is_locked(folder.layout):
        return State("running", lacking)
    if progress["done"].all() and all(each.record["finished"] for each in folder.searches):
        return State("without weights" if lacking else "complete", lacking)
    has_ended = progress["failed"].any() and (progress["done"] | progress["failed"]).all()
    return State("failed" if has_ended else "stopped", lacking)
