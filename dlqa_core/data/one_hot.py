"""A one-hot group is a set of columns that together hold one category: at most one of them is set in any row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The level of a row in which no column is set, as after `drop_first`.
NO_LEVEL = "(none)"
_SEPARATOR = re.compile(r"[_=.:\[ -]+")
# Columns that begin like this are usually flags of their own.
FLAG_PREFIXES = ("is", "has", "had", "was", "flag", "in", "x", "col", "feature", "f")
# Columns that never coincide are no accident once chance would have made them coincide in this many rows.
_FEWEST_EXPECTED = 10


@dataclass(frozen=True)
class OneHotGroup:
    """A group has a name of its own, and a level for each of its columns."""

    name: str
    columns: tuple[str, ...]
    levels: tuple[str, ...]
    # Whether it may be no more than flags that never coincide, such as `is_male` and `is_pregnant`.
    is_doubtful: bool = False

    def categories(self, frame: pd.DataFrame) -> pd.Series:
        """Return the level that is set in each row, which is missing where all the columns are."""
        own = frame[list(self.columns)]
        is_set = _is_set(own)
        levels = np.array([*self.levels, NO_LEVEL])[np.where(is_set.any(axis=1), is_set.argmax(axis=1), -1)]
        return pd.Series(levels, frame.index, "str", self.name).mask(own.isna().all(axis=1))

    def __str__(self) -> str:
        shown = self.columns if len(self.columns) <= 4 else (*self.columns[:2], "...", self.columns[-1])
        return ", ".join(shown)


def find_one_hot_groups(frame: pd.DataFrame, taken: Sequence[str] = ()) -> list[OneHotGroup]:
    """Find the one-hot groups among the columns, with or without a dropped level. No group gets a `taken` name."""
    numbers = frame.select_dtypes(["number", "bool"])
    counts = numbers.nunique()
    flags = numbers.loc[:, (counts == 2) | ((counts == 1) & (numbers.max() == 0))]
    finder, groups = _GroupFinder(flags), []
    names = {*frame.columns, *taken}
    for prefix, columns in finder.groups():
        is_named = prefix.casefold() not in ("", *FLAG_PREFIXES)
        name = prefix or " / ".join(columns[:3])
        while name in names:
            name += " (one-hot)"
        names.add(name)
        levels = [each[len(prefix) :].lstrip("_=.:[ ") or each for each in columns]
        levels = levels if len(set(levels)) == len(levels) else columns
        is_doubtful = not is_named and not _is_set(flags[columns]).any(axis=1).all()
        groups.append(OneHotGroup(name, tuple(columns), tuple(levels), is_doubtful))
    return groups


def with_groups_merged(frame: pd.DataFrame, groups: Sequence[OneHotGroup]) -> pd.DataFrame:
    """Return the frame with each group as one column, which stands where its first column stood."""
    if not groups:
        return frame
    owners = {column: group for group in groups for column in group.columns}
    merged = {}
    for name, values in frame.items():
        if name not in owners:
            merged[name] = values
        elif owners[name].name not in merged:
            merged[owners[name].name] = owners[name].categories(frame)
    return pd.DataFrame(merged)


def _is_set(flags: pd.DataFrame) -> NDArray[np.bool_]:
    """The larger of a column's two values counts as set, so that standardised columns are found too."""
    values = flags.to_numpy(float, na_value=np.nan)
    return values > np.nanmin(values, axis=0)


class _GroupFinder:
    """A finder groups two-valued columns by their names, and then by the evidence of the rows alone."""

    def __init__(self, flags: pd.DataFrame) -> None:
        self._names, self._rows = list(flags.columns), len(flags)
        is_set = _is_set(flags).astype(np.float32)
        self._together = is_set.T @ is_set
        self._known = flags.count().to_numpy()

    def groups(self) -> Iterator[tuple[str, list[str]]]:
        """Yield each group's common prefix, which may be empty, and its columns."""
        left = list(range(len(self._names)))
        for prefix, members in list(self._by_name(left, 1)):
            yield prefix, [self._names[each] for each in members]
            left = [each for each in left if each not in members]
        left = [each for each in left if self._together[each, each]]
        while left:
            members = self._beginning_with(left)
            if len(members) > 1:
                yield "", [self._names[each] for each in members]
            left = [each for each in left if each not in members]

    def _by_name(self, columns: list[int], words: int) -> Iterator[tuple[str, list[int]]]:
        """Yield the exclusive sets whose names share their first `words` words or, failing that, more."""
        by_prefix: dict[str, list[int]] = {}
        for each in columns:
            if prefix := self._prefix(each, words):
                by_prefix.setdefault(prefix, []).append(each)
        for prefix, members in by_prefix.items():
            if len(members) < 2:
                continue
            is_meant = prefix.casefold() not in FLAG_PREFIXES or self._is_proven(members)
            if self._are_exclusive(members) and is_meant:
                shared = words
                while (longer := {self._prefix(each, shared + 1) for each in members}) != {""} and len(longer) == 1:
                    shared += 1
                yield self._prefix(members[0], shared), members
            else:
                yield from self._by_name(members, words + 1)

    def _prefix(self, column: int, words: int) -> str:
        ends = [match.start() for match in _SEPARATOR.finditer(self._names[column])]
        return self._names[column][: ends[words - 1]] if len(ends) >= words else ""

    def _beginning_with(self, columns: list[int]) -> list[int]:
        """Return the group that begins with the first of the columns, or that column alone."""
        members, neighbours = [columns[0]], [columns[0]]
        for each in np.array(columns[1:], dtype=int)[self._together[columns[0], columns[1:]] == 0].tolist():
            if not self._together[each, members].any():
                members.append(each)
                if each == neighbours[-1] + 1:
                    neighbours.append(each)
        # With a level dropped, only columns that stand side by side are taken for a group.
        if self._is_complete(members):
            return members
        return neighbours if self._is_proven(neighbours) else [columns[0]]

    def _are_exclusive(self, members: list[int]) -> bool:
        together = self._together[np.ix_(members, members)]
        return bool(together.sum() == together.trace() > 0)

    def _is_complete(self, members: list[int]) -> bool:
        return bool(self._together[members, members].sum() == self._known[members].max())

    def _is_proven(self, members: list[int]) -> bool:
        counts = self._together[members, members].astype(float)
        expected = (counts.sum() ** 2 - counts @ counts) / (2 * self._rows)
        return self._is_complete(members) or bool(expected >= _FEWEST_EXPECTED)
