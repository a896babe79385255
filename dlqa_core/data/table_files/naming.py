"""Decide which columns of a raw table are kept, and under what names."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dlqa_core.base.errors import InputError
from dlqa_core.data.table_files.numerals import matches
from dlqa_core.data.table_files.raw_table import RawTable

# What pandas calls an unnamed column, once it has read a file and saved it again.
_PLACEHOLDER = re.compile(r"(Unnamed: \d+|__index_level_\d+__)?")
# Row numbers stay below this many times the number of rows, unless most rows were filtered away. Years do not.
SPARSEST_NUMBERING = 10


def name_columns(raw: RawTable, notes: list[str]) -> dict[str, int]:
    """Return the position in the raw table of each column that is kept, by its unique name."""
    empty = pc.index(raw.spellings, "").as_py()
    filled = np.flatnonzero((raw.codes != empty).any(axis=0)).tolist()
    if raw.names is None:
        if not filled:
            raise InputError("it is empty.")
        return {str(number): position for number, position in enumerate(range(filled[0], filled[-1] + 1), 1)}

    names = ["" if _PLACEHOLDER.fullmatch(name) else name for name in raw.names]
    kept = sorted({*filled, *(position for position, name in enumerate(names) if name)})
    while len(kept) > 1 and not names[kept[0]] and _numbers_rows(raw, kept[0]):
        notes.append("dropped the unnamed first column, which numbers the rows")
        kept.pop(0)

    positions: dict[str, int] = {}
    given = set(names)
    for number, position in enumerate(kept, 1):
        name = stem = names[position] or str(number)
        n_copies = 0
        while name in positions or (name != names[position] and name in given):
            n_copies += 1
            name = f"{stem}.{n_copies}"
        if name != names[position]:
            cause = f"repeats the name {stem!r}" if names[position] else "has no name"
            notes.append(f"column {number} {cause}, and is called {name!r}")
        positions[name] = position
    return positions


def _numbers_rows(raw: RawTable, position: int) -> bool:
    """Return whether the column at `position` only numbers the rows."""
    codes, rows = np.unique(raw.codes[:, position], return_inverse=True)
    spellings = raw.spellings.take(codes)
    if not matches(spellings, r"^\d{1,9}$").all():
        return False
    numbers = spellings.cast(pa.int64()).to_numpy()[rows]
    if len(codes) == len(rows):
        return bool(numbers.max() <= SPARSEST_NUMBERING * len(rows))
    # Joined frames count from 0 again.
    return bool(numbers.max() > 1 and ((np.diff(numbers, prepend=-1) == 1) | (numbers == 0)).all())
