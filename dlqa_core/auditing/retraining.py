"""Retrain the user's module for tables, which learnt from real values and not from codes."""

from typing import Self

import numpy as np
import pandas as pd
from torch import Tensor

from dlqa_core.auditing.models import AuditedModel, model_on_codes
from dlqa_core.auditing.rows import Rows
from dlqa_core.base.errors import InputError
from dlqa_core.data.table import Split, Table
from dlqa_core.harness.health import Health, health_of
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import per_class
from dlqa_core.models.space import Recipe
from dlqa_core.models.user.table_model import UserModel


def table_subject(audited: AuditedModel, rows: Rows) -> Subject[Table]:
    """Return the audited model as a subject that can be retrained on the labelled rows."""
    table = rows.table
    training, test = (np.flatnonzero(rows.has_label[part]) for part in np.split(table.positions, [len(table.train)]))
    if audited.own is None:
        return Subject(audited.on_codes, table, table.train.take(training), audited.origin)
    if audited.own.runner is None or audited.on_codes.class_count > 2:
        raise InputError("Only an nn.Module with two classes can be retrained on a table.")
    return _RealRowsSubject(audited.on_codes, audited.own, rows, training, test)


class _RealRowsSubject(Subject[Table]):
    """This subject retrains and examines the user's module on real values, and not on codes."""

    def __init__(
        self, model: ModelUnderTest, own: UserModel, rows: Rows, training: np.ndarray, test: np.ndarray
    ) -> None:
        table = rows.table
        super().__init__(model, table, table.train.take(training))
        self._own, self._rows = own, rows
        self._frame = rows.frame.iloc[table.positions[training]]
        self._test = (
            rows.layout(rows.frame.iloc[table.positions[len(table.train) + test]]),
            table.test.labels[test],
        )

    @property
    def offers(self) -> frozenset[str]:
        return super().offers | {"weights"}

    def health(self) -> Health:
        frame, labels = self._test
        return health_of(per_class(self._own.scores(frame)), labels)

    def retrained(self, inputs: Tensor, labels: Tensor, recipe: Recipe, seed: str) -> Self:
        codes = inputs.cpu().numpy().astype(np.int16)
        training = Split(
            np.concatenate([self.training.inputs, codes]), np.concatenate([self.training.labels, labels.cpu()])
        )
        frame = pd.concat([self._frame, self._rows.decode(codes)], ignore_index=True)
        own = self._own.retrained(self._rows.layout(frame), training.labels, recipe, seed)
        successor = self._successor(model_on_codes(own, self._rows), training)
        successor._own, successor._frame = own, frame
        return successor
