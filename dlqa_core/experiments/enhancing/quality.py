"""How good a model is: on old failures, under a fresh search, and on clean data."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dlqa_core.experiments.enhancing.failure_search import FailureSearch
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector

Values = dict[str, float | None]


class QualityEvaluator:
    """`validation` and `transfer` make their failures once, against the original model."""

    def __init__(
        self,
        original: Subject,
        validation: Sequence[FailureSearch],
        transfer: Sequence[FailureSearch],
        detector: Detector | None,
    ) -> None:
        self._validation = validation
        self._stale = [each.against(original) for each in validation]
        self._transfer = {each.generator.name: each.against(original) for each in transfer}
        self._groups: dict[str, Tensor] = {}
        if detector:
            fitted_detector = detector.fitted(original)
            scores = torch.cat([fitted_detector.scores(tests.inputs) for tests in self._stale])
            self._groups = fitted_detector.clear_cases(scores)

    def of(self, subject: Subject) -> Values:
        fresh = [each.against(subject) for each in self._validation]
        values = {
            "static_quality": _passed(subject, self._stale),
            # A seed must withstand every attack. The generators of pairs have seeds of their own, so the worst counts.
            "adaptive_quality": _mean(torch.stack([tests.withstood.double() for tests in fresh]).amin(dim=0)),
            "clean_accuracy": subject.health().accuracy,
            "fol": _mean(torch.cat([tests.fol for tests in fresh])),
        }
        if self._groups:
            passed = torch.cat([tests.are_passed_by(subject.model) for tests in self._stale])
            values |= {f"static_{name}": _mean(passed[rows]) for name, rows in self._groups.items()}
        if len(fresh) > 1:
            names = (each.generator.name for each in self._validation)
            values |= {f"fol_{name}": _mean(tests.fol) for name, tests in zip(names, fresh, strict=True)}
        return values | {f"transfer_{name}": _passed(subject, [tests]) for name, tests in self._transfer.items()}


def _passed(subject: Subject, suites: Sequence[FailureSet]) -> float | None:
    return _mean(torch.cat([tests.are_passed_by(subject.model) for tests in suites]))


def _mean(values: Tensor) -> float | None:
    mean = values.double().mean()
    return float(mean) if mean.isfinite() else None
