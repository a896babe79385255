"""Measure how well detectors recognise out-of-distribution (OOD) inputs."""

from dataclasses import dataclass, replace

import torch

from dlqa_core.base.devices import clock
from dlqa_core.base.errors import InputError, require
from dlqa_core.data.images import Data
from dlqa_core.experiments.base import Experiment, MethodChoices
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row
from dlqa_core.generators.outliers.base import Outliers
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.metrics.detectors.rates import aupr, auroc, flagged, fpr_at_95_tpr, threshold
from dlqa_core.models.base import Size

_PERCENTS = {"tpr_85": 85, "tpr_95": 95, "tpr_99": 99, "tpr_99_9": 99.9}
_MEASURES = [
    Measure("auroc", "share", "higher", "AUROC", ranked=True),
    Measure("fpr_at_95_tpr", "share", "lower", "FPR at 95% TPR"),
    Measure("aupr_out", "share", "higher", "AUPR, with outliers as positives"),
    Measure("aupr_in", "share", "higher", "AUPR, with familiar inputs as positives"),
    *(Measure(name, "share", "higher", f"TPR {percent}") for name, percent in _PERCENTS.items()),
    Measure("roc", "share", "higher", "true positive rate", is_curve=True),
    SECONDS,
]
# In percent.
_FALSE_POSITIVE_RATES = (0, 1, 2, 3, *range(5, 101, 5))
_SCORES_STORED = 500


@dataclass(frozen=True, kw_only=True)
class OutOfDistribution(Experiment):
    """The OOD experiment scores detectors on how well they tell `outliers` from the data's test inputs.

    Nothing in a cell is random, so it runs once, and ranks need several models. The measures are these:

    - `auroc` is the chance that an outlier scores higher than a test input. `roc` is the curve, with the percentage of
      false positives as `step`.
    - `fpr_at_95_tpr` is the share of the test inputs that are flagged when 95% of the outliers are. `aupr_out` and
      `aupr_in` are the areas under the precision-recall curves, with the outliers or the test inputs as positives. All
      three are as in pytorch-ood, and the areas depend on the sizes of the two sets. Cells that an earlier release
      stored lack them. Some papers take the familiar inputs as positives for the FPR, which gives another number.
    - `tpr_85`, `tpr_95`, `tpr_99` and `tpr_99_9` are the shares of the outliers that score higher than that percentage
      of the detector's references. On the set `test`, these alone are the rates of false alarms.
    """

    name = "ood"
    paper = "Berend et al. 2020"
    method_choices = {  # noqa: RUF012
        "tables": MethodChoices((Outliers,), (Detector,), ("noise", "test"), ("msp", "mahalanobis")),
        "images": MethodChoices((Outliers,), (Detector,), ("photos", "test"), ("msp", "odin", "mahalanobis")),
    }
    generators_key = "outliers"
    headline = ("auroc", "tpr_95", "tpr_99")
    rivals = ("metric",)

    # The most test inputs to score, and the most outliers.
    inputs: int = 10_000

    def __post_init__(self) -> None:
        require(self.inputs >= 2, "inputs", "at least 2", self.inputs)

    def check_cell(self, data: Data, generator: Outliers, metric: Detector) -> None:
        if generator.origin in metric.fitted_on():
            raise InputError(
                f"{metric.name} learns from {generator.origin} outliers, so those cannot also score it. Give it others "
                "as its own `outliers`."
            )

    def is_random(self, data: Data, generator: Outliers, metric: Detector) -> bool:
        return False

    def measures(self, generator: Outliers, metric: Detector) -> list[Measure]:
        if not generator.is_familiar:
            return _MEASURES
        # These are false alarms, of which fewer are better.
        return [replace(each, better=None, ranked=False) if each.unit == "share" else each for each in _MEASURES]

    def run(self, subject: Subject, generator: Outliers, metric: Detector, seeds: dict[int, str]) -> Outcome:
        ((run, _),), fitted_detector = seeds.items(), metric.fitted(subject)
        references, test = fitted_detector.references, fitted_detector.familiar_split.inputs[: self.inputs]
        started = clock(subject.model.device)
        familiar = subject.remember((metric, self.inputs), lambda: fitted_detector.scores(subject.model.stored(test)))
        familiar, outliers = (
            (references, familiar)
            if generator.is_familiar
            else (familiar, fitted_detector.scores(generator.draw(subject, self.inputs)))
        )
        note = f"fitted on {' and '.join(sorted(metric.fitted_on()))} outliers" if metric.fitted_on() else None
        rows = [
            Row(run, SECONDS.name, clock(subject.model.device) - started),
            Row(run, "auroc", auroc(familiar, outliers), note),
            Row(run, "fpr_at_95_tpr", fpr_at_95_tpr(familiar, outliers)),
            Row(run, "aupr_out", aupr(familiar, outliers)),
            Row(run, "aupr_in", aupr(-outliers, -familiar)),
        ]
        for name, percent in _PERCENTS.items():
            is_coarse = len(references) * (100 - percent) < 100 - 1e-6
            rows.append(
                Row(
                    run,
                    name,
                    flagged(outliers, fitted_detector.threshold(percent)),
                    "too few references for this threshold" if is_coarse else None,
                )
            )
        rows += [
            Row(run, "roc", flagged(outliers, threshold(familiar, 100 - each)), step=each)
            for each in _FALSE_POSITIVE_RATES
        ]
        stored = {
            side: each[:_SCORES_STORED].to("cpu", torch.float64).numpy()
            for side, each in (("familiar", familiar), ("outliers", outliers))
        }
        return Outcome(rows, {"scores": [{"run": run, **stored}]})

    def runs_per_batch(self, data: Data) -> int:
        return 1

    def seconds(self, data: Data, size: Size, generator: Outliers, metric: Detector, runs: int) -> float:
        inputs = min(self.inputs, len(data.test)) + min(metric.references, len(data.train)) / 2
        return 0.01 + inputs * metric.passes() * size.forward_seconds
