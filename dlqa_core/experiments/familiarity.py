"""Count how many of a generator's failures are on familiar inputs, for any experiment that names a detector."""

from torch import Tensor

from dlqa_core.base.errors import Undefined
from dlqa_core.experiments.outcome import Measure, Row
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector

MEASURES = [
    Measure("familiar_failures", "count", "higher", "familiar failures", ranked=True),
    Measure("familiar_share", "share", "higher", "familiar share"),
]


def measures(detector: Detector | None) -> list[Measure]:
    return MEASURES if detector else []


def rows(
    detector: Detector | None, subject: Subject, failures: Tensor, run: int, scores: Tensor | None = None
) -> list[Row]:
    """Return the count and the share of the failures that are familiar, or nothing without a detector.

    `scores` are the detector's scores of the failures, where they are known already.
    """
    if detector is None:
        return []
    try:
        fitted_detector = detector.fitted(subject)
        count = int(fitted_detector.is_familiar(fitted_detector.scores(failures) if scores is None else scores).sum())
    except Undefined as cause:
        return [Row(run, each.name, None, str(cause)) for each in MEASURES]
    share = (
        Row(run, "familiar_share", count / len(failures))
        if len(failures)
        else Row(run, "familiar_share", None, "no failure was found")
    )
    return [Row(run, "familiar_failures", count), share]
