"""Read whatever a model returns as scores: one logit for the positive class, or one per class if there are more."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.data.regression import Regression
from dlqa_core.models.user.labels import Labels

FORMS = ("logits", "probabilities", "log_probabilities", "classes", "estimates")
# Half precision leaves probabilities this far outside 0 to 1.
ROUNDING = 1e-3
_TINY = 1e-30


def classes_of(scores: Tensor | NDArray[Any]) -> NDArray[np.int64]:
    """Return the predicted classes: 0 or 1 (positive) for two, and otherwise positions among the labels."""
    values = scores.detach().cpu().numpy() if isinstance(scores, Tensor) else scores
    return (values > 0).astype(np.int64) if values.ndim == 1 else values.argmax(axis=1)


@dataclass(frozen=True)
class ClassOutputReader:
    """A class output reader turns a classifier's outputs into logits. `interpret` chooses one for a model."""

    form: str
    labels: Labels
    class_count: int
    # The class of each output, or of each predicted number. None for a model that predicts the labels themselves.
    order: tuple[int, ...] | None
    # A smaller probability counts as this one. A search needs moderate logits, and an order needs them untied.
    smallest_probability: float = _TINY

    def __call__(self, outputs: Any, rows: int) -> Tensor:
        values = as_array(outputs)
        if len(values) != rows or (values.shape[1] if values.ndim == 2 else None) not in self._widths:
            raise InputError(f"For {rows:,} rows, the model returned something shaped {tuple(values.shape)}.")
        if self.form == "classes":
            return self._from_classes(np.asarray(values.cpu() if isinstance(values, Tensor) else values))
        if self.form == "estimates":
            return self._from_estimates(as_tensor(values).double())
        scores = self._logits(as_tensor(values))
        assert self.order is not None
        if self.class_count == 2:
            logits = scores if scores.ndim == 1 else scores[:, 1] - scores[:, 0]
            # At exactly 0 the model predicts its first class, so turning it round must break the tie the other way.
            return (logits if self.order == (0, 1) else _TINY - logits).float()
        if scores.ndim == 1:
            scores = torch.stack([torch.zeros_like(scores), scores], dim=1)
        if self.order == tuple(range(self.class_count)):
            return scores.float()
        never = scores.detach().amin(dim=1, keepdim=True) + np.log(_TINY)
        order = torch.tensor(self.order, device=scores.device)
        return never.expand(rows, self.class_count).index_copy(1, order, scores).float()

    def numbers(self, scores: Tensor) -> Tensor:
        """Turn its logits back into the model's estimates, or else into the probability of the positive class."""
        if self.form == "estimates" and (threshold := self.labels.threshold):
            return threshold.value + threshold.sign * scores.double()
        if scores.ndim == 1:
            return scores.double().sigmoid()
        return scores.double().softmax(dim=1)[:, list(self.labels.positives)].sum(dim=1)

    @property
    def _widths(self) -> tuple[int | None, ...]:
        """Return the numbers of outputs that it can read. None is one value per row."""
        if self.form in ("classes", "estimates") or self.order is None:
            return (None,)
        return (None, 2) if len(self.order) == 2 else (len(self.order),)

    def _logits(self, scores: Tensor) -> Tensor:
        if self.form == "logits":
            return scores
        probabilities = scores.double().exp() if self.form == "log_probabilities" else scores.double()
        if ((probabilities < -ROUNDING) | (probabilities > 1 + ROUNDING)).any():
            raise InputError(
                f"The model's outputs were taken for {self.form}, but they run from {scores.min():.3g} to "
                f"{scores.max():.3g}. Say what they are with --outputs (or `outputs` in a study file)."
            )
        logs = probabilities.clamp(min=self.smallest_probability).log()
        return logs if logs.ndim == 2 else logs - (1 - probabilities).clamp(min=self.smallest_probability).log()

    def _from_estimates(self, estimates: Tensor) -> Tensor:
        """Return by how much each estimate of the label passes the threshold."""
        threshold = self.labels.threshold
        if threshold is None:
            raise InputError("Estimates need a rule that says which are positive, such as --positive '>=70'.")
        margins = (threshold.sign * (estimates - threshold.value)).float()
        return margins + _TINY * threshold.holds(estimates)

    def _from_classes(self, values: NDArray[Any]) -> Tensor:
        """Turn predicted classes into stand-ins for logits: 1 and -1 for two classes, and one-hot rows for more."""
        index, distinct = pd.factorize(values, use_na_sentinel=False)
        predicted = torch.tensor([self._class_of(each) for each in distinct.tolist()], dtype=torch.long)
        predicted = predicted[torch.from_numpy(index)]
        if self.class_count == 2:
            return 2.0 * predicted - 1
        return torch.nn.functional.one_hot(predicted, self.class_count).float()

    def _class_of(self, value: Any) -> int:
        if self.order is None and (positions := self.labels.positions([value])):
            return int(self.labels.as_classes(np.array(positions), self.class_count)[0])
        if self.order is not None and isinstance(value, int | float) and value in range(len(self.order)):
            return self.order[int(value)]
        known = self.labels.words if self.order is None else list(map(str, range(len(self.order))))
        raise InputError(
            f"The model predicts {value!r}, which is none of: {', '.join(known[:20])}. "
            "If it numbers its classes, give their order with --classes."
        )


def as_array(outputs: Any) -> Any:
    """Return the outputs as a tensor or array shaped (rows,) or (rows, several), or raise `InputError`."""
    if hasattr(outputs, "toarray"):
        outputs = outputs.toarray()
    try:
        values = outputs if isinstance(outputs, Tensor) else np.asarray(outputs)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"The model's outputs cannot be read as an array: {error}") from error
    if values.ndim not in (1, 2):
        shown = f"the shape {tuple(values.shape)}" if values.ndim else f"a single {type(outputs).__name__}"
        raise InputError(f"The model must return one value or one row per input, not {shown}.")
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = pd.DataFrame(values).infer_objects().to_numpy()
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


def as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values
    try:
        return torch.tensor(np.array(values, dtype=float))
    except (ValueError, TypeError) as error:
        raise InputError(f"The model's outputs should be numbers here, but: {error}") from error


class NumberOutputReader:
    """A number output reader takes a model's one output as it is, such as a price or a score."""

    form = "numbers"

    def __call__(self, outputs: Any, rows: int) -> Tensor:
        values = as_array(outputs)
        if tuple(values.shape) != (rows,):
            raise InputError(f"For {rows:,} rows, the model returned something shaped {tuple(values.shape)}.")
        return as_tensor(values).double()

    def numbers(self, scores: Tensor) -> Tensor:
        return scores


class RegressionOutputReader:
    """A regression output reader turns a model's estimates into scaled targets, shaped (rows, outputs).

    `scale` is None for a network that was trained on scaled targets.
    """

    form = "estimates"

    def __init__(self, outputs: int, scale: Regression | None) -> None:
        self._outputs, self._scale = outputs, scale

    def __call__(self, outputs: Any, rows: int) -> Tensor:
        values = as_tensor(outputs)
        if values.shape[:1] != (rows,) or values.numel() != rows * self._outputs:
            raise InputError(
                f"For {rows:,} rows of {self._outputs} targets, the model's output is shaped {tuple(values.shape)}."
            )
        return (self._scale.scaled(values.double()) if self._scale else values).reshape(rows, self._outputs).float()
