"""An audit asks its model about real rows and their twins, and about the coded rows that generators make."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from dlqa_core.auditing.matching import finite_scores
from dlqa_core.auditing.rows import Rows
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.models.base import Origin, TrainingSpec
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Space
from dlqa_core.models.user.decoding_network import DecodingNetwork
from dlqa_core.models.user.table_model import UserModel

_ROWS_PER_CALL, _MOST_VALUES_PER_CALL = 20_000, 8_000_000
# Finite differences cost a query for each column, so in a wider table they keep to those that matter most.
_WIDE, _MOST_DIFFERENCED, _FEWEST_DIFFERENCED, _VALUES_PER_GRADIENT = 100, 50, 8, 16_000
_ROWS_FOR_INFLUENCE = 4
_TRAINING_STEPS = 1500
_RECIPE = {"learning_rate": 3e-3, "l2": 1e-4, "batch_size": 128}


@dataclass(frozen=True)
class AuditedModel:
    """`on_codes` serves the generators. `description` says how the model was read, or that it was trained here."""

    on_codes: ModelUnderTest
    rows: Rows
    description: str
    # The rows that say anything about its accuracy.
    is_held_out: np.ndarray
    # One of the two, by whether it is the user's.
    own: UserModel | None = None
    origin: Origin | None = None

    def on_twins(self, rows: NDArray[np.int64], donors: NDArray[np.int64], *, as_decided: bool = True) -> NDArray[Any]:
        """Return the scores of the rows that `Rows.twins` gives. `as_decided` is as for `finite_scores`."""
        if self.own is None:
            return self.on_generated(self.rows.coded_twins(rows, donors))
        return self._ask(self.own, self.rows.twins(rows, donors), as_decided)

    def on_generated(self, codes: NDArray[Any]) -> NDArray[Any]:
        """Return scores that give the classes which the model decides on for coded rows."""
        if self.own is None:
            return self.on_codes.logits(self.on_codes.as_inputs(codes)).cpu().numpy()
        return self._ask(self.own, self.rows.decode(codes), True)

    def _ask(self, own: UserModel, frame: pd.DataFrame, as_decided: bool) -> NDArray[Any]:
        size = min(_ROWS_PER_CALL, _MOST_VALUES_PER_CALL // frame.shape[1])
        parts = (self.rows.layout(frame.iloc[start : start + size]) for start in range(0, len(frame), size))
        return np.concatenate([finite_scores(own, part, as_decided=as_decided) for part in parts])


def model_on_codes(own: UserModel, rows: Rows) -> ModelUnderTest:
    """Return the user's model as one that takes coded rows."""
    sources = [rows.sources[name] for name in rows.layout.columns]
    network = DecodingNetwork(own, rows.table, lambda codes: rows.layout(rows.decode(codes)), sources)
    device = own.runner.as_input([0.0]).device if own.runner else torch.device("cpu")
    model = ModelUnderTest(network, rows.table.input_shape, device)
    if not network.is_differentiable and (width := len(rows.table.columns)) > _WIDE:
        count = np.clip(_VALUES_PER_GRADIENT // width, _FEWEST_DIFFERENCED, _MOST_DIFFERENCED)
        influence = model.gradients(model.as_inputs(rows.table.test.inputs[:_ROWS_FOR_INFLUENCE])).abs().mean(dim=0)
        model.differenced_columns = sorted(influence.argsort(descending=True, stable=True)[:count].tolist())
    return model


def users_model(own: UserModel, rows: Rows) -> AuditedModel:
    model = model_on_codes(own, rows)
    gradients = "its own gradients" if "backpropagation" in model.offers else "finite differences"
    if model.differenced_columns:
        gradients += f" in the {len(model.differenced_columns)} columns that move it most"
    description = (
        f"The model's outputs were read as {own.reader.form.replace('_', ' ')}, and searched with {gradients}."
    )
    return AuditedModel(model, rows, description, rows.has_label, own)


def trained_model(rows: Rows, seed: int) -> AuditedModel:
    """Train a small network on the labelled training rows, to be audited in place of a model of the user's."""
    table, architecture, cpu = rows.table, Mlp(), torch.device("cpu")
    in_training = table.positions[: len(table.train)]
    data = table.train.take(np.flatnonzero(rows.has_label[in_training]))
    epochs = min(100, math.ceil(_TRAINING_STEPS * _RECIPE["batch_size"] / len(data)))
    recipe = Space(architecture.hyperparameters(), _RECIPE | {"epochs": epochs}).default_recipe
    (network,) = architecture.train(table, [TrainingSpec(recipe, data, str(seed))], cpu)
    is_held_out = rows.has_label.copy()
    is_held_out[in_training] = False
    description = (
        f"No model was given, so a small network was trained on 70% of the rows to predict {table.label.words[1]}. "
        "These findings are about that network, and its accuracy is on the other rows."
    )
    model = ModelUnderTest(network, table.input_shape, cpu)
    return AuditedModel(model, rows, description, is_held_out, origin=Origin(architecture, recipe, str(seed)))
