"""Measure how good a model is: on old failures, under a fresh search, and on clean data."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dlqa_core.base.errors import Undefined
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.table import Table
from dlqa_core.experiments.enhancing.failure_search import FailureSearch
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.judge import judge_discrimination
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector

Values = dict[str, float | None]
_RANDOM_INPUTS, _CODES_AT_ONCE, _FOLS_KEPT = 10_000, 4_000_000, 200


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
        # By measure, why it is undefined for every model.
        self.causes: dict[str, str] = {}
        # How many of the old failures are familiar and unfamiliar, if a detector can tell.
        self.sizes: dict[str, int] = {}
        # For each model that was measured, by generator, a sample of the FOL of its fresh failures.
        self.fols: list[dict[str, Tensor]] = []
        if detector:
            try:
                fitted_detector = detector.fitted(original)
                scores = torch.cat([fitted_detector.scores(failures.inputs) for failures in self._old_failures])
                self._groups = fitted_detector.clear_cases(scores)
                self.sizes = {name: int(rows.sum()) for name, rows in self._groups.items()}
                self.causes = {
                    f"static_{name}": f"no failure is {name}" for name, size in self.sizes.items() if not size
                }
            except Undefined as cause:
                self.causes = dict.fromkeys(("static_familiar", "static_unfamiliar"), str(cause))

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
        if isinstance(subject.data, Table):
            values["random_fairness"] = _random_fairness(subject)
        values |= dict.fromkeys(self.causes)
        fols = {each.generator.name: failures.fol for each, failures in zip(self._validation, fresh, strict=True)}
        self.fols.append({name: _spread(each) for name, each in fols.items()})
        if self._groups:
            passed = torch.cat([failures.are_passed_by(subject.model) for failures in self._old_failures])
            values |= {f"static_{name}": _mean(passed[rows]) for name, rows in self._groups.items()}
        if len(fresh) > 1:
            values |= {f"fol_{name}": _mean(each) for name, each in fols.items()}
        return values | {f"transfer_{name}": _passed(subject, [failures]) for name, failures in self._transfer.items()}


def _random_fairness(subject: Subject[Table]) -> float | None:
    """Return the share of uniformly drawn inputs that are not IDIs. They are the same for every model of a table."""
    space, model, test = subject.space, subject.model, subject.data.test.inputs
    rng = TorchRng(model.device, "random fairness", subject.data.identity)
    inputs = space.at(rng.uniform((_RANDOM_INPUTS, len(space.highest))))
    if len(space.frozen):
        inputs[:, space.frozen] = model.as_inputs(test)[rng.whole((_RANDOM_INPUTS,), 0, len(test) - 1)][:, space.frozen]
    rows = max(1, _CODES_AT_ONCE // (space.groups * len(space.highest)))
    verdicts = [judge_discrimination(model, space, part) for part in inputs.split(rows)]
    if not all(each.logits.isfinite().all() for each in verdicts):
        return None
    return _mean(~torch.cat([each.is_idi for each in verdicts]))


def _spread(values: Tensor) -> Tensor:
    """Return a few of the finite values, evenly spaced in their order, which show their distribution."""
    ordered = values[values.isfinite()].sort().values
    count = min(len(ordered), _FOLS_KEPT)
    return ordered[(2 * torch.arange(count, device=values.device) + 1) * len(ordered) // max(1, 2 * count)]


def _passed(subject: Subject, failure_sets: Sequence[FailureSet]) -> float | None:
    """Return the share of the failures that the model now passes, or None if there are none."""
    return _mean(torch.cat([failures.are_passed_by(subject.model) for failures in failure_sets]))


def _mean(values: Tensor) -> float | None:
    mean = values.double().mean()
    return float(mean) if mean.isfinite() else None
