"""DeepLogic's logic units are sets of channels: those that an input drives most, and those that stand for a class."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dlqa_core.base.errors import Undefined
from dlqa_core.base.rowwise import largest
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.subject import Subject

_FITTING_STEPS = 20
_SMALLEST_DENOMINATOR = 1e-12
_PERCENTILE = 0.95
_MOST_UNITS = 50


def strongest(values: Tensor, threshold: float, count: int) -> Tensor:
    """Return a mask of the `count` largest values of each row, among those above the threshold."""
    return torch.zeros_like(values, dtype=torch.bool).scatter_(1, largest(values, count), True) & (values > threshold)


def jaccard_distances(sets: Tensor, others: Tensor) -> Tensor:
    """Return the distances between masks shaped (rows, channels) and (classes, channels).

    Two empty sets are 1 apart.
    """
    shared = (sets.float() @ others.float().T).double()
    return 1 - shared / (sets.sum(dim=1, keepdim=True) + others.sum(dim=1) - shared).clamp(min=1)


def logic_degree(distances: Tensor, predicted: Tensor) -> Tensor:
    """Return each input's distance to its predicted class, over the sum of its distances to the other classes."""
    own = distances.gather(1, predicted.unsqueeze(1)).squeeze(1)
    return own / distances.scatter(1, predicted.unsqueeze(1), 0).sum(dim=1).clamp(min=_SMALLEST_DENOMINATOR)


def class_weights(together: Tensor, by_class: Tensor) -> Tensor:
    """Fit each channel's weight for each class by least squares, from SᵀS and SᵀY.

    The fit is stopped early, since a converged one gives worse sets.
    """
    weights, rate = torch.zeros_like(by_class), 1 / torch.linalg.eigvalsh(together)[-1].clamp(min=1)
    for _ in range(_FITTING_STEPS):
        weights += rate * (by_class - together @ weights)
    return weights


@dataclass(frozen=True)
class Logic:
    """A model's logic holds the logic units of each class, and how far from them the training rows usually are."""

    threshold: float
    count: int
    # Both shaped (classes, channels): each class's units, and how often each channel passes the threshold.
    class_units: Tensor
    frequencies: Tensor
    # The 95th percentiles, over the training rows that the model gets right, of the degree and the distance.
    usual_degree: float
    usual_distance: float

    def units(self, values: Tensor) -> Tensor:
        return strongest(values, self.threshold, self.count)

    def distances(self, units: Tensor) -> Tensor:
        return jaccard_distances(units, self.class_units)


def fit_logic(
    subject: Subject,
    read: Callable[[Trace], Tensor],
    layer: int,
    threshold: float,
    count: int | None,
    *,
    by_frequency: bool,
) -> Logic:
    """Fit each class's logic units in one layer, from the training rows."""
    model, channels = subject.model, subject.model.widths[layer]
    count = count or min(_MOST_UNITS, math.ceil(channels / 4))
    labels = torch.tensor(subject.training.labels, device=model.device).long()
    together = torch.zeros(channels, channels, dtype=torch.float64, device=model.device)
    by_class, passing = (together.new_zeros(channels, model.class_count) for _ in range(2))
    units, predicted, done = [], [], 0
    for trace in model.traces(subject.training_inputs(), norms=(layer,)):
        values = read(trace)
        units.append(strongest(values, threshold, count))
        predicted.append(trace.predicted)
        members, classes = units[-1].double(), one_hot(labels[done : (done := done + len(values))], model.class_count)
        together += members.T @ members
        by_class += members.T @ classes.double()
        passing += (values > threshold).double().T @ classes.double()
    weights = (by_class if by_frequency else class_weights(together, by_class)).T
    class_units = strongest(weights / weights.amax(dim=1, keepdim=True).clamp(min=1e-300), threshold, count)
    if not (is_right := torch.cat(predicted) == labels).any():
        raise Undefined("the model gets no training row right")
    distances, right = jaccard_distances(torch.cat(units)[is_right], class_units), labels[is_right]
    usual = (
        each.quantile(_PERCENTILE).item()
        for each in (logic_degree(distances, right), distances.gather(1, right[:, None]))
    )
    sizes = labels.bincount(minlength=model.class_count).clamp(min=1)
    return Logic(threshold, count, class_units, (passing / sizes).T, *usual)
