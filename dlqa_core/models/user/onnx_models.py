"""Run a model from an ONNX file, on a table or on images, with onnxruntime."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import blaming
from dlqa_core.data.names import match_name

_TYPES = {"float": "float32", "double": "float64", "string": "object"}
# As skl2onnx and onnxmltools name a classifier's predicted class.
_LABEL_OUTPUTS = ("label", "output_label")
_CHANNELS = (1, 3)
_FATAL_ERRORS_ONLY = 4


def load_onnx(path: Path) -> "OnnxModel":
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(f"{path} needs onnxruntime. Install it, or dlqa with its extra `onnx`.") from error
    options = onnxruntime.SessionOptions()
    # Its errors are raised as well as logged.
    options.log_severity_level = _FATAL_ERRORS_ONLY
    with blaming(f"Loading {path}"):
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_outputs()]
    return OnnxClassifier(session) if len(names) == 2 and names[0] in _LABEL_OUTPUTS else OnnxModel(session)


class OnnxModel:
    """An ONNX model is a function of a DataFrame, an array or a tensor of images."""

    def __init__(self, session: Any) -> None:
        self._session, self._inputs = session, session.get_inputs()
        self._outputs = [each.name for each in session.get_outputs()]

    @property
    def takes_bytes(self) -> bool:
        return bool(self._inputs[0].type == "tensor(uint8)")

    @property
    def takes_one_array(self) -> bool:
        return len(self._inputs) == 1 and self._inputs[0].shape[1:] not in ([], [1])

    def __call__(self, rows: Any) -> Any:
        outputs = self._run(rows, self._outputs)
        return outputs[0] if len(outputs) == 1 else dict(zip(self._outputs, outputs, strict=True))

    def _run(self, rows: Any, outputs: list[str]) -> list[Any]:
        feed, size = self._feed(rows), next(iter(self._inputs[0].shape), None)
        count = len(next(iter(feed.values())))
        if not isinstance(size, int):
            size = count
        # A file with a fixed batch size gets whole batches, of which the last is padded with copies of a row.
        batches = np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)
        answers = [self._session.run(outputs, {name: each[own] for name, each in feed.items()}) for own in batches]
        if size == 1 and isinstance(rows, Tensor) and rows.ndim == 4:
            # A final `squeeze` takes the batch dimension from a lone image.
            answers = [[each if np.shape(each)[:1] == (1,) else each[None] for each in own] for own in answers]
        return [_joined(list(each))[:count] for each in zip(*answers, strict=True)]

    def _feed(self, rows: Any) -> dict[str, NDArray[Any]]:
        """Give each input its values: all the columns if there is one input, and else the column of its name."""
        first = self._inputs[0]
        if isinstance(rows, dict):
            return {each.name: _typed(rows[each.name], each) for each in self._inputs}
        if not isinstance(rows, pd.DataFrame):
            values = rows.detach().cpu().numpy() if isinstance(rows, Tensor) else rows
            if values.ndim == 4 and first.shape[-1] in _CHANNELS and first.shape[1] not in _CHANNELS:
                values = values.transpose(0, 2, 3, 1)
            return {first.name: _typed(values.toarray() if hasattr(values, "toarray") else values, first)}
        # skl2onnx puts an underscore for whatever may not stand in a name.
        columns = {re.sub(r"\W", "_", str(name)): name for name in rows} | {str(name): name for name in rows}
        if len(self._inputs) > 1 or (first.name in columns and first.shape[1:] in ([], [1])):
            names = [match_name("column that the model needs:", each.name, columns) for each in self._inputs]
            return {
                each.name: _typed(rows[[columns[name]]], each) for each, name in zip(self._inputs, names, strict=True)
            }
        if isinstance(width := first.shape[-1], int) and width != rows.shape[1]:
            raise InputError(
                f"The ONNX model takes {width} columns, but would get {rows.shape[1]}: "
                f"{', '.join(map(str, rows.columns[:30]))}. Leave columns out with --drop, or give --preprocess."
            )
        return {first.name: _typed(rows, first)}


class OnnxClassifier(OnnxModel):
    """An ONNX classifier gives a predicted class, and then scores, like the estimator that it was made from."""

    def __call__(self, rows: Any) -> Any:
        return self._run(rows, self._outputs[1:])[0]

    def predict(self, rows: Any) -> Any:
        return self._run(rows, self._outputs[:1])[0]


def _typed(values: Any, wanted: Any) -> NDArray[Any]:
    """Return the values in the type, and with the number of dimensions, of one of the model's inputs."""
    name = wanted.type.removeprefix("tensor(").removesuffix(")")
    kind = np.dtype(_TYPES.get(name, name))
    if isinstance(values, pd.DataFrame):
        if name != "string" and (text := list(values.select_dtypes(["str", "string"]).columns)):
            raise InputError(
                f"The ONNX model takes numbers, but {', '.join(map(str, text))} hold text. Give --preprocess."
            )
        values = values.astype("str").fillna("") if name == "string" else values.to_numpy(float, na_value=np.nan)
    values = np.asarray(values)
    if kind.kind in "iub" and values.dtype.kind == "f":
        if np.isnan(values).any():
            raise InputError(f"The ONNX model's input {wanted.name} takes whole numbers, and no missing value.")
        values = values.round()
    return values.astype(kind).ravel() if len(wanted.shape) == 1 else values.astype(kind)


def _joined(batches: list[Any]) -> Any:
    """Join one output's batches. skl2onnx gives probabilities as a dict for each row, which become a DataFrame."""
    if isinstance(batches[0], list):
        return pd.DataFrame([row for batch in batches for row in batch])
    return np.concatenate(batches)
