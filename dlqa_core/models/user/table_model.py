"""Wrap a model of tables that the user trained, which takes rows in their original units."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from dlqa_core.base.errors import InputError
from dlqa_core.data.names import match_name
from dlqa_core.data.regression import Regression
from dlqa_core.data.table import Split, Table
from dlqa_core.models.base import Network, TrainingSpec
from dlqa_core.models.fitting import fit
from dlqa_core.models.runner import Runner
from dlqa_core.models.space import Recipe
from dlqa_core.models.user.interpreting import interpret
from dlqa_core.models.user.labels import Labels
from dlqa_core.models.user.outputs import ClassOutputReader, RegressionOutputReader

Preprocess = Callable[[pd.DataFrame], Any]

PROBE_ROWS = 2000


class UserModel:
    """A user model turns a DataFrame into scores, whatever kind of model the user gave.

    That may be an `nn.Module`, an object with `predict_proba` or `predict`, or a function of a DataFrame.
    """

    def __init__(
        self,
        model: Any,
        probe: pd.DataFrame,
        labels: Labels | Regression,
        *,
        preprocess: Preprocess | None,
        outputs: str | None,
        wants_confidence: bool = False,
    ) -> None:
        """Try the model on `probe`, to learn how to read its outputs.

        With `wants_confidence`, its probabilities or margins count for more than its own decisions.
        """
        self.runner = Runner(model) if isinstance(model, nn.Module) else None
        self.preprocess, self._model = preprocess, model
        self._predict = getattr(model, "predict_proba", None) or getattr(model, "predict", None) or model
        if wants_confidence and not hasattr(model, "predict_proba") and hasattr(model, "decision_function"):
            self._predict, outputs = model.decision_function, "logits"
        if isinstance(model, type) or not callable(self._predict):
            raise InputError(
                "The model must be a trained nn.Module, an object with predict_proba, or a function of a DataFrame, "
                f"not {'the class ' + model.__name__ if isinstance(model, type) else 'a ' + type(model).__name__}."
            )
        self.reader: ClassOutputReader | RegressionOutputReader
        if isinstance(labels, Regression):
            self.reader = RegressionOutputReader(1, labels)
            self.scores(probe)
        else:
            self._choose_class_reader(probe, labels, outputs)
            if not wants_confidence and hasattr(model, "predict_proba") and hasattr(model, "predict"):
                self._prefer_own_decisions(probe, labels)

    def _choose_class_reader(self, probe: pd.DataFrame, labels: Labels, outputs: str | None) -> None:
        """Choose how to read a classifier's outputs, and check that they are the same on a second call."""
        model = self._model
        if self.runner:
            self.runner.detect_logits(self._inputs(probe))
            outputs = "logits" if self.runner.gives_logits else outputs
        elif hasattr(model, "predict_proba"):
            outputs = outputs or "probabilities"
        with torch.no_grad():
            first, second = (self._outputs(self._inputs(probe))[0] for _ in range(2))
        self.reader = interpret({None: first}, labels, outputs, names=getattr(model, "classes_", None)).reader
        if self.runner is None and outputs is None and self.reader.form == "logits":
            _require_plausible_logits(self.reader(first, len(probe)))
        if not torch.allclose(
            self.reader(first, len(probe)), self.reader(second, len(probe)), atol=1e-4, equal_nan=True
        ):
            raise InputError(
                "The model gives different outputs for the same rows, so chance would pass for discrimination. "
                "Switch off its randomness, such as dropout that ignores evaluation mode."
            )

    def _prefer_own_decisions(self, probe: pd.DataFrame, labels: Labels) -> None:
        """Use `predict` if it disagrees with `predict_proba`.

        A model with a threshold of its own does not always predict its likeliest class.
        """
        decisions = self._model.predict(self._inputs(probe))
        reader = interpret({None: decisions}, labels, "classes").reader
        both = self.scores(probe), reader(decisions, len(probe))
        by_chance, decided = (each > 0 if each.ndim == 1 else each.argmax(dim=1) for each in both)
        if not torch.equal(by_chance, decided):
            self._predict, self.reader = self._model.predict, reader

    def scores(self, frame: pd.DataFrame) -> Tensor:
        with torch.no_grad():
            return self.trace(self._inputs(frame), len(frame))[0]

    def retrained(self, frame: pd.DataFrame, labels: np.ndarray, recipe: Recipe, seed: str) -> "UserModel":
        """Return a copy whose module has been trained further."""
        inputs, successor = self._inputs(frame), copy.copy(self)
        successor.runner = copy.deepcopy(self.runner)
        fit(
            _PreparedInputsNetwork(successor),
            TrainingSpec(recipe, Split(inputs.detach().cpu().numpy(), labels), seed),
            inputs.device,
        )
        return successor

    def trace_frame(self, frame: pd.DataFrame) -> tuple[Tensor, list[Tensor]]:
        return self.trace(self._inputs(frame), len(frame))

    def trace(self, inputs: Any, rows: int) -> tuple[Tensor, list[Tensor]]:
        outputs, layers = self._outputs(inputs)
        return self.reader(outputs, rows), layers

    def _outputs(self, inputs: Any) -> tuple[Any, list[Tensor]]:
        return self.runner(inputs) if self.runner else (self._predict(inputs), [])

    def _inputs(self, frame: pd.DataFrame) -> Any:
        """Convert a frame to what the model takes, after any preprocessing."""
        # A copy, since the user's code may change what it is given.
        inputs = self.preprocess(frame.copy()) if self.preprocess else frame.copy()
        if self.runner:
            return self.runner.as_input(_numbers(inputs))
        if not isinstance(inputs, pd.DataFrame):
            return inputs
        if hasattr(self._model, "feature_names_in_"):
            wanted = list(self._model.feature_names_in_)
            given = [match_name("column that the model needs:", name, map(str, inputs.columns)) for name in wanted]
            return inputs[given].set_axis(wanted, axis=1)
        return inputs.to_numpy() if hasattr(self._model, "n_features_in_") else inputs


