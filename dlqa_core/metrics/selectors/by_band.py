"""These selectors take the failures within a band of a detector's scores (Berend et al. 2020)."""

import math
from abc import ABC
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from torch import Tensor

from dlqa_core.base.errors import Undefined
from dlqa_core.base.rng import TorchRng
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.metrics.detectors.mahalanobis import Mahalanobis
from dlqa_core.metrics.selectors.base import Selector

_PERCENTS = (85, 95, 99)


@dataclass(frozen=True, kw_only=True)
class _Band(Selector, ABC):
    """A band selector draws at random from one band of scores. It never pads, so a short band gives fewer tests."""

    paper = "Berend et al. 2020"
    band: ClassVar[int | None]

    # The detector, which is fitted to the original model.
    detector: Detector = Mahalanobis()  # noqa: RUF009 (frozen)
    # Whether the two middle bands reach to their own end of the scale.
    cumulative: bool = False
    # Take no more than the smallest of the four bands has, so that they compare. A band is never padded.
    equal_sizes: bool = True

    def select(self, subject: Subject, pool: FailureSet, count: int, rng: TorchRng) -> Tensor:
        # Fitted again after a round, it would learn that the added failures are familiar.
        fitted_detector = self.detector.fitted(subject.original)
        edges = [-math.inf, *map(fitted_detector.threshold, _PERCENTS), math.inf]
        ends = list(pairwise(edges))
        if self.cumulative:
            ends[1], ends[2] = (edges[0], edges[2]), (edges[2], edges[4])
        shuffled = rng.permutation(len(pool))
        scores = fitted_detector.scores(pool.inputs)[shuffled]
        bands = [shuffled[(scores > low) & (scores <= high)] for low, high in ends]
        most = min(count, *map(len, bands)) if self.equal_sizes else count
        if not most and subject is subject.original:
            sizes = ", ".join(f"{len(each):,}" for each in bands)
            raise Undefined(f"the four bands hold {sizes} failures, so they cannot have equal_sizes")
        return (shuffled if self.band is None else bands[self.band])[:most]


class Id85(_Band):
    """The selector takes the most familiar failures, which score up to the references' 85th percentile."""

    name, band = "id85", 0


class Id95(_Band):
    """The selector takes failures that score from the references' 85th percentile to their 95th."""

    name, band = "id95", 1


class Ood95(_Band):
    """The selector takes failures that score from the references' 95th percentile to their 99th."""

    name, band = "ood95", 2


class Ood99(_Band):
    """The selector takes the least familiar failures, which score above the references' 99th percentile."""

    name, band = "ood99", 3


class AnyBand(_Band):
    """The control for the bands takes failures of any score, as many as a band gives."""

    name, band = "any_band", None
