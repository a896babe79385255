"""Try the user's model on one reading of a column, and compare its response with that to another."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.auditing.frame_layout import FrameLayout
from dlqa_core.auditing.plain_values import filled
from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import blaming_model
from dlqa_core.models.user.labels import is_clearly_better
from dlqa_core.models.user.outputs import classes_of
from dlqa_core.models.user.table_model import UserModel

_UNKNOWN_TEXT, _UNKNOWN_NUMBER = "(a value that the model has never seen)", -987_654_321


class ReadingTrial:
    """A trial holds the model's scores for some rows, with one column in one reading. They are None if it refuses."""

    def __init__(
        self,
        model: UserModel,
        layout: FrameLayout,
        frame: pd.DataFrame,
        values: pd.Series,
        rows: NDArray[np.int64],
        is_filled: bool,
    ) -> None:
        self.values, self.rows = values, rows
        self._ask = lambda column: scores_if_taken(model, layout, frame, column, rows)
        self.scores = self._ask(filled(values) if is_filled else values)
        self._is_made_up = values.isna().to_numpy()[rows] & is_filled

    def differs_from(self, other: "ReadingTrial") -> NDArray[np.bool_]:
        return _differ(self.scores, other.scores)

    def is_recognised(self, among: NDArray[np.bool_]) -> bool:
        """Return whether, in those rows, the model tells these values from one that it cannot know."""
        unknown = None
        if pd.api.types.is_numeric_dtype(self.values):
            unknown = self._ask(pd.Series(_UNKNOWN_NUMBER, self.values.index, name=self.values.name))
        elif pd.api.types.is_string_dtype(self.values):
            unknown = self._ask(pd.Series(_UNKNOWN_TEXT, self.values.index, "str", self.values.name))
        among = among & ~self._is_made_up
        return bool((among if unknown is None else among & _differ(self.scores, unknown)).any())

    def beats(self, likelier: "ReadingTrial", expected: NDArray[np.int64] | None) -> bool:
        """Return whether this reading should replace a likelier one, by the model's response and by the labels."""
        differ = self.differs_from(likelier)
        if not differ.any():
            return False
        is_known, is_other_known = self.is_recognised(differ), likelier.is_recognised(differ)
        if is_other_known and not is_known:
            return False
        if expected is not None:
            own, other = classes_of(self.scores), classes_of(likelier.scores)
            if is_clearly_better(own, other, expected) or is_clearly_better(other, own, expected):
                return is_clearly_better(own, other, expected)
        return is_known and not is_other_known


def finite(scores: Tensor) -> NDArray[Any]:
    """Return a model's scores as an array, or raise `InputError` if any is NaN. Only a logit may be infinite."""
    if scores.isnan().any() or (scores.dtype == torch.float64 and scores.isinf().any()):
        raise InputError("The model's outputs are not numbers (NaN) for some rows, so it cannot be judged.")
    return scores.cpu().numpy()


def scores_if_taken(
    model: UserModel, layout: FrameLayout, frame: pd.DataFrame, column: pd.Series, rows: NDArray[np.int64]
) -> Any:
    """Return the scores of those rows with `column` in place of its namesake, or None if the model refuses them."""
    probe = frame.iloc[rows].assign(**{str(column.name): column.iloc[rows]})
    try:
        with blaming_model():
            return finite(model.scores(layout(probe)))
    except InputError:
        return None


def _differ(first: Any, second: Any) -> NDArray[np.bool_]:
    return ~np.isclose(first, second, rtol=1e-4, atol=1e-5).reshape(len(first), -1).all(axis=1)


def choice_in_words(name: str, best: ReadingTrial, rival: ReadingTrial) -> str:
    row = best.rows[best.differs_from(rival).argmax()]
    used, other = (
        "a missing value" if pd.isna(value) else repr(value)
        for value in (each.values.iloc[[row]].tolist()[0] for each in (best, rival))
    )
    return (
        f"The model's outputs depend on how {name} is read. It got {used} where it could have got {other}, as that "
        "suits it at least as well. If it was trained otherwise, say so with --text or --missing, or give a DataFrame."
    )
