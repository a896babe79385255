"""A regression's targets are numbers. Inside dlqa they are scaled, so that the training rows' run from -1 to 1."""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError, require, unknown

Task = Literal["classification", "regression"]
Numbers = TypeVar("Numbers", bound=Any)

BANDS = 5
_USUAL_THRESHOLD = 0.25


@dataclass(frozen=True)
class Regression:
    """A regression holds the scaling of its targets, and the error above which a prediction is a fault."""

    centre: float
    half_range: float
    # Scaled. An input is a fault if its mean absolute error over the outputs is larger.
    threshold: float

    @classmethod
    def of(cls, training_targets: NDArray[Any], error_threshold: float | None) -> "Regression":
        """Fit the scaling to the training targets. `error_threshold` is in the targets' own units."""
        low, high = float(training_targets.min()), float(training_targets.max())
        if low == high:
            raise InputError("All the training rows have the same target.")
        half_range = (high - low) / 2
        return cls(low + half_range, half_range, error_threshold / half_range if error_threshold else _USUAL_THRESHOLD)

    def scaled(self, values: Numbers) -> Numbers:
        return (values - self.centre) / self.half_range

    def unscaled(self, values: Numbers) -> Numbers:
        return values * self.half_range + self.centre


def is_regression(task: str, error_threshold: float | None) -> bool:
    """Return whether the task is a regression, after checking it and `error_threshold`."""
    if task not in ("classification", "regression"):
        raise unknown("task", task, ("classification", "regression"), "task")
    if error_threshold is not None:
        require(task == "regression", "error_threshold", "left out, unless the task is regression", error_threshold)
        require(error_threshold > 0, "error_threshold", "above 0", error_threshold)
    return task == "regression"


def as_targets(name: str, values: NDArray[Any]) -> NDArray[np.float64]:
    """Check that the values are finite numbers, and return them shaped (rows, outputs)."""
    if values.dtype.kind not in "uif" or not np.isfinite(values).all():
        raise InputError(f"For regression, {name} must hold finite numbers.")
    return values.reshape(len(values), -1).astype(np.float64)


def bands(targets: NDArray[Any], reference: NDArray[Any]) -> NDArray[np.int64]:
    """Return each target's quantile band among the `reference` targets, by the first output."""
    return np.searchsorted(np.quantile(reference[:, 0], np.arange(1, BANDS) / BANDS), targets[:, 0])
