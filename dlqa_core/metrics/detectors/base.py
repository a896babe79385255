"""Every detector implements the interface `Detector`, and is used through a `FittedDetector`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.devices import rows_per_pass
from dlqa_core.base.errors import Undefined, require
from dlqa_core.base.methods import Method
from dlqa_core.data.table import Split
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.rates import threshold
from dlqa_core.models.fitting import as_floats

# From some inputs, as floats, to their scores in float64.
Scorer = Callable[[Tensor], Tensor]
_VALUES_PER_CALL = 1 << 22


@dataclass(frozen=True, kw_only=True)
class Detector(Method, ABC):
    """A detector scores how unfamiliar inputs are to a model, and takes its thresholds from reference inputs."""

    family = "detector"
    needs = frozenset({"classes"})

    # Whose scores give the thresholds. `training` is as in Berend et al., but a model scores its own rows too low,
    # above all when they are few. `held_out` takes every second test input, while generators still take seeds from all.
    reference: Literal["training", "held_out"] = "training"
    # The most references that are scored. The 99.9th percentile needs thousands.
    references: int = 10_000
    # An input is familiar if it scores no higher than this percentile of the references. The measures that name
    # their own percentiles, and the selectors by band, ignore it.
    percentile: float = 95.0

    def __post_init__(self) -> None:
        require(self.references >= 10, "references", "at least 10", self.references)
        require(0 < self.percentile <= 100, "percentile", "above 0 and at most 100", self.percentile)

    @abstractmethod
    def fit(self, subject: Subject) -> Scorer: ...

    def for_training_rows(self) -> "Detector":
        """Return the detector that scores a training row as this one would, had it not been fitted to that row."""
        return self

    def passes(self) -> float:
        """Estimate the work on one input, in forward passes."""
        return 1

    def fitted(self, subject: Subject) -> "FittedDetector":
        """Return the detector fitted to the subject's model, fitting it only once."""
        subject.require(self)
        return subject.fitted(self, lambda: FittedDetector(self, subject))


class FittedDetector:
    """A fitted detector scores inputs for one model, and compares their scores with those of the references."""

    def __init__(self, detector: Detector, subject: Subject) -> None:
        self._detector, self._subject, self._scorer = detector, subject, detector.fit(subject)

    def scores(self, inputs: Tensor) -> Tensor:
        """Return each input's score. An input that cannot be scored is as unfamiliar as can be."""
        if not len(inputs):
            return inputs.new_zeros(0, dtype=torch.float64)
        parts = inputs.split(rows_per_pass(_VALUES_PER_CALL // inputs[0].numel()))
        return torch.cat([self._scorer(as_floats(part)) for part in parts]).nan_to_num_(
            torch.inf, torch.inf, -torch.inf
        )

    @property
    def familiar_split(self) -> Split:
        """Return the test inputs that play no part in the thresholds."""
        test = self._subject.data.test
        return test if self._detector.reference == "training" else Split(test.inputs[1::2], test.labels[1::2])

    @cached_property
    def references(self) -> Tensor:
        """Return the scores of the reference inputs, which give the thresholds."""
        subject, is_training = self._subject, self._detector.reference == "training"
        if not is_training and subject.data.train is subject.data.test:
            raise Undefined("held_out references need data with a test split")
        inputs = subject.original.training.inputs if is_training else subject.data.test.inputs[::2]
        detector = self._detector.for_training_rows() if is_training else self._detector
        scorer = self if detector is self._detector else FittedDetector(detector, subject)
        scores = scorer.scores(subject.model.stored(inputs[: self._detector.references]))
        if not scores.isfinite().any() or scores.min() == scores.max():
            raise Undefined(f"{self._detector.name} gives every reference input the same score")
        return scores

    def threshold(self, percent: float) -> float:
        return threshold(self.references, percent)

    def is_familiar(self, scores: Tensor) -> Tensor:
        return scores <= self.threshold(self._detector.percentile)

    def clear_cases(self, scores: Tensor) -> dict[str, Tensor]:
        """Return masks of the clearly familiar and the clearly unfamiliar scores, with the middle left out."""
        return {"familiar": scores <= self.threshold(85), "unfamiliar": scores > self.threshold(99)}
