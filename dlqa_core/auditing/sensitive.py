"""A sensitive column has groups, for which rates are reported, and values that each row is tried with."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.plain_values import PlainColumn, taken
from dlqa_core.base.errors import InputError
from dlqa_core.data.coding import BINS, code_groups, first_rows_with
from dlqa_core.data.declaration import Partition, cut_at
from dlqa_core.data.loading import MOST_GROUPS

Cuts = Sequence[float] | str
# In place of the code of a value to try, this leaves a row its own.
OWN = -1

# Each row is tried in every combination of values, so a number gets all its values only where these limits allow.
_USUAL_COMBINATIONS, _USUAL_TWINS = 128, 4_000_000
FEWEST_VALUES = 11
_MOST_VALUES_LISTED = 12


@dataclass(frozen=True)
class SensitiveColumn:
    """In `groups` and `codes`, which have an entry for each row, -1 is a missing value."""

    name: str
    group_words: tuple[str, ...]
    groups: NDArray[np.int64]
    # For each value that is tried, a row that holds it. A row's code is the one that stands for its own value.
    tried_rows: NDArray[np.int64]
    codes: NDArray[np.int64]
    # Whether some values are not tried, so that a row is also tried with the one nearest to its own.
    is_sampled: bool = False
    note: str | None = None
    is_cut_at_median: bool = False

    @property
    def count(self) -> int:
        """Return how many values are tried."""
        return len(self.tried_rows)

    def against_rest(self, word: str) -> "SensitiveColumn":
        """Return the column with two groups: that one, and all the others."""
        is_other = self.groups != self.group_words.index(word)
        groups = np.where(self.groups < 0, -1, is_other)
        return dataclasses.replace(self, group_words=(word, f"not {word}"), groups=groups)

    def choices(self, rows: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
        """Yield for each value what each of the `rows` is tried with: its code, or `OWN` for a row that holds it."""
        if self.is_sampled:
            yield np.full(len(rows), OWN)
        for code in range(self.count):
            yield np.where((self.codes[rows] == code) & (not self.is_sampled), OWN, code)

    def twins(self, values: pd.Series, rows: NDArray[np.int64], choices: NDArray[np.int64]) -> pd.Series:
        """Return the chosen values for those rows. `values` is one of the user's columns that this one stands for."""
        return taken(values, np.where(choices == OWN, rows, self.tried_rows[choices]))


def sensitive_columns(
    columns: Mapping[str, PlainColumn], cuts: Mapping[str, Cuts], *, is_frugal: bool = False
) -> list[SensitiveColumn]:
    """Divide each column into groups. A number with many values and no cuts is tried over its whole range.

    With `is_frugal`, few of its values are tried.
    """
    ranging = [name for name, each in columns.items() if _is_range(each.values) and not cuts.get(name)]
    found = {name: _fixed(name, each, cuts.get(name, ())) for name, each in columns.items() if name not in ranging}
    room = MOST_GROUPS // math.prod(len(each.tried_rows) for each in found.values())
    for done, name in enumerate(ranging):
        usual = min(_USUAL_COMBINATIONS, _USUAL_TWINS // len(columns[name].values)) * room / MOST_GROUPS
        share = 1 / (len(ranging) - done)
        wanted = FEWEST_VALUES if is_frugal else max(FEWEST_VALUES, int(usual**share))
        count = max(2, min(int(room**share), wanted))
        found[name] = _ranging(name, columns[name], count)
        room //= len(found[name].tried_rows)
    if (count := math.prod(each.count for each in found.values())) > MOST_GROUPS:
        raise InputError(f"The sensitive columns make {count:,} groups; the limit is {MOST_GROUPS}.", "sensitive")
    return [found[name] for name in columns]


def _is_range(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > BINS


def _fixed(name: str, column: PlainColumn, cuts: Cuts) -> SensitiveColumn:
    values = column.values
    if cuts and not isinstance(cuts, str):
        if column.is_date or not pd.api.types.is_numeric_dtype(values):
            raise InputError(f"Column {name!r} holds text or dates, so it cannot be cut at numbers.", "sensitive")
        words, groups, typical = _bands(values, cut_at(name, sorted(set(cuts))))
        bands = ", ".join(f"{word} (tried as {column.word(each)})" for word, each in zip(words, typical, strict=True))
        return SensitiveColumn(
            name, words, groups, first_rows_with(values, typical), groups, note=f"{name} is cut as given: {bands}."
        )
    if cuts and (cuts != "each" or values.nunique() > MOST_GROUPS):
        raise InputError(f"The cuts of {name} must be numbers, or `each` for up to {MOST_GROUPS} values.")
    if values.nunique() < 2:
        raise InputError(
            f"The sensitive column {name!r} has one value, so there are no groups to compare.", "sensitive"
        )
    is_number = pd.api.types.is_numeric_dtype(values)
    distinct = sorted(values.dropna().unique().tolist()) if is_number else _bands(values, Partition(name))[2]
    words = tuple(column.word(each).strip() for each in distinct)
    if len(set(words)) < len(words):
        words = tuple(map(repr, distinct))
    groups = pd.Index(distinct).get_indexer(values)
    return SensitiveColumn(name, words, groups, first_rows_with(values, distinct), groups)


def _ranging(name: str, column: PlainColumn, count: int) -> SensitiveColumn:
    values = column.values
    distinct, tried = np.unique(values.dropna()), _spread_over(values.dropna().to_numpy(), count)
    words, groups, _ = _bands(values, Partition(name))
    if column.is_date:
        median = column.word(values[groups == 0].max())
        words = f"<={median}", f">{median}"
    codes = np.where(values.isna(), -1, np.searchsorted((tried[1:] + tried[:-1]) / 2, values))
    ends = f"from {column.word(distinct[0])} to {column.word(distinct[-1])}"
    if len(tried) == len(distinct):
        what = f"all its {len(tried)} values, {ends}"
    elif len(tried) <= _MOST_VALUES_LISTED:
        what = f"{len(tried)} of its {len(distinct):,} values ({', '.join(map(column.word, tried.tolist()))})"
    else:
        what = f"{len(tried)} of its {len(distinct):,} values, spread {ends}"
    note = f"{name} was tried at {what}. For the rates per group it is cut at its median, by default."
    if len(tried) < len(distinct):
        note += " What the model does only between those values is not seen."
    note += f" Give {name}:CUTS for other bands, or {name}:each for none."
    return SensitiveColumn(
        name,
        words,
        groups,
        first_rows_with(values, tried.tolist()),
        codes,
        len(tried) < len(distinct),
        note,
        is_cut_at_median=True,
    )


def _spread_over(values: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Return at most `count` of the values, with both ends: half at even steps, and half at even shares of the rows."""
    distinct = np.unique(values)
    if len(distinct) <= count:
        return distinct
    finite = distinct[np.isfinite(distinct)]
    steps = np.linspace(finite[0], finite[-1], count // 2 + 1)[1:-1]
    shares = np.linspace(0, 1, count - len(steps))
    return np.union1d(distinct[np.searchsorted(distinct, steps)], np.quantile(values, shares, method="nearest"))


def _bands(values: pd.Series, partition: Partition) -> tuple[tuple[str, ...], NDArray[np.int64], list[object]]:
    """Return the groups' names, each row's group, and a typical value of each group."""
    is_known = values.notna().to_numpy()
    column, known = code_groups(values[is_known], partition)
    groups = np.full(len(values), -1)
    groups[is_known] = known
    return column.words, groups, list(column.values)
