"""Run the user's model of tables on real rows alone. They need no coding, since an input is the number of a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dlqa_core.auditing.frame_layout import FrameLayout
from dlqa_core.auditing.label_column import read_label
from dlqa_core.auditing.matching import TableForm, TableMatcher
from dlqa_core.base.errors import InputError
from dlqa_core.data.coding import Column
from dlqa_core.data.regression import Regression, as_targets
from dlqa_core.data.table import Split
from dlqa_core.data.table_files.readings import ColumnReading
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Network
from dlqa_core.models.user.labels import UNLABELLED
from dlqa_core.models.user.table_model import UserModel

# A row's number travels as a float32.
MOST_ROWS = 1 << 24
_FEW_CLASSES = 50


@dataclass(frozen=True)
class NumberedRows:
    """Numbered rows stand in for a dataset, where each input is the number of a row in the user's frame."""

    label: Column
    test: Split
    regression: Regression | None
    identity: str = "numbered rows"


class _RowNumberNetwork(Network):
    """This network looks rows up by their number, and gives them to the user's model."""

    fewest_rows_per_pass = 10_000
    is_differentiable = False

    def __init__(self, own: UserModel, form: TableForm, *, is_regression: bool) -> None:
        super().__init__()
        self.runner, self._own, self.is_regression = own.runner, own, is_regression
        self._frame, self._layout = form.frame, form.layout

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        numbers = inputs[:, 0].long().tolist() or [0]
        scores, layers = self._own.trace_frame(self._layout(self._frame.iloc[numbers]))
        return scores[: len(inputs)].to(inputs.device), [layer[: len(inputs)].float() for layer in layers]


def numbered_subject(
    frame: pd.DataFrame,
    readings: dict[str, list[ColumnReading]],
    layouts: Sequence[FrameLayout],
    answers: pd.Series,
    positive: Sequence[str],
    *,
    is_regression: bool,
    **options: Any,
) -> tuple[Subject[NumberedRows], UserModel, TableForm]:
    """Make a subject of the user's model whose inputs are the numbers of the frame's rows.

    `answers` are the labels of the first rows, which are the training rows. The others are the test inputs. `readings`
    and `layouts` are as for `TableMatcher`, and `options` are those of `UserModel`.
    """
    if len(frame) > MOST_ROWS:
        raise InputError(f"There are {len(frame):,} rows; the limit is {MOST_ROWS:,}.")
    name, regression, truth = str(answers.name), None, None
    if is_regression:
        targets = as_targets(name, answers.to_numpy())
        regression = Regression.of(targets, None)
    else:
        if pd.api.types.is_numeric_dtype(answers) and (count := answers.nunique()) > max(
            _FEW_CLASSES, len(answers) / 5
        ):
            raise InputError(f"{name} has {count:,} different numbers. If it is a target, give --task regression.")
        label = read_label(answers, positive, has_default=True)
        truth = np.append(label.truth, np.full(len(frame) - len(answers), UNLABELLED))

    def make(probe: pd.DataFrame, rows: Any) -> UserModel:
        known = None if truth is None else truth[rows]
        return UserModel(probe=probe, labels=regression or label.labels, truth=known, wants_confidence=True, **options)

    own, form = TableMatcher(frame, readings, make, truth).match(layouts)
    device = own.runner.as_input([0.0]).device if own.runner else torch.device("cpu")
    model = ModelUnderTest(_RowNumberNetwork(own, form, is_regression=is_regression), (1,), device)
    words: tuple[str, ...]
    labels: np.ndarray
    if regression:
        words, labels = (name,), regression.scaled(targets)
    else:
        if model.class_count == 2 < len(label.labels.words) and not positive:
            raise InputError(
                f"The model has two classes and {name} has {len(label.labels.words)} values, so give --positive."
            )
        words = label.labels.sides if model.class_count == 2 else label.labels.words
        labels = label.labels.as_classes(label.truth, model.class_count)
    numbers = np.arange(len(frame), dtype=np.float32)[:, None]
    data = NumberedRows(Column(name, words, words), Split(numbers[len(answers) :], np.zeros(0)), regression)
    # Shuffled, since the first rows of a class serve as its references.
    training = Split(numbers, labels).take(np.random.default_rng(0).permutation(len(answers)))
    return Subject(model, data, training), own, form
