"""Give an estimator the typical real value of each code, with categories in a form that it knows for categories."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from dlqa_core.data.table import Table
from dlqa_core.models.one_hot_coding import OneHotCoding

# Stored estimators name their form by its position here.
Form = Literal["one_hot", "ordinal", "frame"]
FORMS: tuple[Form, ...] = ("one_hot", "ordinal", "frame")


class EstimatorInputs:
    """Estimator inputs are made from coded rows, in one of three forms.

    `one_hot` is an array of `OneHotCoding`. `ordinal` is an array with the codes of categories, and real numbers.
    `frame` is a DataFrame with pandas categories, and real numbers. In the last two, a missing value is NaN.
    """

    def __init__(self, table: Table) -> None:
        self._table, self.one_hot = table, OneHotCoding(table)

    def __call__(self, codes: NDArray[Any], form: Form) -> Any:
        if form == "one_hot":
            return self.one_hot(torch.tensor(codes)).numpy()
        values = np.take_along_axis(self._values, codes, axis=0)
        if form == "ordinal":
            return values
        columns: dict[str, Any] = {}
        for at, column in enumerate(self._table.columns):
            columns[column.name] = values[:, at]
            if at in self._types:
                columns[column.name] = pd.Categorical.from_codes(
                    np.nan_to_num(values[:, at], nan=-1).astype(int), dtype=self._types[at]
                )
        return pd.DataFrame(columns)

    @cached_property
    def _values(self) -> NDArray[np.float64]:
        """Return the `ordinal` value of each code, shaped (codes, columns)."""
        table = self._table
        values = np.full((table.highest.max() + 1, len(table.columns)), np.nan)
        for at, column in enumerate(table.columns):
            known = [each for each in column.values if each is not None]
            values[: len(known), at] = range(len(known)) if at in table.categories else known
        return values

    @cached_property
    def _types(self) -> dict[int, pd.CategoricalDtype]:
        columns = {at: self._table.columns[at] for at in self._table.categories}
        # XGBoost takes only text and whole numbers as categories.
        return {
            at: pd.CategoricalDtype([str(each) for each in column.values if each is not None])
            for at, column in columns.items()
        }
