"""A dataset is declared by its files, the cleaning that they need, and the role of each column."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The values that belong to a group: those listed, those in an interval, or (None) all that are left.
Members: TypeAlias = tuple[object, ...] | pd.Interval | None

DEFAULT_LABEL_BIAS_RANGE = (0.25, 0.75)


@dataclass(frozen=True)
class RawFile:
    """A raw file is one file as its publisher gives it. `sha256` is that of the uncompressed content."""

    name: str
    sha256: str
    url: str = ""
    # An installed package that holds the file in `data/`, in place of a download.
    package: str = ""
    # The file to look for in the download, and how to turn it into `name`, where the two differ.
    member: str = ""
    convert: Callable[[bytes], bytes] | None = None


@dataclass(frozen=True)
class Partition:
    """A partition divides a column's values into named groups. With no `groups`, each value is a group."""

    name: str
    groups: Mapping[str, Members] | None = None
    # The column that this one is derived from, and replaces.
    source: str = ""

    @property
    def column(self) -> str:
        """Return the name of the column that is divided, as the uncoded data has it."""
        return self.source or self.name

    def assign(self, values: pd.Series) -> NDArray[np.int64]:
        """Return the number of each value's group, or -1 where no group takes it."""
        groups = list((self.groups or {}).values())
        codes = np.full(len(values), groups.index(None) if None in groups else -1)
        for code, members in enumerate(groups):
            if isinstance(members, pd.Interval):
                codes[values.between(members.left, members.right, inclusive=members.closed)] = code
            elif members is not None:
                codes[values.isin(members)] = code
        return codes


def cut_at(name: str, cuts: Sequence[float]) -> Partition:
    """Divide a numeric column into bands. A value on a cut belongs to the band below it."""
    words = [f"<={cuts[0]:g}", *(f"{low:g}-{high:g}" for low, high in pairwise(cuts)), f">{cuts[-1]:g}"]
    bands = [pd.Interval(low, high) for low, high in pairwise([-math.inf, *cuts, math.inf])]
    return Partition(name, dict(zip(words, bands, strict=True)))


@dataclass(frozen=True, kw_only=True)
class Roles:
    """Roles say what each column of a clean table is for.

    The label's groups are the negative class, then the positive.
    """

    label: Partition
    sensitive: tuple[Partition, ...]
    # Numbers that only name categories, and so are never binned.
    categorical: tuple[str, ...] = ()
    label_bias_range: tuple[float, float] = DEFAULT_LABEL_BIAS_RANGE


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A dataset names a publisher's files, and says how to read and clean them.

    Cleaning applies `where`, then `keep` or `drop`, then removes incomplete rows.
    """

    name: str
    # What its rows and its label are, and what is left out, for the manual.
    summary: str = ""
    credit: str
    licence: str
    files: tuple[RawFile, ...]
    roles: Roles
    separator: str = ","
    # The names of the columns, for files with no header.
    columns: tuple[str, ...] = ()
    comment: str | None = None
    missing: tuple[str, ...] = ("?", "")
    where: str = ""
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