class _PreparedInputsNetwork(Network):
    """This network takes the inputs that the user's module takes, so that `fit` can train that module."""

    def __init__(self, own: UserModel) -> None:
        super().__init__()
        self.runner, self._own = own.runner, own

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        return self._own.trace(inputs, len(inputs))


def _require_plausible_logits(scores: Tensor) -> None:
    """Raise `InputError` if scores that were taken for logits do not look like logits.

    Cut at 0, a score from 0 to 100 or a regression on 0 and 1 would hide discrimination, and pass a gate.
    """
    if scores.ndim > 1 or scores.isnan().any():
        return
    mostly_chances = max(((each >= 0) & (each <= 1)).float().mean() for each in (scores, -scores)) > 0.75
    if mostly_chances or min((scores > 0).float().mean(), (scores < 0).float().mean()) < 0.01:
        raise InputError(
            f"It is unclear what the model's outputs are: they run from {scores.min():.3g} to {scores.max():.3g}. "
            "Say so with --outputs, where logits are cut at 0, or give a function that returns the predicted class."
        )


def _numbers(inputs: Any) -> Any:
    if isinstance(inputs, pd.DataFrame):
        inputs = inputs.infer_objects()
        if text := [str(name) for name in inputs if not pd.api.types.is_numeric_dtype(inputs[name])]:
            raise InputError(
                f"An nn.Module takes numbers, but {', '.join(text)} hold text. Give --preprocess (or `preprocess` in a "
                "study file) a function from a DataFrame to the module's input."
            )
        return inputs.to_numpy(float, na_value=np.nan)
    return inputs.toarray() if hasattr(inputs, "toarray") else inputs


class DecodingNetwork(Network):
    """A decoding network takes coded rows, and gives the user's model the real values that the codes stand for.

    `restore_types` makes a decoded frame what the model expects, in its types and its handling of missing values.
    """

    # Making a DataFrame costs as much as thousands of its rows.
    fewest_rows_per_pass = 10_000
    values: Tensor
    slopes: Tensor

    def __init__(self, own: UserModel, table: Table, restore_types: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
        super().__init__()
        self.runner, self._own, self._table, self._restore_types = own.runner, own, table, restore_types
        self.highest, self.is_regression = table.highest.tolist(), bool(table.regression)
        self.is_differentiable = own.runner is not None and own.preprocess is None
        if self.is_differentiable:
            every_code = np.minimum(np.arange(table.highest.max() + 1)[:, None], table.highest)
            values = restore_types(table.decode(every_code)).to_numpy(float, na_value=np.nan)
            self.register_buffer("values", torch.tensor(values), persistent=False)
            self.register_buffer("slopes", torch.tensor(np.nan_to_num(np.gradient(values, axis=0))), persistent=False)

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        # An illegal input is never a finding, but it must not be an error here either.
        codes = torch.minimum(inputs.detach().nan_to_num().round().clamp(min=0), inputs.new_tensor(self.highest)).long()
        if not len(inputs):
            scores, layers = self.trace(inputs.new_zeros(1, inputs.shape[1]))
            return scores[:0], [layer[:0] for layer in layers]
        if self.runner is not None and self.is_differentiable:
            # The second term is zero, and carries the gradient from real units back to codes.
            real = self.values.gather(0, codes) + (inputs - inputs.detach()) * self.slopes.gather(0, codes)
            scores, layers = self._own.trace(self.runner.as_input(real), len(inputs))
        else:
            scores, layers = self._own.trace_frame(self._restore_types(self._table.decode(codes.cpu().numpy())))
        return scores.to(inputs.device), [layer.float() for layer in layers]
