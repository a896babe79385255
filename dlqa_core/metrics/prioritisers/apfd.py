"""APFD and related measures say how early an order finds the faults.

`is_fault` says, in that order, whether each input is a fault.
"""

import torch
from torch import Tensor

from dlqa_core.harness.losses import of_class

_SEVERITY_BY_RANK = (0, 5, 10, 100)


def severities(scores: Tensor, labels: Tensor) -> Tensor:
    """Return each input's severity, by how far down its true class ranks: first, second, third or later."""
    own, classes = of_class(scores, labels).unsqueeze(1), torch.arange(scores.shape[1], device=scores.device)
    ahead = ((scores > own) | ((scores == own) & (classes < labels.unsqueeze(1)))).sum(dim=1)
    return labels.new_tensor(_SEVERITY_BY_RANK)[ahead.clamp(max=len(_SEVERITY_BY_RANK) - 1)]


def apfd_measures(is_fault: Tensor) -> dict[str, float | None]:
    """Return the order's APFD, the best possible, the normalised APFD and the ratio to ideal. There must be a fault."""
    count, faults = len(is_fault), int(is_fault.sum())
    positions = int(is_fault.nonzero().sum()) + faults
    apfd, worst = 1 - positions / (count * faults) + 1 / (2 * count), faults / (2 * count)
    return {
        "apfd": apfd,
        "apfd_best": 1 - worst,
        "apfd_normalised": min(1, max(0, (apfd - worst) / (1 - 2 * worst))) if faults < count else None,
        "ratio_to_ideal": (faults * (count + 1) - positions) / (faults * count - faults * (faults - 1) / 2),
    }


def risk(ordered_severities: Tensor) -> float:
    """Return RDA, the mean over the faults of severity times relative position. Lower is better."""
    positions = torch.arange(1, len(ordered_severities) + 1, device=ordered_severities.device)
    return int((ordered_severities * positions).sum()) / len(positions) / int(ordered_severities.count_nonzero())


def found_in_first(is_fault: Tensor, percent: int) -> float:
    """Return the share of the faults that are in the first `percent` of the order."""
    return int(is_fault[: len(is_fault) * percent // 100].sum()) / int(is_fault.sum())
