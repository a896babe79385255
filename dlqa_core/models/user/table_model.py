"""Wrap a model of tables that the user trained, which takes rows in their original units."""

import contextlib
import copy
import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import call_model
from dlqa_core.data.regression import Regression
from dlqa_core.data.table import Split
from dlqa_core.models.base import Network, TrainingSpec
from dlqa_core.models.fitting import fit
from dlqa_core.models.output_parts import Part, output_part, output_parts
from dlqa_core.models.runner import Runner
from dlqa_core.models.space import Recipe
from dlqa_core.models.user.calling import ModelCaller, joined
from dlqa_core.models.user.decisions import Decisions, one_against_rest
from dlqa_core.models.user.feature_names import takes_columns_by_position, with_own_columns
from dlqa_core.models.user.interpreting import Interpretation, interpret
from dlqa_core.models.user.labels import Labels
from dlqa_core.models.user.onnx_models import OnnxClassifier
from dlqa_core.models.user.outputs import (
    ClassOutputReader,
    NumberOutputReader,
    RegressionOutputReader,
    as_array,
    as_tensor,
    classes_of,
)
from dlqa_core.models.user.predicted_labels import UnknownLabels
from dlqa_core.models.user.records import from_records

Preprocess = Callable[[pd.DataFrame], Any]

PROBE_ROWS = 2000
_MOST_NAMED = 30
_PROBABILITY_FORMS = ("logits", "probabilities", "log_probabilities")


