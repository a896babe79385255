"""Turn each column into integer codes, because every generator moves in whole steps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError
from dlqa_core.data.declaration import Partition, cut_at

BINS = 10
MISSING = "(missing)"

_MOST_PLAIN_CATEGORIES = 50
_IDENTIFIER_NAME = re.compile(r"(^|[^A-Za-z])(?i:id|key|no|nbr|number|index)$|[a-z]I[Dd]$")

Codes = NDArray[np.int64]


@dataclass(frozen=True)
class Column:
    """A column says what each of its codes stands for: `words` describes it, and `values` has a typical real value."""

    name: str
    words: tuple[str, ...]
    values: tuple[object, ...]
    # Where a code stands for several values: the largest number in its range, or else the values themselves.
    largest: tuple[float, ...] = ()
    members: tuple[tuple[object, ...], ...] = ()

    @cached_property
    def real_values(self) -> Any:
        """Return `values` as an array of their own type."""
        return pd.Series(self.values).array


def looks_like_names(values: pd.Series) -> bool:
    """Return whether a column is text in which most rows differ, as in an identifier or free text."""
    if pd.api.types.is_numeric_dtype(values):
        return False
    return values.nunique() > max(_MOST_PLAIN_CATEGORIES, values.count() / 2)


def looks_like_row_numbers(values: pd.Series) -> bool:
    """Return whether a long column has unique integers that are consecutive or are named like an identifier."""
    if not pd.api.types.is_integer_dtype(values) or len(values) <= _MOST_PLAIN_CATEGORIES or not values.is_unique:
        return False
    return bool(_IDENTIFIER_NAME.search(str(values.name))) or values.max() - values.min() == len(values) - 1


def code_as_constant(values: pd.Series) -> tuple[Column, Codes]:
    """Give every row the code 0, which stands for the first value that is not missing."""
    return Column(str(values.name), ("(any)",), (values.dropna().iloc[0],)), np.zeros(len(values), dtype=np.int64)


def code_feature(values: pd.Series, training: NDArray[np.int64], *, categorical: bool) -> tuple[Column, Codes]:
    """Code an ordinary column. Bins are fitted on the rows at the positions `training`."""
    if categorical or not _needs_bins(values):
        return _code_categories(values)
    numbers = values.to_numpy(dtype=float, na_value=np.nan)
    bins = np.searchsorted(_upper_edges(numbers[training]), numbers)
    known = values.dropna().groupby(bins[~np.isnan(numbers)])
    typical = known.quantile(0.5, interpolation="lower")
    words = [
        _word(low) if low == high else f"{_word(low)} to {_word(high)}"
        for low, high in zip(known.min(), known.max(), strict=True)
    ]
    # Renumbered, since a bin that no row falls in would be a code with no meaning.
    codes = np.searchsorted(typical.index, bins)
    return _with_missing(values, words, typical.tolist(), codes, largest=tuple(known.max().tolist()))


def code_groups(values: pd.Series, partition: Partition) -> tuple[Column, Codes]:
    """Code a sensitive column or a label. Undivided numbers with many values are cut at their median."""
    if partition.groups is None and not _needs_bins(values):
        return _code_categories(values)
    if partition.groups is None:
        below_largest = values[values < values.max()]
        partition = cut_at(partition.name, [min(values.quantile(0.5, "lower"), below_largest.max())])
    words = list(partition.groups or ())
    codes = partition.assign(values)
    members = [values[(codes == code) & values.notna()] for code in range(len(words))]
    for word, rows in zip(words, members, strict=True):
        if rows.empty:
            raise InputError(f"No row has {partition.name} {word!r}.")
    is_range = _needs_bins(values)
    real = [(rows.quantile([0.5], interpolation="lower") if is_range else rows.mode()).tolist()[0] for rows in members]
    typical = words if partition.source else real
    return _with_missing(values.rename(partition.name), words, typical, codes, **extent_of(members))


def extent_of(members: Sequence[pd.Series]) -> dict[str, Any]:
    """Return a `Column`'s `largest` if its codes' values lie in consecutive ranges, and else its `members`."""
    if pd.api.types.is_numeric_dtype(members[0]) and all(low.max() < high.min() for low, high in pairwise(members)):
        return {"largest": tuple(float(each.max()) for each in members)}
    return {"members": tuple(tuple(each.unique().tolist()) for each in members)}


def first_rows_with(values: pd.Series, wanted: Sequence[object]) -> NDArray[np.int64]:
    """Return the position of the first row that holds each of the `wanted` values. None stands for a missing one."""
    codes, distinct = pd.factorize(values)
    numbers, first = np.unique(codes, return_index=True)
    lookup = pd.Index(distinct).get_indexer(pd.Index([each for each in wanted if each is not None]))
    return first[np.searchsorted(numbers, np.append(lookup, [-1] * (len(wanted) - len(lookup))))]


def _needs_bins(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > BINS


def _code_categories(values: pd.Series) -> tuple[Column, Codes]:
    """Give each distinct value its own code, in sorted order."""
    numeric = pd.api.types.is_numeric_dtype(values)
    categories = sorted(values.dropna().unique().tolist(), key=float if numeric else _natural_order)
    codes = pd.Index(categories).get_indexer(values)
    return _with_missing(values, [_word(category) for category in categories], categories, codes)


def _with_missing(
    values: pd.Series, words: list[str], typical: list[object] | list[str], codes: Codes, **extent: Any
) -> tuple[Column, Codes]:
    """Return the column and its codes, with one more code at the end if any value is missing."""
    missing = values.isna().to_numpy()
    if not missing.any():
        return Column(str(values.name), tuple(words), tuple(typical), **extent), codes
    column = Column(str(values.name), (*words, MISSING), (*typical, None), **extent)
    return column, np.where(missing, len(words), codes)


def _upper_edges(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the largest value of each quantile bin but the last. A value in over half the rows gets a bin alone."""
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers):
        return numbers
    distinct, counts = np.unique(numbers, return_counts=True)
    commonest = distinct[counts.argmax()]
    if 2 * counts.max() <= len(numbers):
        edges = _quantile_edges(numbers, BINS)
    else:
        others = _quantile_edges(numbers[numbers != commonest], BINS - 1)
        edges = np.append(others, [np.nextafter(commonest, -np.inf), commonest])
    return np.unique(edges[(distinct[0] <= edges) & (edges < distinct[-1])])


def _quantile_edges(numbers: NDArray[np.float64], bins: int) -> NDArray[np.float64]:
    if not len(numbers):
        return numbers
    return np.quantile(numbers, np.arange(1, bins) / bins, method="inverted_cdf")


def _natural_order(value: object) -> tuple[list[str | int], str]:
    """Return a sort key that compares runs of digits as numbers, so that A9 comes before A10."""
    parts = re.split(r"([0-9]{1,18})", str(value))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(value)


def _word(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()
