"""The label column says what each row's true class is, and which classes are positive."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError, at
from dlqa_core.data.names import match_name, spelling
from dlqa_core.models.user.labels import Labels

MOST_CLASSES = 1000


class LabelColumn(NamedTuple):
    """`truth` has each row's position among the `labels`, or `UNLABELLED`."""

    name: str
    labels: Labels
    truth: NDArray[np.int64]

    @property
    def sides(self) -> tuple[str, str]:
        """Return the names of the negative class and of the positive one."""
        words = self.labels.words
        positive = " or ".join(words[each] for each in self.labels.positives)
        others = [word for position, word in enumerate(words) if position not in self.labels.positives]
        return others[0] if len(others) == 1 else f"not {positive}", positive


def read_label(values: pd.Series, positive: Any) -> LabelColumn:
    """Read a label column. `positive` is one value or several. With None, the last in sorted order is positive."""
    name, plain = str(values.name), values.astype(object)
    is_mixed = pd.api.types.infer_dtype(plain, skipna=True).startswith("mixed")
    truth, distinct = pd.factorize(plain.map(spelling, na_action="ignore") if is_mixed else plain, sort=True)
    if len(distinct) > MOST_CLASSES:
        raise InputError(f"The label has {len(distinct):,} values; the limit is {MOST_CLASSES:,}.")
    if len(distinct) < 2:
        raise InputError(f"The label {name} needs at least two values, but has {len(distinct)}.", "label")
    labels = Labels(tuple(map(spelling, distinct)), ())
    wanted = list(positive) if isinstance(positive, list | tuple | set | np.ndarray) else [positive]
    with at("positive"):
        positives = {len(distinct) - 1} if positive is None else {_position(each, labels, name) for each in wanted}
    if not 0 < len(positives) < len(distinct):
        raise InputError(f"Some values of {name} must be positive, and some not.", "positive")
    return LabelColumn(name, Labels(labels.words, tuple(sorted(positives)), _other_orders(values, labels)), truth)


def _position(value: object, labels: Labels, name: str) -> int:
    found = labels.positions([value])
    return found[0] if found else labels.words.index(match_name(f"value of {name}", spelling(value), labels.words))


def _other_orders(values: pd.Series, labels: Labels) -> tuple[tuple[int, ...], ...]:
    """Return the orders that `cat.codes` and `factorize` would give the classes."""
    orders: list[Sequence[object]] = []
    if isinstance(values.dtype, pd.CategoricalDtype):
        orders.append(values.cat.remove_unused_categories().cat.categories.tolist())
    # With two classes this would turn round half of all models that do worse than chance.
    if len(labels.words) > 2:
        orders.append(values.dropna().unique().tolist())
    return tuple(tuple(found) for each in orders if (found := labels.positions(each)))
