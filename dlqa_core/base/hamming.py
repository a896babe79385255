"""The Hamming distance between two coded rows is the number of columns in which they differ.

These functions work on the CPU, where comparing bytes is several times faster than any product of one-hot rows.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# So many pairs of rows stay in the processor's cache.
_PAIRS_PER_BLOCK = 400_000
_ROWS_PER_BLOCK = 300


def _matches(points: NDArray[Any], rows: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yield, for one block of the points after another, in how many columns each agrees with each row."""
    narrow = np.min_scalar_type(int(max(points.max(initial=0), rows.max(initial=0))))
    columns = rows.T.astype(narrow, order="C")
    size = max(1, _PAIRS_PER_BLOCK // max(1, len(rows)))
    for start in range(0, max(1, len(points)), size):
        block = points[start : start + size].T.astype(narrow, order="C")
        matches = np.zeros((block.shape[1], len(rows)), np.min_scalar_type(len(columns)))
        is_equal = np.empty(matches.shape, bool)
        for of_points, of_rows in zip(block, columns, strict=True):
            matches += np.equal(of_points[:, None], of_rows, out=is_equal).view(np.uint8)
        yield matches


def nearest(points: NDArray[Any], rows: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return for each point the position of the first of its nearest rows, and the distance to it."""
    positions = np.concatenate([each.argmax(axis=1) for each in _matches(points, rows)])
    return positions, (points != rows[positions]).sum(axis=1)


def nearest_few(points: NDArray[Any], rows: NDArray[Any], count: int) -> NDArray[np.int64]:
    """Return for each point the positions of its `count` nearest rows, with the nearest first."""
    return np.concatenate([(~each).argsort(axis=1, kind="stable")[:, :count] for each in _matches(points, rows)])


def separated(points: NDArray[Any], separation: int) -> NDArray[np.bool_]:
    """Go through the points in order, and mark each that is at least `separation` from all those marked before."""
    is_kept, most_matches = np.zeros(len(points), bool), points.shape[1] - separation
    for start in range(0, len(points), _ROWS_PER_BLOCK):
        own = np.arange(start, min(start + _ROWS_PER_BLOCK, len(points)))
        if is_kept.any():
            own = own[nearest(points[own], points[is_kept])[1] >= separation]
        clashes = np.tril(np.concatenate(list(_matches(points[own], points[own]))) > most_matches, -1)
        # A point that clashes with no earlier open one is kept, and closes those that clash with it.
        while len(own):
            is_first = ~clashes.any(axis=1)
            is_kept[own[is_first]] = True
            is_open = ~(is_first | clashes[:, is_first].any(axis=1))
            own, clashes = own[is_open], clashes[is_open][:, is_open]
    return is_kept
