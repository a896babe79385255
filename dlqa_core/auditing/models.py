"""An audit asks its model about real rows and their twins, and about the coded rows that generators make."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.auditing.coded_rows import CodedRows
from dlqa_core.auditing.label_column import LabelColumn
from dlqa_core.auditing.reading_trials import finite
from dlqa_core.auditing.rows import Rows
from dlqa_core.auditing.tolerance import SpreadNetwork
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.models.base import Network, Origin, TrainingSpec
from dlqa_core.models.mlp import Mlp, MlpNetwork
from dlqa_core.models.space import Space
from dlqa_core.models.user.decoding_network import DecodingNetwork
from dlqa_core.models.user.labels import UNLABELLED
from dlqa_core.models.user.outputs import ClassOutputReader, classes_of
from dlqa_core.models.user.table_model import UserModel

_ROWS_PER_CALL, _MOST_VALUES_PER_CALL = 20_000, 8_000_000
# Finite differences cost a query for each column, so in a wide table they keep to those that matter most.
_WIDE, _MOST_DIFFERENCED, _FEWEST_DIFFERENCED, _VALUES_PER_GRADIENT = 100, 50, 8, 16_000
_ROWS_FOR_INFLUENCE = 4
_TRAINING_STEPS = 1500
_RECIPE = {"learning_rate": 3e-3, "l2": 1e-4, "batch_size": 128}
_CPU = torch.device("cpu")


class AuditedModel(ABC):
    """An audited model gives answers for rows: scores that decide their classes or, under a `tolerance`, numbers."""

    rows: Rows
    tolerance: float | None = None
    # None for a model that gives a number and decides no classes.
    reader: ClassOutputReader | None
    # The rows that say anything about its accuracy.
    is_held_out: NDArray[np.bool_]

    @property
    @abstractmethod
    def coded(self) -> CodedRows: ...

    @property
    @abstractmethod
    def on_codes(self) -> ModelUnderTest:
        """Return the model as the generators see it."""

    @property
    @abstractmethod
    def description(self) -> str:
        """Say how the model was read, or that it was trained here."""

    @abstractmethod
    def on_twins(self, rows: NDArray[np.int64], choices: NDArray[np.int64]) -> NDArray[Any]:
        """Return the answers for the rows that `Rows.twins` gives."""

    @abstractmethod
    def on_changed(self, rows: NDArray[np.int64], column: str, donors: NDArray[np.int64]) -> NDArray[Any]:
        """Return the answers for the rows that `Rows.with_values_of` gives."""

    @abstractmethod
    def on_generated(self, codes: NDArray[Any]) -> NDArray[Any]:
        """Return the answers for coded rows."""

    def is_positive(self, classes: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return which of its predicted classes are positive ones."""
        assert self.reader is not None
        return (classes if self.reader.class_count == 2 else self.reader.labels.as_classes(classes, 2)) == 1

    def outcomes(self, answers: NDArray[Any]) -> NDArray[np.float64]:
        """Return 1 for each answer that is positive and 0 for the others or, under a tolerance, the numbers."""
        return answers if self.tolerance is not None else self.is_positive(classes_of(answers)).astype(float)


