"""Models and generators see a tabular dataset as a `Table`, and the inputs of any dataset as a `Split`."""

import hashlib
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from dlqa_core.base.errors import InputError
from dlqa_core.base.identity import digest
from dlqa_core.data.coding import Column
from dlqa_core.data.regression import Regression
from dlqa_core.data.splitting import seed_clusters

Modality = Literal["tables", "images"]


@dataclass(frozen=True, eq=False)
class Split:
    """A split holds some inputs of a dataset, such as those for training, with their labels.

    It has coded rows shaped (rows, columns) with labels 0 or 1, or images with the numbers of their classes. In a
    regression, labels are scaled targets shaped (rows, outputs).
    """

    inputs: NDArray[Any]
    labels: NDArray[Any]
    # For images with a sensitive attribute.
    groups: NDArray[np.int16] | None = None
    # Where a context has relabelled rows within strata, what the labels were.
    former_labels: NDArray[Any] | None = None
    # How much each row counts in training, where a mitigation says so.
    weights: NDArray[Any] | None = None

    @property
    def true_labels(self) -> NDArray[Any]:
        """Return the labels as they were before any relabelling within strata."""
        return self.labels if self.former_labels is None else self.former_labels

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[np.int64]) -> "Split":
        extras = (None if each is None else each[rows] for each in (self.groups, self.former_labels, self.weights))
        return Split(self.inputs[rows], self.labels[rows], *extras)


# Stands for clusters that are yet to be found.
ON_FIRST_USE: Any = None


class _TestClusters:
    """A table that is given `ON_FIRST_USE` for its clusters finds them only then, since k-means is slow to import."""

    def __get__(self, table: "Table | None", owner: type) -> Any:
        if table is None:
            return self
        if vars(table)["test_clusters"] is None:
            vars(table)["test_clusters"] = seed_clusters(table.test.inputs)
        return vars(table)["test_clusters"]

    def __set__(self, table: "Table", clusters: NDArray[np.int64] | None) -> None:
        vars(table)["test_clusters"] = clusters


@dataclass(frozen=True, eq=False)
class Table:
    """A table holds a dataset as integer codes, split 70/30, and can show any coded row in the data's own terms.

    A group is one combination of values of the sensitive columns; the last of them varies fastest.
    """

    modality: ClassVar[Modality] = "tables"

    columns: tuple[Column, ...]
    sensitive: tuple[int, ...]
    label: Column
    train: Split
    test: Split
    # The k-means cluster of each test row, from which the gradient generators take their seeds in turn.
    test_clusters: NDArray[np.int64]
    label_bias_range: tuple[float, float]
    # Columns that generators leave as they are in a real row.
    frozen: tuple[int, ...]
    # Where each training row, and then each test row, stood in the data.
    positions: NDArray[np.int64]
    # What the user should know about their columns.
    remarks: tuple[str, ...]
    regression: Regression | None = None
    # Where one-hot groups are coded as one column each: by original column, its coded column and its value per code.
    originals: Mapping[str, tuple[int, Any]] | None = None
    # Columns whose numbers only name categories.
    categorical: tuple[int, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        # All workers get the driver's clusters, whatever their version of scikit-learn.
        return vars(self) | {"test_clusters": self.test_clusters}

    def describe(self, codes: ArrayLike) -> pd.DataFrame:
        """Return coded rows in words: a category's name, or the range of a bin such as `23 to 27`."""
        return self._look_up(codes, lambda column: pd.array(column.words, dtype="str"))

    def decode(self, codes: ArrayLike) -> pd.DataFrame:
        """Return coded rows in the original units. A range gives its median, and a group its commonest value."""
        frame = self._look_up(codes, lambda column: column.real_values)
        if self.originals is None:
            return frame
        rows = np.atleast_2d(np.asarray(codes)).astype(int)
        return pd.DataFrame({name: values.take(rows[:, index]) for name, (index, values) in self.originals.items()})

    def _look_up(self, codes: ArrayLike, meanings: Callable[[Column], Any]) -> pd.DataFrame:
        rows = np.atleast_2d(np.asarray(codes))
        if rows.shape[1:] != self.highest.shape or ((rows < 0) | (rows > self.highest) | (rows % 1 != 0)).any():
            raise InputError(f"Rows must hold whole codes from 0 to {self.highest.tolist()}.")
        by_column = zip(self.columns, rows.T.astype(int), strict=True)
        return pd.DataFrame({column.name: meanings(column).take(own) for column, own in by_column})

    @cached_property
    def highest(self) -> NDArray[np.int64]:
        """Return the largest code of each column."""
        return np.array([len(column.words) - 1 for column in self.columns])

    @cached_property
    def categories(self) -> frozenset[int]:
        """Return the columns whose codes stand for categories, and not for numbers. Sensitive ones do."""
        text = [
            at
            for at, column in enumerate(self.columns)
            if any(isinstance(each, bool) or not isinstance(each, Real | None) for each in column.values)
        ]
        return frozenset([*self.sensitive, *self.categorical, *text])

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (len(self.columns),)

    @property
    def sensitive_columns(self) -> list[Column]:
        return [self.columns[index] for index in self.sensitive]

    @property
    def group_count(self) -> int:
        return math.prod(len(column.words) for column in self.sensitive_columns)

    @cached_property
    def group_codes(self) -> NDArray[np.int64]:
        """Return the codes of the sensitive columns in each group, shaped (groups, sensitive columns)."""
        return np.array(list(itertools.product(*(range(len(c.words)) for c in self.sensitive_columns))))

    @cached_property
    def group_terms(self) -> list[list[str]]:
        """Return each sensitive column's values in the form `sex=Female`."""
        return [[f"{column.name}={word}" for word in column.words] for column in self.sensitive_columns]

    @cached_property
    def group_names(self) -> list[str]:
        """Return each group's name, such as `colour=Black, sex=Female`."""
        return [", ".join(group) for group in itertools.product(*self.group_terms)]

    def groups_of(self, inputs: NDArray[np.int16]) -> NDArray[np.int64]:
        """Return the number of each coded row's group."""
        sizes = [len(column.words) for column in self.sensitive_columns]
        return np.ravel_multi_index(tuple(inputs[:, list(self.sensitive)].T), sizes)

    @cached_property
    def identity(self) -> str:
        """Return a hash of the content. It does not depend on the dataset's name or on where its file lies."""
        arrays = (self.train.inputs, self.train.labels, self.test.inputs, self.test.labels)
        content = [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays]
        meanings = [(column.name, column.words) for column in (*self.columns, self.label)]
        return digest(
            content, meanings, self.sensitive, *self.frozen, *([vars(self.regression)] if self.regression else [])
        )


# Set afterwards, or `dataclass` would take it for the field's default.
Table.test_clusters = _TestClusters()  # type: ignore[assignment]
