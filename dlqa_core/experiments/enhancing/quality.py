"""Measure how good a model is: on old failures, under a fresh search, and on clean data."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dlqa_core.experiments.enhancing.failure_search import FailureSearch
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector

Values = dict[str, float | None]


class QualityEvaluator:
    """The evaluator measures each round's model on the original's failures (static) and by new searches (adaptive).

    `validation` and `transfer` find the old failures once, against the original model. Only `validation` searches
    again.
    """

    def __init__(
        self,
        original: Subject,
        validation: Sequence[FailureSearch],
        transfer: Sequence[FailureSearch],
        detector: Detector | None,
    ) -> None:
        self._validation = validation
        self._old_failures = [each.against(original) for each in validation]
        self._transfer = {each.generator.name: each.against(original) for each in transfer}
        self._groups: dict[str, Tensor] = {}
        if detector:
            fitted_detector = detector.fitted(original)
            scores = torch.cat([fitted_detector.scores(failures.inputs) for failures in self._old_failures])
            self._groups = fitted_detector.clear_cases(scores)

    def of(self, subject: Subject) -> Values:
        """Return a model's measurements by name. One that is undefined is None."""
        fresh = [each.against(subject) for each in self._validation]
        values = {
            "static_quality": _passed(subject, self._old_failures),
            # A seed must withstand every attack. The generators of pairs have seeds of their own, so the worst counts.
            "adaptive_quality": _mean(torch.stack([failures.withstood.double() for failures in fresh]).amin(dim=0)),
            "clean_accuracy": subject.health().accuracy,
            "fol": _mean(torch.cat([failures.fol for failures in fresh])),
        }
        if self._groups:
            passed = torch.cat([failures.are_passed_by(subject.model) for failures in self._old_failures])
            values |= {f"static_{name}": _mean(passed[rows]) for name, rows in self._groups.items()}
        if len(fresh) > 1:
            names = (each.generator.name for each in self._validation)
            values |= {f"fol_{name}": _mean(failures.fol) for name, failures in zip(names, fresh, strict=True)}
        return values | {f"transfer_{name}": _passed(subject, [failures]) for name, failures in self._transfer.items()}


def _passed(subject: Subject, failure_sets: Sequence[FailureSet]) -> float | None:
    """Return the share of the failures that the model now passes, or None if there are none."""
    return _mean(torch.cat([failures.are_passed_by(subject.model) for failures in failure_sets]))


def _mean(values: Tensor) -> float | None:
    mean = values.double().mean()
    return float(mean) if mean.isfinite() else None