class AuditedUserModel(AuditedModel):
    """The user's model is asked about real values. Its rows are coded only if a search needs that."""

    def __init__(self, own: UserModel, rows: Rows, code: Callable[[], CodedRows], tolerance: float | None) -> None:
        self.own, self.rows, self._code, self.tolerance = own, rows, code, tolerance
        self.reader = own.reader if isinstance(own.reader, ClassOutputReader) else None
        self.is_held_out = np.ones(len(rows), dtype=bool)
        self._gradients = ""

    @cached_property
    def coded(self) -> CodedRows:
        return self._code()

    @cached_property
    def on_codes(self) -> ModelUnderTest:
        network = None
        if self.tolerance is not None:
            network = SpreadNetwork(self.on_generated, self.coded.table, self.tolerance)
        model = model_on_codes(self.own, self.coded, network)
        self._gradients = "its own gradients" if "backpropagation" in model.offers else "finite differences"
        if model.differenced_columns:
            self._gradients += f" in the {len(model.differenced_columns)} columns that move it most"
        return model

    @property
    def description(self) -> str:
        searched = f", and searched with {self._gradients}" if self._gradients else ""
        return f"The model's outputs were read as {self.own.reader.form.replace('_', ' ')}{searched}."

    def on_twins(self, rows: NDArray[np.int64], choices: NDArray[np.int64]) -> NDArray[Any]:
        return self._answers(self.rows.twins(rows, choices))

    def on_changed(self, rows: NDArray[np.int64], column: str, donors: NDArray[np.int64]) -> NDArray[Any]:
        return self._answers(self.rows.with_values_of(rows, column, donors))

    def on_generated(self, codes: NDArray[Any]) -> NDArray[Any]:
        return self._answers(self.coded.decode(codes))

    def _answers(self, frame: pd.DataFrame) -> NDArray[Any]:
        return self.ask(self.own.decisions if self.tolerance is None else self.own.numbers, frame)

    def ask(self, method: Callable[[pd.DataFrame], Tensor], frame: pd.DataFrame) -> NDArray[Any]:
        """Call one of the methods of `own` on rows like those of `Rows.frame`."""
        size = min(_ROWS_PER_CALL, _MOST_VALUES_PER_CALL // frame.shape[1])
        parts = (self.rows.layout(frame.iloc[start : start + size]) for start in range(0, len(frame), size))
        return np.concatenate([finite(method(part)) for part in parts])


def model_on_codes(own: UserModel, coded: CodedRows, network: Network | None = None) -> ModelUnderTest:
    """Return the user's model as one that takes coded rows. `network` may stand in for the usual way to it."""
    table, layout, device = coded.table, coded.rows.layout, _CPU
    if network is None:
        sources = [coded.sources[name] for name in layout.columns]
        network = DecodingNetwork(own, table, lambda codes: layout(coded.decode(codes)), sources)
        device = own.runner.as_input([0.0]).device if own.runner else _CPU
    model = ModelUnderTest(network, table.input_shape, device)
    if not network.is_differentiable and (width := len(table.columns)) > _WIDE:
        count = np.clip(_VALUES_PER_GRADIENT // width, _FEWEST_DIFFERENCED, _MOST_DIFFERENCED)
        influence = model.gradients(model.as_inputs(table.test.inputs[:_ROWS_FOR_INFLUENCE])).abs().mean(dim=0)
        model.differenced_columns = sorted(influence.argsort(descending=True, stable=True)[:count].tolist())
    return model


class AuditedTrainedModel(AuditedModel):
    """A small network is trained on the labelled training rows, to be audited in place of a model of the user's."""

    def __init__(self, coded: CodedRows, label: LabelColumn, seed: int, device: torch.device | None) -> None:
        device = device or _CPU
        self.rows, self._coded = coded.rows, coded
        self.reader = ClassOutputReader("logits", label.labels, 2, (0, 1))
        table, architecture = coded.table, Mlp()
        in_training = table.positions[: len(table.train)]
        data = table.train.take(np.flatnonzero(label.truth[in_training] != UNLABELLED))
        withheld = [at for at in table.sensitive if not self.rows.reaches_model(table.columns[at].name)]
        data.inputs[:, withheld] = 0
        epochs = min(100, math.ceil(_TRAINING_STEPS * _RECIPE["batch_size"] / len(data)))
        recipe = Space(architecture.hyperparameters(), _RECIPE | {"epochs": epochs}).default_recipe
        (network,) = architecture.train(table, [TrainingSpec(recipe, data, str(seed))], device)
        assert isinstance(network, MlpNetwork)
        network.state_dict()["layers.0.weight"][:, withheld] = 0
        self._on_codes = ModelUnderTest(network, table.input_shape, device)
        self.origin = Origin(architecture, recipe, str(seed))
        self.is_held_out = ~np.isin(np.arange(len(self.rows)), in_training)

    @property
    def coded(self) -> CodedRows:
        return self._coded

    @property
    def on_codes(self) -> ModelUnderTest:
        return self._on_codes

    @property
    def description(self) -> str:
        return (
            "No model was given, so a small network was trained on 70% of the rows to predict "
            f"{self.coded.table.label.words[1]}. These findings are about that network, and its accuracy is on the "
            "other rows."
        )

    def on_twins(self, rows: NDArray[np.int64], choices: NDArray[np.int64]) -> NDArray[Any]:
        return self.on_generated(self.coded.twins(rows, choices))

    def on_changed(self, rows: NDArray[np.int64], column: str, donors: NDArray[np.int64]) -> NDArray[Any]:
        codes, source = self.coded.codes[rows], self.coded.sources[self.rows.members[column][0]]
        codes[:, source] = self.coded.codes[donors, source]
        return self.on_generated(codes)

    def on_generated(self, codes: NDArray[Any]) -> NDArray[Any]:
        return self.on_codes.logits(self.on_codes.as_inputs(codes)).cpu().numpy()
