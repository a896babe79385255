"""Give each group a threshold of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.data.table import Split, Table
from dlqa_core.models.mitigations.base import Mitigation

_RATES = np.linspace(0, 1, 1001)


@dataclass(frozen=True, kw_only=True)
class Thresholds(Mitigation):
    """Thresholds, one for each group, make a rate as equal as they can without chance, at the best accuracy.

    Fairlearn's `ThresholdOptimizer` mixes two thresholds at random to make the rates exactly equal. Here rows with
    equal scores stay together, so a small gap remains.
    """

    name = "thresholds"
    paper = "Hardt et al. 2016"

    # The rate to make equal: that of positive predictions, or that of true positives.
    constraint: Literal["demographic_parity", "equal_opportunity"] = "demographic_parity"
    # What the thresholds maximise.
    objective: Literal["accuracy", "balanced_accuracy"] = "accuracy"
    # The share of the training rows that is held out to fit them.
    held_out: float = 0.25
    # A group with fewer held-out rows gets the threshold of all groups together, since its own would be noise.
    fewest_rows: int = 20

    def __post_init__(self) -> None:
        require(0.05 <= self.held_out <= 0.9, "held_out", "from 0.05 to 0.9", self.held_out)
        require(self.fewest_rows >= 1, "fewest_rows", "at least 1", self.fewest_rows)

    @property
    def held_out_share(self) -> float:
        return self.held_out

    def fit(self, table: Table, held_out: Split, logits: Tensor) -> dict[str, Tensor]:
        """Try each common rate with each group's nearest threshold, and keep those of the best.

        A group with too few rows for that rate gets the threshold that gives it to all groups together.
        """
        groups, scores, is_positive = table.groups_of(held_out.inputs), logits.double().numpy(), held_out.labels == 1
        if not np.isfinite(scores).all() or not self._counted(is_positive).any():
            return {"thresholds": torch.zeros(table.group_count)}
        gains = np.where(is_positive, 1.0, -1.0)
        if self.objective == "balanced_accuracy":
            gains /= np.bincount(is_positive)[is_positive.astype(int)]
        thresholds = np.tile(self._nearest(scores, is_positive), (table.group_count, 1))
        merits = np.zeros(len(_RATES))
        for group in np.unique(groups):
            own = groups == group
            if self._counted(is_positive[own]).sum() >= self.fewest_rows:
                thresholds[group] = self._nearest(scores[own], is_positive[own])
            merits += _sums_above(scores[own], gains[own], thresholds[group])
        # Of the rates that are equally good, the middle one is the furthest from any row.
        best = np.flatnonzero(merits >= merits.max() - 1e-9)
        return {"thresholds": torch.tensor(thresholds[:, best[len(best) // 2]], dtype=torch.float32)}

    def _counted(self, is_positive: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which rows the equalised rate is about."""
        return is_positive | (self.constraint == "demographic_parity")

    def _nearest(self, scores: NDArray[np.float64], is_positive: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return for each of the rates the threshold that comes nearest to it. Rows with equal scores stay together."""
        counted = scores[self._counted(is_positive)]
        distinct = np.unique(counted)[::-1]
        candidates = np.concatenate([[distinct[0] + 1], (distinct[1:] + distinct[:-1]) / 2, [distinct[-1] - 1]])
        rates = _sums_above(counted, np.ones(len(counted)), candidates) / len(counted)
        return candidates[np.searchsorted((rates[1:] + rates[:-1]) / 2, _RATES)]

    def logits(self, table: Table, fitted: Mapping[str, Tensor], codes: Tensor, logits: Tensor) -> Tensor:
        groups = torch.zeros(len(codes), dtype=torch.long, device=codes.device)
        for at in table.sensitive:
            highest = int(table.highest[at])
            groups = groups * (highest + 1) + codes[:, at].detach().nan_to_num().round().clamp(0, highest).long()
        return logits - fitted["thresholds"][groups]


def _sums_above(scores: NDArray[Any], values: NDArray[Any], thresholds: NDArray[Any]) -> NDArray[np.float64]:
    """Return for each threshold the sum of the values whose scores lie above it."""
    order = scores.argsort()
    return np.append(values[order][::-1].cumsum()[::-1], 0)[np.searchsorted(scores[order], thresholds, "right")]
