"""The label column says what each row's true class is, and which classes are positive."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError
from dlqa_core.data.names import spelling
from dlqa_core.data.threshold import Threshold
from dlqa_core.models.user.labels import UNLABELLED, Labels, labels_with
from dlqa_core.models.user.outputs import ClassOutputReader

MOST_CLASSES = 1000
# A label with more numbers than this is a measurement, of which no model predicts each value as a class.
MOST_GRADES = 50


class LabelColumn(NamedTuple):
    """`truth` has each row's position among the `labels`, or `UNLABELLED`."""

    labels: Labels
    truth: NDArray[np.int64]

    @property
    def sides(self) -> NDArray[np.int64]:
        """Return 1 for each positive row, 0 for a negative one, and `UNLABELLED` for the others."""
        return self.labels.as_classes(self.truth, 2)


def read_label(values: pd.Series, positives: Sequence[Any], *, has_default: bool = False) -> LabelColumn:
    """Read a label column. `positives` are values, or one rule such as `>=70`.

    With none and `has_default`, the last value in sorted order is positive.
    """
    name, plain = str(values.name), values.astype(object)
    is_mixed = pd.api.types.infer_dtype(plain, skipna=True) in ("mixed", "mixed-integer")
    truth, found = pd.factorize(plain.map(spelling, na_action="ignore") if is_mixed else plain, sort=True)
    distinct, threshold = found.tolist(), Threshold.for_label(values, positives[0]) if len(positives) == 1 else None
    if threshold:
        numbers = np.array(distinct, dtype=float)
        if len(numbers) > MOST_GRADES or (numbers % 1 != 0).any():
            sides = np.where(truth == UNLABELLED, UNLABELLED, threshold.holds(numbers)[truth])
            return LabelColumn(Labels.of_threshold(threshold), sides)
        positives = found[threshold.holds(numbers)].tolist()
    if not positives and not has_default and len(distinct) > MOST_GRADES and measurements(values) is not None:
        raise InputError(
            f"{name} holds {len(distinct):,} different numbers. Say which are positive with a rule, such as "
            f"--positive '>={spelling(distinct[len(distinct) // 2])}', or audit a regression with --tolerance."
        )
    if len(distinct) > MOST_CLASSES:
        raise InputError(f"The label has {len(distinct):,} values; the limit is {MOST_CLASSES:,}.")
    if len(distinct) < 2:
        raise InputError(f"The label {name} needs at least two values, but has {len(distinct)}.", "label")
    labels = labels_with(distinct, distinct[-1:] if has_default and not positives else positives, name)
    return LabelColumn(
        dataclasses.replace(labels, other_orders=_other_orders(values, labels), threshold=threshold), truth
    )


def measurements(values: pd.Series) -> NDArray[np.float64] | None:
    """Return a label of more than two different numbers as floats, and None for any other."""
    if not pd.api.types.is_numeric_dtype(values) or values.nunique() <= 2:
        return None
    return values.to_numpy(float, na_value=np.nan)


def doubts_on_label(reader: ClassOutputReader | None, targets: NDArray[np.float64] | None) -> list[str]:
    """Doubt a model that was read as deciding between two classes, where the label is a measurement with no rule."""
    if reader is None or targets is None or reader.class_count > 2 or reader.labels.threshold:
        return []
    if len(reader.labels.words) <= MOST_GRADES:
        return []
    return [
        f"The label holds {len(reader.labels.words):,} different numbers, but the model was read as a classifier. "
        "Give --tolerance if it predicts them, or a rule such as --positive '>=70'."
    ]


def _other_orders(values: pd.Series, labels: Labels) -> tuple[tuple[int, ...], ...]:
    """Return the orders that `cat.codes` and `factorize` would give the classes."""
    orders: list[Sequence[object]] = []
    if isinstance(values.dtype, pd.CategoricalDtype):
        orders.append(values.cat.remove_unused_categories().cat.categories.tolist())
    # With two classes this would turn round half of all models that do worse than chance.
    if len(labels.words) > 2:
        orders.append(values.dropna().unique().tolist())
    return tuple(tuple(found) for each in orders if (found := labels.positions(each)))
