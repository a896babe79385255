"""Tell an audit's familiar failures from its unfamiliar ones."""

from dlqa_core.base.errors import Undefined
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector, FittedDetector


def fit_detector(subject: Subject, detector: Detector | None) -> tuple[FittedDetector | None, list[str]]:
    """Fit the detector, if any, and return it with a note on what familiar means or on why it cannot be told."""
    if detector is None:
        return None, []
    detector.check(subject.data)
    try:
        fitted = detector.fitted(subject)
        count = len(fitted.references)
    except Undefined as cause:
        why = str(cause).removeprefix("skipped: ").replace(detector.name, "the detector of strange inputs")
        return None, [f"Failures that look like real inputs cannot be told from others: {why}."]
    return fitted, [
        f"A failure is familiar if it is no stranger than {detector.percentile:g}% of {count:,} real inputs, by the "
        "score that --detector names. A familiar one could happen in use, where the others may never come up."
    ]