class UserModel:
    """A user model turns a DataFrame into scores, whatever kind of model the user gave.

    That may be an `nn.Module`, an object with `predict_proba`, `decision_function` or `predict`, or a function of a
    DataFrame. `notes` say what was assumed about its outputs, and `doubts` why that may be wrong.
    """

    def __init__(
        self,
        model: Any,
        probe: pd.DataFrame,
        labels: Labels | UnknownLabels | Regression | None,
        *,
        preprocess: Preprocess | None,
        outputs: str | None,
        classes: Sequence[object] | None = None,
        truth: NDArray[Any] | None = None,
        wants_confidence: bool = False,
        wants_number: bool = False,
        caller: ModelCaller | None = None,
        device: torch.device | None = None,
    ) -> None:
        """Try the model on `probe`, to learn how to read its outputs. `classes` and `truth` are as for `interpret`.

        With `wants_confidence`, even the smallest probabilities stay apart. With `wants_number`, or with no `labels`,
        one output that is no probability is taken as it is.
        """
        self.runner = Runner(model, device) if isinstance(model, nn.Module) else None
        self.preprocess, self._model, self.caller = preprocess, model, caller or ModelCaller()
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self._part: Part = None
        self._guesses_logits = False
        self._decisions: Decisions | None = None
        # Whether `predict` decides the classes in its scores.
        self.follows_decisions = False
        methods = ["predict_proba", "decision_function", "predict"]
        if labels is None or isinstance(labels, Regression):
            methods = ["predict"]
        method = next((name for name in methods if hasattr(model, name) and not self.runner), None)
        self._score = getattr(model, method) if method else model
        if method == "predict" and hasattr(model, "inplace_predict"):  # an XGBoost booster's takes only a DMatrix
            self._score = model.inplace_predict
        if isinstance(model, OnnxClassifier) and len(methods) > 1:
            self._score, method = model, "__call__"
        if isinstance(model, type) or not callable(self._score):
            raise InputError(
                "The model must be a trained nn.Module, an object with predict_proba, or a function of a DataFrame, "
                f"not {'the class ' + model.__name__ if isinstance(model, type) else 'a ' + type(model).__name__}."
            )
        if self.runner:
            self.runner.most_rows = min(self.runner.most_rows, self.caller.rows_per_call or sys.maxsize)
            if self.runner.most_rows > 1:
                self.runner.avoid_lone_rows()
        if method == "decision_function" and getattr(_last_step(model), "decision_function_shape", "") == "ovo":
            self._score = lambda inputs: one_against_rest(model.decision_function(inputs))
        self.reader: ClassOutputReader | RegressionOutputReader | NumberOutputReader
        parts = {} if isinstance(labels, Regression) else self._parts(probe)
        if isinstance(labels, Regression):
            self.reader = RegressionOutputReader(1, labels)
        elif labels is None or (wants_number and not _are_about_classes(parts, labels)):
            if len(parts) > 1:
                raise InputError("To have its number audited, the model must return one array, not several.")
            self.reader, self._part = NumberOutputReader(), next(iter(parts))
            if self.runner:
                self.runner.part = self._part
        else:
            self.reader = self._class_reader(probe, parts, labels, method, outputs, classes, truth)
            if wants_number and self.reader.form == "classes":
                if not self.reader.labels.threshold:
                    raise InputError("--tolerance is for a model that returns a number, but this one returns classes.")
                self.reader = ClassOutputReader("estimates", self.reader.labels, 2, (0, 1))
            if wants_confidence:
                self.reader = dataclasses.replace(self.reader, smallest_probability=1e-300)
                self.follows_decisions = self._decisions is not None
        self.gives_probabilities = self.reader.form in _PROBABILITY_FORMS and method != "decision_function"
        if preprocess is None and (self.runner or takes_columns_by_position(model)):
            names = ", ".join(map(str, probe.columns[:_MOST_NAMED])) + ", ..." * (probe.shape[1] > _MOST_NAMED)
            self.notes.append(f"The model knows its columns only by position, and got them in this order: {names}.")
        is_read = parts and not self.runner and not self.follows_decisions
        self.probe_scores = self.reader(parts[self._part], len(probe)) if is_read else self.scores(probe)
        if not torch.allclose(self.probe_scores, self.scores(probe), atol=1e-4, equal_nan=True):
            raise InputError(
                "The model gives different outputs for the same rows, so chance would pass for discrimination. "
                "Switch off its randomness, such as dropout that ignores evaluation mode."
            )

    def _parts(self, probe: pd.DataFrame) -> dict[Part, Any]:
        if self.runner:
            self.caller.spend(len(probe))
            return dict(self.runner.output_parts(self._inputs(probe)))
        batches = [output_parts(self._ask(self._score, each), len(each)) for each in self.caller.batches(probe)]
        return {part: joined([each[part] for each in batches]) for part in batches[0]}

    def _class_reader(
        self,
        probe: pd.DataFrame,
        parts: dict[Part, Any],
        labels: Labels | UnknownLabels,
        method: str | None,
        outputs: str | None,
        classes: Sequence[object] | None,
        truth: NDArray[Any] | None,
    ) -> ClassOutputReader:
        """Choose how to read a classifier's outputs, and check that against its own `predict`."""
        names = getattr(self._model, "classes_", None)
        if isinstance(labels, UnknownLabels):
            labels, truth = labels.of_model(parts, names if classes is None else classes), None
            if labels.threshold and names is None:
                outputs = outputs or "estimates"
        form = {"predict_proba": outputs or "probabilities", "decision_function": "logits"}.get(method or "", outputs)
        found = interpret(parts, labels, form, names=names, classes=classes, truth=truth)
        if self.runner:
            self.runner.part = found.part
            if found.reader.form != "estimates":
                self.caller.spend(min(len(probe), self.runner.most_rows))
                self.runner.detect_logits(self._inputs(probe))
            if self.runner.gives_logits:
                found.reader = dataclasses.replace(found.reader, form="logits")
        else:
            self._part = found.part
            scores = found.reader(parts[found.part], len(probe))
            self._guesses_logits = form is None and found.reader.form == "logits"
            self.require_plausible(scores)
            if method not in (None, "predict") and hasattr(self._model, "predict"):
                self._compare_with_predict(probe, scores, found, classes, truth)
        self.notes += found.notes
        self.doubts += found.doubts
        return found.reader

    def _compare_with_predict(
        self,
        probe: pd.DataFrame,
        scores: Tensor,
        found: Interpretation,
        classes: Sequence[object] | None,
        truth: NDArray[Any] | None,
    ) -> None:
        """Let `predict` decide the classes, since a model with its own threshold does not predict the likeliest."""
        predictions, reader = self._outputs(self._model.predict, probe), found.reader
        # It may predict the labels themselves, or number the classes as the outputs do.
        by_number = dataclasses.replace(reader, form="classes")
        with contextlib.suppress(InputError):
            own = interpret({None: predictions}, reader.labels, "classes", classes=classes, truth=truth)
            if own.reader.order is None and own.reader.class_count == reader.class_count:
                by_number, found.doubts = own.reader, own.doubts
        try:
            decided = classes_of(by_number(predictions, len(probe)))
        except InputError:
            if np.asarray(predictions).dtype.kind == "f":  # as in Keras, where `predict` gives probabilities too
                return
            raise
        self._decisions = Decisions.fitted(by_number, scores, decided)
        self.follows_decisions = bool((classes_of(scores) != decided).any())
        if self.follows_decisions:
            found.notes.append(
                "The model's `predict` does not always give its likeliest class, so `predict` was tested."
            )

    def require_plausible(self, scores: Tensor) -> None:
        """Raise `InputError` if these scores show that outputs which were taken for logits are none."""
        if self._guesses_logits:
            _require_plausible_logits(scores)

    @property
    def has_own_decisions(self) -> bool:
        return self._decisions is not None

    def decisions(self, frame: pd.DataFrame) -> Tensor:
        """Return scores that give the classes which the model really predicts, and that may tell no more than that."""
        if self._decisions is None:
            return self.scores(frame)
        return self._decisions.reader(self._outputs(self._model.predict, frame), len(frame))

    def numbers(self, frame: pd.DataFrame) -> Tensor:
        """Return the model's one number for each row: its score, or its probability of the positive class."""
        assert not isinstance(self.reader, RegressionOutputReader)
        if self.runner:
            return self.reader.numbers(self.scores(frame))
        return self.reader.numbers(self.reader(self._outputs(self._score, frame, self._part), len(frame)))

    def scores(self, frame: pd.DataFrame) -> Tensor:
        with torch.no_grad():
            return self.trace_frame(frame)[0]

    def trace_frame(self, frame: pd.DataFrame) -> tuple[Tensor, list[Tensor]]:
        if self.runner:
            return self.trace(self._inputs(frame), len(frame))
        scores = self.reader(self._outputs(self._score, frame, self._part), len(frame))
        if self._decisions and self.follows_decisions:
            scores = self._decisions.imposed_on(scores, classes_of(self.decisions(frame)))
        return scores, []

    def trace(self, inputs: Tensor, rows: int) -> tuple[Tensor, list[Tensor]]:
        """Run the user's module on inputs that are ready for it."""
        assert self.runner is not None
        self.caller.spend(rows)
        outputs, layers = self.runner(inputs)
        return self.reader(outputs, rows), layers

    def _outputs(self, function: Any, frame: pd.DataFrame, part: Part = None) -> Any:
        """Return one part of the function's outputs for all the rows."""
        if len(frame) > 1 or self.caller.rows_per_call == 1:
            return joined([output_part(self._ask(function, each), part) for each in self.caller.batches(frame)])
        # A final `squeeze` would take the batch dimension from a lone row.
        twice = frame.iloc[[0, 0]]
        twice = twice.reset_index(drop=True) if isinstance(frame.index, pd.RangeIndex) else twice
        return as_array(self._outputs(function, twice, part))[:1]

    @torch.no_grad()
    def _ask(self, function: Any, batch: pd.DataFrame) -> Any:
        return self.caller.call(lambda rows: from_records(call_model(function, self._inputs(rows))), batch)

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

    def _inputs(self, frame: pd.DataFrame) -> Any:
        """Convert a frame to what the model takes, after any preprocessing."""
        # A copy, since the user's code may change what it is given.
        inputs = call_model(self.preprocess, frame.copy()) if self.preprocess else frame.copy()
        if self.runner:
            return call_model(self.runner.as_input, _numbers(inputs))
        return with_own_columns(self._model, inputs) if isinstance(inputs, pd.DataFrame) else inputs


