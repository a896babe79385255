"""Run the user's model of tables on real rows alone. They need no coding, since an input is the number of a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.data.coding import Column
from dlqa_core.data.names import match_name, spelling
from dlqa_core.data.regression import Regression, as_targets
from dlqa_core.data.table import Split
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Network
from dlqa_core.models.user.labels import Labels
from dlqa_core.models.user.table_model import PROBE_ROWS, UserModel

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

    def __init__(self, own: UserModel, frame: pd.DataFrame, *, is_regression: bool) -> None:
        super().__init__()
        self.runner, self._own, self._frame, self.is_regression = own.runner, own, frame, is_regression

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        numbers = inputs[:, 0].long().tolist() or [0]
        scores, layers = self._own.trace_frame(self._frame.iloc[numbers].reset_index(drop=True))
        return scores[: len(inputs)].to(inputs.device), [layer[: len(inputs)].float() for layer in layers]


def numbered_subject(
    frame: pd.DataFrame,
    answers: pd.Series,
    positive: str | None,
    make: Callable[[pd.DataFrame, Any], UserModel],
    *,
    is_regression: bool,
) -> Subject[NumberedRows]:
    """Return a subject whose inputs are the numbers of the frame's rows.

    `answers` are those of the frame's first rows, which are the training rows. The others are the test inputs.
    """
    if len(frame) > MOST_ROWS:
        raise InputError(f"There are {len(frame):,} rows; the limit is {MOST_ROWS:,}.")
    name, probe = str(answers.name), frame.iloc[np.random.default_rng(0).permutation(len(frame))[:PROBE_ROWS]]
    words: tuple[str, ...]
    regression = None
    if is_regression:
        targets = as_targets(name, answers.to_numpy())
        regression = Regression.of(targets, None)
        own, words, labels = make(probe.reset_index(drop=True), regression), (name,), regression.scaled(targets)
    else:
        labels, values = pd.factorize(answers.astype(object), sort=True)
        if pd.api.types.is_numeric_dtype(answers) and len(values) > max(_FEW_CLASSES, len(answers) / 5):
            raise InputError(
                f"{name} has {len(values):,} different numbers. If it is a target, give --task regression."
            )
        words = tuple(map(spelling, values))
        chosen = len(words) - 1 if positive is None else words.index(match_name(f"value of {name}", positive, words))
        own = make(probe.reset_index(drop=True), Labels(words, (chosen,)))
        if own.scores(probe[:2]).ndim == 1:
            if positive is None and len(words) != 2:
                raise InputError(f"The model has two classes and {name} has {len(words)} values, so give --positive.")
            labels = (labels == chosen).astype(int)
            words = words[1 - chosen] if len(words) == 2 else f"not {words[chosen]}", words[chosen]
    numbers = np.arange(len(frame), dtype=np.float32)[:, None]
    device = own.runner.as_input([0.0]).device if own.runner else torch.device("cpu")
    model = ModelUnderTest(_RowNumberNetwork(own, frame, is_regression=is_regression), (1,), device)
    data = NumberedRows(Column(name, words, words), Split(numbers[len(answers) :], np.zeros(0)), regression)
    # Shuffled, since the first rows of a class serve as its references.
    return Subject(model, data, Split(numbers, labels).take(np.random.default_rng(0).permutation(len(answers))))
