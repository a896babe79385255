"""Prepare the model of an audit, so that it takes real rows and coded ones alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dlqa_core.auditing.rows import Rows
from dlqa_core.base.errors import InputError
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.models.base import Origin, TrainingSpec
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Space
from dlqa_core.models.user.table_model import PROBE_ROWS, DecodingNetwork, Preprocess, UserModel

_ROWS_PER_CALL = 20_000
_GROUPS_PROBED = 4
_TRAINING_STEPS = 1500
_RECIPE = {"learning_rate": 3e-3, "l2": 1e-4, "batch_size": 128}


@dataclass(frozen=True)
class AuditedModel:
    """An audited model is the user's model of tables, or one that was trained in its place.

    `scores` takes real rows, and `on_codes` serves the generators. `description` says how the model was read, or that
    it was trained here.
    """

    on_codes: ModelUnderTest
    _on_frame: Callable[[pd.DataFrame], Tensor]
    description: str
    # The rows that say anything about its accuracy.
    is_held_out: np.ndarray
    # The user's model has `own`, and one that was trained here has `origin`.
    own: UserModel | None = None
    origin: Origin | None = None

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        starts = range(0, max(len(frame), 1), _ROWS_PER_CALL)
        scores = np.concatenate([self._on_frame(frame.iloc[at : at + _ROWS_PER_CALL]).cpu().numpy() for at in starts])
        if np.isnan(scores).any():
            raise InputError("The model's outputs are not numbers (NaN) for some rows, so it cannot be judged.")
        return scores


def classes_of(scores: np.ndarray) -> np.ndarray:
    """Return each predicted class: 0 or 1 (positive) for two classes, otherwise its position among the labels."""
    return (scores > 0).astype(np.int64) if scores.ndim == 1 else scores.argmax(axis=1)


def users_model(model: Any, rows: Rows, preprocess: Preprocess | None, outputs: str | None) -> AuditedModel:
    """Wrap the user's model for an audit, after trying it on a sample of the rows."""
    sample = np.random.default_rng(0).permutation(len(rows.frame))[:PROBE_ROWS]
    # With a gap of each column, so that a model which cannot take them shows it now.
    gaps = rows.frame.isna().to_numpy().argmax(axis=0)
    probe = rows.frame.iloc[np.union1d(sample, gaps)].reset_index(drop=True)
    own = UserModel(model, rows.restore_types(probe), rows.labels, preprocess=preprocess, outputs=outputs)
    device = own.runner.as_input([0.0]).device if own.runner else torch.device("cpu")
    network = DecodingNetwork(own, rows.table, rows.restore_types)
    gradient_source = "its own gradients" if network.is_differentiable else "finite differences"
    audited = AuditedModel(
        ModelUnderTest(network, rows.table.input_shape, device),
        lambda frame: own.scores(rows.restore_types(frame.reset_index(drop=True))),
        f"The model's outputs were read as {own.reader.form.replace('_', ' ')}, and searched with {gradient_source}.",
        rows.has_label,
        own,
    )
    _require_rows_stand_alone(audited, probe, [column.name for column in rows.table.sensitive_columns])
    return audited


def _require_rows_stand_alone(model: AuditedModel, probe: pd.DataFrame, sensitive: list[str]) -> None:
    """Raise `InputError` if a row's output depends on the other rows in the call.

    Twins are asked about one group at a time, which misleads a model that encodes or scales each batch afresh.
    """
    together = model.scores(probe)
    groups = [rows for name in sensitive for rows in list(probe.groupby(name).indices.values())[:_GROUPS_PROBED]]
    for rows in [np.arange(len(probe))[::-2], *groups]:
        if not np.allclose(model.scores(probe.iloc[rows]), together[rows], rtol=1e-3, atol=1e-3):
            raise InputError(
                "The model's output for a row changes with the other rows in the call. Encode and scale with what was "
                "fitted in training, not with `fit_transform`, `cat.codes` or `get_dummies(drop_first=True)`."
            )


def trained_model(rows: Rows, seed: int) -> AuditedModel:
    """Train a small network on the labelled training rows, to be audited when the user gives no model."""
    table, architecture, cpu = rows.table, Mlp(), torch.device("cpu")
    in_training = table.positions[: len(table.train)]
    data = table.train.take(np.flatnonzero(rows.has_label[in_training]))
    epochs = min(100, math.ceil(_TRAINING_STEPS * _RECIPE["batch_size"] / len(data)))
    recipe = Space(architecture.hyperparameters(), _RECIPE | {"epochs": epochs}).default_recipe
    model = ModelUnderTest(
        architecture.train(table, [TrainingSpec(recipe, data, str(seed))], cpu)[0], table.input_shape, cpu
    )

    # Every value that it will be asked about occurs in the data, so its code can be looked up.
    lookups = {}
    for name, codes in zip(rows.frame, rows.codes.T, strict=True):
        is_first = ~rows.frame[name].duplicated().to_numpy()
        lookups[name] = pd.Index(rows.frame[name][is_first]), codes[is_first]

    def on_frame(frame: pd.DataFrame) -> Tensor:
        coded = [codes[values.get_indexer(frame[name])] for name, (values, codes) in lookups.items()]
        return model.logits(model.as_inputs(np.stack(coded, axis=1)))

    is_held_out = rows.has_label.copy()
    is_held_out[in_training] = False
    description = (
        f"No model was given, so a small network was trained on 70% of the rows to predict {table.label.words[1]}. "
        "These findings are about that network, and its accuracy is on the other rows."
    )
    return AuditedModel(model, on_frame, description, is_held_out, origin=Origin(architecture, recipe, str(seed)))