class _PreparedInputsNetwork(Network):
    """This network takes the inputs that the user's module takes, so that `fit` can train that module."""

    def __init__(self, own: UserModel) -> None:
        super().__init__()
        self.runner, self._own = own.runner, own

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        return self._own.trace(inputs, len(inputs))


def _last_step(model: Any) -> Any:
    """Return the estimator at the heart of a scikit-learn pipeline or parameter search."""
    model = getattr(model, "best_estimator_", model)
    return _last_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def _are_about_classes(parts: dict[Part, Any], labels: Labels | UnknownLabels) -> bool:
    """Return whether outputs that are audited as numbers also decide classes: by a threshold, or as probabilities."""
    values = as_array(next(iter(parts.values())))
    if len(parts) > 1 or values.ndim > 1:
        return True
    if isinstance(labels, UnknownLabels) and not labels.positives:
        return False
    numbers = as_tensor(values)
    return bool(labels.threshold) or bool(((numbers >= 0) & (numbers <= 1)).all())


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
            "Say so with --outputs, where logits are cut at 0, or give a function that returns the predicted class. "
            "To audit a score or a regression, give --tolerance."
        )


def _numbers(inputs: Any) -> Any:
    if isinstance(inputs, pd.DataFrame):
        inputs = inputs.infer_objects()
        kinds = {name: getattr(kind, "categories", kind) for name, kind in inputs.dtypes.items()}
        if text := [str(name) for name, kind in kinds.items() if not pd.api.types.is_numeric_dtype(kind)]:
            raise InputError(
                f"An nn.Module takes numbers, but {', '.join(text)} hold text. Give --preprocess (or `preprocess` in a "
                "study file) a function from a DataFrame to the module's input."
            )
        return inputs.to_numpy(float, na_value=np.nan)
    return inputs.toarray() if hasattr(inputs, "toarray") else inputs
