"""Wrap a model of tables that the user trained, which takes rows in their original units."""

import contextlib
import copy
import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import call_model
from dlqa_core.data.names import match_name
from dlqa_core.data.regression import Regression
from dlqa_core.data.table import Split
from dlqa_core.models.base import Network, TrainingSpec
from dlqa_core.models.fitting import fit
from dlqa_core.models.output_parts import Part, output_part, output_parts
from dlqa_core.models.runner import Runner
from dlqa_core.models.space import Recipe
from dlqa_core.models.user.decisions import Decisions, one_against_rest
from dlqa_core.models.user.interpreting import Interpretation, interpret
from dlqa_core.models.user.labels import Labels
from dlqa_core.models.user.outputs import ClassOutputReader, RegressionOutputReader, classes_of

Preprocess = Callable[[pd.DataFrame], Any]

PROBE_ROWS = 2000
# A call that fails is made again. Where the cause may be the network, it is made after each of these pauses in seconds.
_PAUSES = (0, 0.2, 1.0)


class UserModel:
    """A user model turns a DataFrame into scores, whatever kind of model the user gave.

    That may be an `nn.Module`, an object with `predict_proba`, `decision_function` or `predict`, or a function of a
    DataFrame. `notes` say what was assumed about its outputs, and `doubts` why that may be wrong.
    """

    def __init__(
        self,
        model: Any,
        probe: pd.DataFrame,
        labels: Labels | Regression,
        *,
        preprocess: Preprocess | None,
        outputs: str | None,
        classes: Sequence[object] | None = None,
        truth: NDArray[Any] | None = None,
        wants_confidence: bool = False,
    ) -> None:
        """Try the model on `probe`, to learn how to read its outputs. `classes` and `truth` are as for `interpret`.

        With `wants_confidence`, even the smallest probabilities stay apart.
        """
        self.runner = Runner(model) if isinstance(model, nn.Module) else None
        self.preprocess, self._model = preprocess, model
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self._part: Part = None
        self._decisions: Decisions | None = None
        self._follows_decisions = False
        methods = ["predict"] if isinstance(labels, Regression) else ["predict_proba", "decision_function", "predict"]
        method = next((name for name in methods if hasattr(model, name) and not self.runner), None)
        self._score = getattr(model, method) if method else model
        if isinstance(model, type) or not callable(self._score):
            raise InputError(
                "The model must be a trained nn.Module, an object with predict_proba, or a function of a DataFrame, "
                f"not {'the class ' + model.__name__ if isinstance(model, type) else 'a ' + type(model).__name__}."
            )
        if self.runner:
            self.runner.avoid_lone_rows()
        self.reader: ClassOutputReader | RegressionOutputReader
        if isinstance(labels, Regression):
            self.reader = RegressionOutputReader(1, labels)
        else:
            self.reader = self._class_reader(probe, labels, method, outputs, classes, truth)
            if wants_confidence:
                self.reader = dataclasses.replace(self.reader, smallest_probability=1e-300)
                self._follows_decisions = self._decisions is not None
        if not torch.allclose(self.scores(probe), self.scores(probe), atol=1e-4, equal_nan=True):
            raise InputError(
                "The model gives different outputs for the same rows, so chance would pass for discrimination. "
                "Switch off its randomness, such as dropout that ignores evaluation mode."
            )

    def _class_reader(
        self,
        probe: pd.DataFrame,
        labels: Labels,
        method: str | None,
        outputs: str | None,
        classes: Sequence[object] | None,
        truth: NDArray[Any] | None,
    ) -> ClassOutputReader:
        """Choose how to read a classifier's outputs, and check that against its own `predict`."""
        names = getattr(self._model, "classes_", None)
        if method == "decision_function" and getattr(_last_step(self._model), "decision_function_shape", "") == "ovo":
            self._score = lambda inputs: one_against_rest(self._model.decision_function(inputs))
        form = {"predict_proba": outputs or "probabilities", "decision_function": "logits"}.get(method or "", outputs)
        if self.runner:
            parts: dict[Part, Any] = dict(self.runner.output_parts(self._inputs(probe)))
        else:
            parts = output_parts(self._ask(self._score, probe), len(probe))
        found = interpret(parts, labels, form, names=names, classes=classes, truth=truth)
        if self.runner:
            self.runner.part = found.part
            self.runner.detect_logits(self._inputs(probe))
            if self.runner.gives_logits:
                found.reader = dataclasses.replace(found.reader, form="logits")
        else:
            self._part = found.part
            scores = found.reader(parts[found.part], len(probe))
            if form is None and found.reader.form == "logits":
                _require_plausible_logits(scores)
            if method in ("predict_proba", "decision_function") and hasattr(self._model, "predict"):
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
        predictions, reader = self._ask(self._model.predict, probe), found.reader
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
        self._follows_decisions = bool((classes_of(scores) != decided).any())
        if self._follows_decisions:
            found.notes.append(
                "The model's `predict` does not always give its likeliest class, so `predict` was tested."
            )

    @property
    def has_own_decisions(self) -> bool:
        return self._decisions is not None

    def decisions(self, frame: pd.DataFrame) -> Tensor:
        """Return scores that give the classes which the model really predicts, and that may tell no more than that."""
        if self._decisions is None:
            return self.scores(frame)
        return self._read(self._decisions.reader, self._model.predict, frame)

    def scores(self, frame: pd.DataFrame) -> Tensor:
        with torch.no_grad():
            return self.trace_frame(frame)[0]

    def trace_frame(self, frame: pd.DataFrame) -> tuple[Tensor, list[Tensor]]:
        if self.runner:
            return self.trace(self._inputs(frame), len(frame))
        scores = self._read(self.reader, self._score, frame, self._part)
        if self._decisions and self._follows_decisions:
            scores = self._decisions.imposed_on(scores, classes_of(self.decisions(frame)))
        return scores, []

    def trace(self, inputs: Tensor, rows: int) -> tuple[Tensor, list[Tensor]]:
        """Run the user's module on inputs that are ready for it."""
        assert self.runner is not None
        outputs, layers = self.runner(inputs)
        return self.reader(outputs, rows), layers

    def _read(
        self, reader: Callable[[Any, int], Tensor], function: Any, frame: pd.DataFrame, part: Part = None
    ) -> Tensor:
        # A final `squeeze` would take the batch dimension from a lone row.
        rows = frame.iloc[[0, 0]] if len(frame) == 1 else frame
        if len(frame) == 1 and isinstance(frame.index, pd.RangeIndex):
            rows = rows.reset_index(drop=True)
        return reader(output_part(self._ask(function, rows), part), len(rows))[: len(frame)]

    def _ask(self, function: Any, frame: pd.DataFrame) -> Any:
        """Call the model, and call it again if it fails, so that a passing fault is taken for no more than that."""
        for attempt, pause in enumerate(_PAUSES):
            try:
                return call_model(function, self._inputs(frame))
            except InputError:
                raise
            except Exception as error:
                if attempt and not isinstance(error, OSError):
                    raise
            time.sleep(pause)
        return call_model(function, self._inputs(frame))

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
        if not isinstance(inputs, pd.DataFrame):
            return inputs
        if hasattr(self._model, "feature_names_in_"):
            wanted = list(self._model.feature_names_in_)
            names = dict(zip(map(str, inputs.columns), inputs.columns, strict=True))
            given = [
                name if name in names else match_name("column that the model needs:", name, names) for name in wanted
            ]
            return inputs[[names[each] for each in given]].set_axis(wanted, axis=1)
        return inputs.to_numpy() if hasattr(self._model, "n_features_in_") else inputs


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
        kinds = {name: getattr(kind, "categories", kind) for name, kind in inputs.dtypes.items()}
        if text := [str(name) for name, kind in kinds.items() if not pd.api.types.is_numeric_dtype(kind)]:
            raise InputError(
                f"An nn.Module takes numbers, but {', '.join(text)} hold text. Give --preprocess (or `preprocess` in a "
                "study file) a function from a DataFrame to the module's input."
            )
        return inputs.to_numpy(float, na_value=np.nan)
    return inputs.toarray() if hasattr(inputs, "toarray") else inputs
