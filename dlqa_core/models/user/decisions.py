"""An estimator's `predict` has the last word on its classes. Its scores only say how sure it is."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.models.user.outputs import ClassOutputReader

_JUST_AHEAD = 1e-6


@dataclass(frozen=True)
class Decisions:
    """Decisions read `predict`, and bring the scores into line with it.

    With two classes, the logits are multiplied by `sign`, and `threshold` is where `predict` changes its mind.
    """

    reader: ClassOutputReader
    sign: float = 1.0
    threshold: float = 0.0

    @classmethod
    def fitted(cls, reader: ClassOutputReader, scores: Tensor, decided: NDArray[np.int64]) -> Self:
        logits = scores.numpy()
        if logits.ndim > 1 or len(np.unique(decided)) < 2 or ((logits > 0) == decided).all():
            return cls(reader)
        sign = 1.0 if np.median(logits[decided == 1]) >= np.median(logits[decided == 0]) else -1.0
        below, above = np.sort(sign * logits)[(decided == 0).sum() - 1 :][:2]
        return cls(reader, sign, float(below + above) / 2)

    def imposed_on(self, scores: Tensor, decided: NDArray[np.int64]) -> Tensor:
        """Return the scores with each decided class ahead. Where it was not, it is now ahead by a hair."""
        classes = torch.from_numpy(decided)
        if scores.ndim == 1:
            logits = self.sign * scores - self.threshold
            return torch.where((logits > 0) == (classes == 1), logits, _JUST_AHEAD * (2.0 * classes - 1))
        best = scores.amax(dim=1, keepdim=True)
        lifted = scores.scatter(1, classes.unsqueeze(1), best + _JUST_AHEAD * best.abs().clamp(min=1))
        return torch.where((scores.argmax(dim=1) == classes).unsqueeze(1), scores, lifted)


def one_against_rest(margins: Any) -> Any:
    """Turn the margins of each pair of classes into one score per class: its smallest margin against any other."""
    margins = np.asarray(margins)
    if margins.ndim == 1:
        return margins
    count = round((1 + np.sqrt(1 + 8 * margins.shape[1])) / 2)
    first, second = np.triu_indices(count, 1)
    pairs = np.full((len(margins), count, count), np.inf)
    pairs[:, first, second], pairs[:, second, first] = margins, -margins
    return pairs.min(axis=2)
