"""Write a dataset into a result folder, so that its findings and models can be used without the original.

A table is stored whole, as codes. Of images, only the few with which a model is tried are stored.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy

from dlqa_core.base.errors import InputError
from dlqa_core.data.images import Data, Images
from dlqa_core.data.regression import Regression
from dlqa_core.data.stored_coding import read_column, table_of_coding, written_coding, written_column
from dlqa_core.data.table import ON_FIRST_USE, Split

_PROBE_IMAGES = 64


def data_file(data: Data) -> bytes:
    """Return the content of a safetensors file that holds the data."""
    about: dict[str, Any]
    if isinstance(data, Images):
        probe = data.test.take(np.arange(min(_PROBE_IMAGES, len(data.test))))
        arrays = {"test_inputs": probe.inputs, "test_labels": probe.labels}
        about = {"label": written_column(data.label), "bounds": data.bounds, "epsilon": data.epsilon}
        about["regression"] = data.regression and vars(data.regression)
    else:
        arrays = {"positions": data.positions}
        for name, split in (("train", data.train), ("test", data.test)):
            arrays |= {f"{name}_inputs": split.inputs, f"{name}_labels": split.labels}
        originals = {name: (at, pd.Series(values).tolist()) for name, (at, values) in (data.originals or {}).items()}
        about = written_coding(data) | {"frozen": data.frozen, "label_bias_range": data.label_bias_range}
        about["originals"] = originals
    arrays = {name: np.ascontiguousarray(each) for name, each in arrays.items()}
    return safetensors.numpy.save(arrays, {"data": json.dumps(about, default=str)})


def read_data_file(path: Path) -> Data:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()["data"])
        arrays = safetensors.numpy.load_file(path)
        data = _table(about, arrays) if "columns" in about else _images(about, arrays)
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged. Running the study again writes it anew.") from error
    if "identity" in about and data.identity != about["identity"]:
        raise InputError(f"{path} is damaged. Running the study again writes it anew.")
    return data


def _table(about: dict[str, Any], arrays: dict[str, Any]) -> Data:
    return dataclasses.replace(
        table_of_coding(about),
        train=Split(arrays["train_inputs"], arrays["train_labels"]),
        test=Split(arrays["test_inputs"], arrays["test_labels"]),
        test_clusters=ON_FIRST_USE,
        positions=arrays["positions"],
        frozen=tuple(about["frozen"]),
        label_bias_range=tuple(about["label_bias_range"]),
        originals={name: (at, pd.Series(values).array) for name, (at, values) in about["originals"].items()} or None,
    )


def _images(about: dict[str, Any], arrays: dict[str, Any]) -> Data:
    probe = Split(arrays["test_inputs"], arrays["test_labels"])
    return Images(
        label=read_column(about["label"]),
        attribute=None,
        train=probe,
        test=probe,
        bounds=tuple(about["bounds"]),
        epsilon=about["epsilon"],
        test_names=np.arange(len(probe)).astype(str),
        remarks=(),
        regression=about["regression"] and Regression(**about["regression"]),
    )
