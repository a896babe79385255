"""Measure whether a classifier has learnt anything, which its accuracy alone does not show on lopsided data."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

_Z_95 = 1.959964


class Skill(NamedTuple):
    """A model's skill is measured on one split. With several classes, `auc` is the mean of each against the rest."""

    auc: float
    # The lower end of DeLong's 95% interval.
    auc_low: float
    balanced_accuracy: float
    # That of always predicting the split's commonest class.
    majority_accuracy: float

    @property
    def is_at_chance(self) -> bool:
        return self.auc_low <= 0.5


def skill_of(scores: Tensor, labels: NDArray[Any]) -> Skill | None:
    """Return the skill behind finite logits shaped (rows, classes), or None if the labels have only one class."""
    classes, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) < 2:
        return None
    logits = scores.detach().cpu().double()
    recalls = np.bincount(index, logits.argmax(dim=1).numpy() == labels) / counts
    if logits.shape[1] == 2:
        # The margin keeps apart what probabilities would round together.
        parts = [_auc((logits[:, 1] - logits[:, 0]).numpy(), labels == 1)]
    else:
        logs = logits.log_softmax(dim=1).numpy()
        parts = [_auc(logs[:, each], labels == each) for each in classes]
    auc, influences = (np.mean(each, axis=0) for each in zip(*parts, strict=True))
    low = auc - _Z_95 * np.sqrt(influences @ influences)
    return Skill(float(auc), float(low), float(recalls.mean()), float(counts.max() / len(labels)))


def _auc(values: NDArray[np.float64], is_positive: NDArray[np.bool_]) -> tuple[float, NDArray[np.float64]]:
    """Return the AUC, and each row's influence on it. The sum of their squares is DeLong's variance."""
    influences, auc = np.empty(len(values)), 0.0
    for is_own, sign in ((is_positive, 1), (~is_positive, -1)):
        own, others = sign * values[is_own], np.sort(sign * values[~is_own])
        wins = (np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")) / (2 * len(others))
        auc = float(wins.mean())
        influences[is_own] = (wins - auc) / np.sqrt(len(own) * max(1, len(own) - 1))
    return auc, influences
