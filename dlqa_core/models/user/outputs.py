"""Read whatever a model returns as scores: one logit for the positive class, or one per class if there are more."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dlqa_core.base.errors import InputError, unknown
from dlqa_core.data.names import spelling
from dlqa_core.data.regression import Regression

FORMS = ("logits", "probabilities", "log_probabilities", "classes")

_ROUNDING = 1e-3
_SMALLEST_PROBABILITY = 1e-30
_FALSE_AND_TRUE = [["0", "1"], ["false", "true"], ["-1", "1"]]


def _key(value: object) -> str:
    return spelling(value).strip().casefold()


@dataclass(frozen=True)
class Labels:
    """`Labels` holds the label's values in sorted order, and the position of the positive one."""

    words: tuple[str, ...]
    positive: int

    def positions(self, values: Sequence[object]) -> list[int] | None:
        """Return each value's position among the labels, or None unless every one of them is a label."""
        known = {_key(word): position for position, word in enumerate(self.words)}
        return [known[_key(value)] for value in values] if all(_key(value) in known for value in values) else None

    @property
    def positive_is_first(self) -> bool:
        """Return whether the user calls the first of two labels such as 0 and 1 positive.

        With such labels, a model's output is about the second, whichever the user calls positive.
        """
        return self.positive == 0 and list(map(_key, self.words)) in _FALSE_AND_TRUE


class ClassOutputReader:
    """A class output reader turns a classifier's logits, probabilities or predicted classes into scores.

    Unless `form` says which they are, that is guessed once from `probe`, the outputs for real rows. `names` are the
    classes of the outputs' columns, if the model says.
    """

    def __init__(self, probe: Any, labels: Labels, form: str | None, names: Sequence[object] | None) -> None:
        if form is not None and form not in FORMS:
            raise unknown("form of outputs", form, FORMS)
        values, self._labels = _as_array(probe), labels
        self.form = form or self._guess(values)
        names = list(probe.columns) if isinstance(probe, pd.DataFrame) else names
        self._order = labels.positions(names) if names is not None and values.ndim == 2 else None
        if self.form == "classes":
            distinct = pd.unique(np.asarray(values).ravel()).tolist()
            self._predicts_labels = labels.positions(distinct) is not None
            is_binary = len(labels.words) == 2 or (not self._predicts_labels and set(distinct) <= {0, 1})
            self.class_count = 2 if is_binary else len(labels.words)
        else:
            self.class_count = 2 if values.ndim == 1 else values.shape[1]
        if self.class_count not in (2, len(labels.words)) and self._order is None:
            raise InputError(
                f"The model gives {self.class_count} outputs, but the label has {len(labels.words)} values."
            )
        if self._order is not None and len(labels.words) > 2:
            self.class_count = len(labels.words)

    def _guess(self, values: Any) -> str:
        if not isinstance(values, Tensor) and values.dtype.kind != "f":
            return "classes"
        numbers = values.detach().cpu() if isinstance(values, Tensor) else torch.tensor(values.copy())
        if not numbers.is_floating_point():
            return "classes"
        in_unit_range = bool(((numbers >= -_ROUNDING) & (numbers <= 1 + _ROUNDING)).all())
        if numbers.ndim == 2:
            return "probabilities" if in_unit_range and (numbers.sum(dim=1) - 1).abs().max() < 0.05 else "logits"
        if in_unit_range:
            return "probabilities"
        return "classes" if self._labels.positions(numbers.unique().tolist()) else "logits"

    def __call__(self, outputs: Any, rows: int) -> Tensor:
        values = _as_array(outputs)
        if len(values) != rows or (self.form == "classes" and values.ndim != 1):
            raise InputError(f"For {rows:,} rows, the model returned something shaped {tuple(values.shape)}.")
        if self.form == "classes":
            return self._from_classes(np.asarray(values.cpu() if isinstance(values, Tensor) else values))
        scores = values if isinstance(values, Tensor) else torch.tensor(np.array(values, dtype=float))
        if self.form != "logits":
            scores = self._from_probabilities(
                scores.double().exp() if self.form == "log_probabilities" else scores.double()
            )
        if self._order is not None:
            by_label = scores.new_full((rows, len(self._labels.words)), np.log(_SMALLEST_PROBABILITY))
            scores = by_label.index_copy(1, torch.tensor(self._order, device=scores.device), scores)
            if self.class_count == 2:
                return (scores[:, self._labels.positive] - scores[:, 1 - self._labels.positive]).float()
        if self.class_count > 2:
            return scores.float()
        logits = scores if scores.ndim == 1 else scores[:, 1] - scores[:, 0]
        # At exactly 0 the model predicts its first class, so turning it round must break the tie the other way.
        return (_SMALLEST_PROBABILITY - logits if self._labels.positive_is_first else logits).float()

    def _from_probabilities(self, probabilities: Tensor) -> Tensor:
        if ((probabilities < -_ROUNDING) | (probabilities > 1 + _ROUNDING)).any():
            raise InputError(
                f"The model's outputs were taken for {self.form}, but they run from {probabilities.min():.3g} to "
                f"{probabilities.max():.3g}. Say what they are with --outputs (or `outputs` in a study file)."
            )
        logs = probabilities.clamp(min=_SMALLEST_PROBABILITY).log()
        return logs if logs.ndim == 2 else logs - (1 - probabilities).clamp(min=_SMALLEST_PROBABILITY).log()

    def _from_classes(self, values: np.ndarray) -> Tensor:
        index, distinct = pd.factorize(values, use_na_sentinel=False)
        labels, distinct = self._labels, distinct.tolist()
        positions = labels.positions(distinct) if self._predicts_labels else None
        if positions is None:
            if not set(distinct) <= set(range(self.class_count)):
                strange = next(each for each in distinct if each not in range(self.class_count))
                raise InputError(f"The model predicts {strange!r}, which is none of: {', '.join(labels.words)}.")
            positions = [int(each) for each in distinct]
            if self.class_count == 2:
                positions = [labels.positive if each != labels.positive_is_first else -1 for each in positions]
        predicted = torch.tensor(positions, dtype=torch.long)[torch.from_numpy(index)]
        if self.class_count == 2:
            return torch.where(predicted == labels.positive, 1.0, -1.0)
        return torch.nn.functional.one_hot(predicted, self.class_count).float()


def _as_array(outputs: Any) -> Any:
    values = outputs if isinstance(outputs, Tensor) else np.asarray(outputs)
    if values.ndim not in (1, 2):
        raise InputError(f"The model must return one value or one row per input, not the shape {tuple(values.shape)}.")
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = pd.DataFrame(values).infer_objects().to_numpy()
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


class RegressionOutputReader:
    """A regression output reader turns a model's estimates into scaled targets, shaped (rows, outputs).

    `scale` is None for a network that was trained on scaled targets.
    """

    form = "estimates"

    def __init__(self, outputs: int, scale: Regression | None) -> None:
        self._outputs, self._scale = outputs, scale

    def __call__(self, outputs: Any, rows: int) -> Tensor:
        values = outputs if isinstance(outputs, Tensor) else torch.tensor(np.array(outputs, dtype=float))
        if len(values) != rows or values.numel() != rows * self._outputs:
            raise InputError(
                f"For {rows:,} rows of {self._outputs} targets, the model's output is shaped {tuple(values.shape)}."
            )
        return (self._scale.scaled(values.double()) if self._scale else values).reshape(rows, self._outputs).float()
