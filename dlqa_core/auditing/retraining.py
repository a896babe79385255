"""Retrain the user's module for tables, which learnt from real values and not from codes."""

from typing import Self

import numpy as np
import pandas as pd
from torch import Tensor

from dlqa_core.auditing.coded_rows import CodedRows
from dlqa_core.auditing.models import AuditedTrainedModel, AuditedUserModel, model_on_codes
from dlqa_core.auditing.preparing import PreparedTable
from dlqa_core.base.errors import InputError
from dlqa_core.data.table import Split, Table
from dlqa_core.harness.health import Health, health_of
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import per_class
from dlqa_core.models.space import Recipe
from dlqa_core.models.user.labels import UNLABELLED
from dlqa_core.models.user.table_model import UserModel


def table_subject(prepared: PreparedTable) -> Subject[Table]:
    """Return the audited model as a subject that can be retrained on the labelled rows."""
    audited, label = prepared.model, prepared.label
    assert label is not None
    if withheld := [each.name for each in audited.rows.sensitive if not audited.rows.reaches_model(each.name)]:
        raise InputError(f"{withheld[0]!r} is sensitive, so it cannot be dropped: no twin would differ in it.", "drop")
    table, has_label = audited.coded.table, label.truth != UNLABELLED
    training, test = (np.flatnonzero(has_label[part]) for part in np.split(table.positions, [len(table.train)]))
    if isinstance(audited, AuditedTrainedModel):
        return Subject(audited.on_codes, table, table.train.take(training), audited.origin)
    assert isinstance(audited, AuditedUserModel)
    if audited.own.runner is None or audited.on_codes.class_count > 2:
        raise InputError("Only an nn.Module with two classes can be retrained on a table.")
    return _RealRowsSubject(audited.on_codes, audited.own, audited.coded, training, test)


class _RealRowsSubject(Subject[Table]):
    """This subject retrains and examines the user's module on real values, and not on codes."""

    def __init__(
        self, model: ModelUnderTest, own: UserModel, coded: CodedRows, training: np.ndarray, test: np.ndarray
    ) -> None:
        table, rows = coded.table, coded.rows
        super().__init__(model, table, table.train.take(training))
        self._own, self._coded = own, coded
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
        frame = pd.concat([self._frame, self._coded.decode(codes)], ignore_index=True)
        own = self._own.retrained(self._coded.rows.layout(frame), training.labels, recipe, seed)
        successor = self._successor(model_on_codes(own, self._coded), training)
        successor._own, successor._frame = own, frame
        return successor
