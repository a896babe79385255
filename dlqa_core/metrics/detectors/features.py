"""These detectors compare an input's features, which are its last hidden layer, with those of the training rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dlqa_core.base.devices import rows_per_pass
from dlqa_core.base.errors import Undefined, require
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector, Scorer
from dlqa_core.metrics.detectors.gaussians import MOST_FEATURES, Gaussians

_MOST_VALUES, _PAIRS_PER_BLOCK = 1 << 26, 1 << 22


class TrainingFeatures(NamedTuple):
    """The training features are the last hidden layer and the logits of training rows, in float64, with the labels."""

    features: Tensor
    logits: Tensor
    labels: Tensor


def training_features(name: str, subject: Subject) -> TrainingFeatures:
    """Return those of as many of the first training rows as have 67 million values."""
    model = subject.model
    if model.widths[-1] > MOST_FEATURES:
        raise Undefined(f"{name} takes at most {MOST_FEATURES:,} features in a layer")
    rows = _MOST_VALUES // model.widths[-1]
    parts = [(each.layers[-1], each.logits) for each in model.traces(model.stored(subject.training.inputs[:rows]))]
    features, logits = (torch.cat(each).double() for each in zip(*parts, strict=True))
    if not features.isfinite().all():
        raise Undefined("activations on the training rows are not finite")
    return TrainingFeatures(features, logits, torch.tensor(subject.training.labels[:rows], device=model.device).long())


@dataclass(frozen=True, kw_only=True)
class NearestNeighbours(Detector):
    """The score is the distance to the `k`-th nearest training row in the last hidden layer, scaled to length 1."""

    name = "knn"
    paper = "Sun et al. 2022"
    needs = frozenset({"classes", "activations"})

    # Which neighbour counts.
    k: int = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.k >= 1, "k", "at least 1", self.k)

    def for_training_rows(self) -> Detector:
        return replace(self, k=self.k + 1)  # each is its own nearest

    def fit(self, subject: Subject) -> Scorer:
        known = normalize(training_features(self.name, subject).features)
        if self.k > len(known):
            raise Undefined(f"knn needs more training rows than its k, and has {len(known):,}")

        def score(inputs: Tensor) -> Tensor:
            points = normalize(subject.model.trace(inputs).layers[-1].double())
            blocks = points.split(rows_per_pass(_PAIRS_PER_BLOCK // len(known)))
            return torch.cat([torch.cdist(each, known).topk(self.k, largest=False).values[:, -1] for each in blocks])

        return score


@dataclass(frozen=True, kw_only=True)
class RelativeMahalanobis(Detector):
    """The score is the Mahalanobis distance to the nearest class, less that to all the training rows as one class.

    Both are measured in the last hidden layer.
    """

    name = "relative_mahalanobis"
    paper = "Ren et al. 2021"
    needs = frozenset({"classes", "activations"})

    def fit(self, subject: Subject) -> Scorer:
        features, _, labels = training_features(self.name, subject)
        by_class, background = (
            Gaussians(features.shape[1], count, features.device) for count in (int(labels.max()) + 1, 1)
        )
        by_class.add(features, labels)
        background.add(features, torch.zeros_like(labels))
        for each in (by_class, background):
            each.finish_fit().require_enough_rows(self.name)

        def score(inputs: Tensor) -> Tensor:
            points = subject.model.trace(inputs).layers[-1]
            return by_class.distances(points) - background.distances(points)

        return score
