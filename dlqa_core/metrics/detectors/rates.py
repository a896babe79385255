"""These rates say how well scores tell outliers from familiar inputs."""

import math

import torch
from torch import Tensor


def auroc(familiar: Tensor, outliers: Tensor) -> float:
    """Return the chance that an outlier scores higher than a familiar input, with a tie as a half."""
    ordered = familiar.sort().values
    below, up_to = (torch.searchsorted(ordered, outliers.contiguous(), right=right) for right in (False, True))
    return int((below + up_to).sum()) / (2 * len(familiar) * len(outliers))


def threshold(references: Tensor, percent: float) -> float:
    """Return the score that leaves that percentage of the references at or below it. It is always one of them."""
    rank = math.ceil(round(percent * len(references) / 100, 6))
    return references.kthvalue(rank).values.item() if rank else -math.inf


def flagged(scores: Tensor, above: float) -> float:
    """Return the share of the scores that are above the threshold."""
    return (scores > above).double().mean().item()


def fpr_at_95_tpr(familiar: Tensor, outliers: Tensor) -> float:
    """Return the share of the familiar inputs that are flagged at the highest threshold that flags 95% of outliers."""
    return (-familiar <= threshold(-outliers, 95)).double().mean().item()


def aupr(negatives: Tensor, positives: Tensor) -> float:
    """Return the area under the precision-recall curve, by the trapezoidal rule, where positives score higher."""
    levels = torch.cat([negatives, positives]).unique().flip(0)
    false, true = (len(each) - torch.searchsorted(each.sort().values, levels) for each in (negatives, positives))
    recall = torch.cat([levels.new_zeros(1), true.double() / len(positives)])
    precision = torch.cat([levels.new_ones(1), true.double() / (true + false)])
    return torch.trapezoid(precision, recall).item()
