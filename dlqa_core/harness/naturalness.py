"""A finding matters more if it is like a real row, and if it is not a near-duplicate of another finding."""

import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlqa_core.base.hamming import nearest, separated
from dlqa_core.data.table import Table

_NATURAL_SHARE = 0.95
# The limit comes from as many test rows as this many comparisons allow.
_MOST_COMPARISONS, _FEWEST_TEST_ROWS = 200_000_000, 500


class Diversity(NamedTuple):
    """Diversity marks, among findings in their order of discovery, those that are all far enough apart.

    Without the distances to the data, the last two are None.
    """

    is_separated: NDArray[np.bool_]
    # The same, among those that are natural.
    is_natural: NDArray[np.bool_] | None
    # The median over the separated findings, or None if there are none.
    distance_to_data: float | None


class Naturalness:
    """Naturalness measures distances to a table's training rows, in ordinary columns. No context changes it."""

    def __init__(self, table: Table) -> None:
        self._rows = np.unique(ordinary(table, table.train.inputs), axis=0)
        test = ordinary(table, table.test.inputs[: max(_FEWEST_TEST_ROWS, _MOST_COMPARISONS // len(self._rows))])
        # A row is natural if it is no further than this.
        self.limit = int(np.quantile(self.distances(test), _NATURAL_SHARE, method="inverted_cdf"))

    def distances(self, points: NDArray[Any]) -> NDArray[np.int64]:
        return nearest(points, self._rows)[1]

    def measure(
        self, points: NDArray[Any], is_separated: NDArray[np.bool_]
    ) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Return which points are within the limit, and the distances of the separated ones.

        Every other point is close to a separated one, so the triangle inequality settles many without a search.
        """
        rows, distances = nearest(points[is_separated], self._rows)
        if not len(points):
            return np.zeros(0, bool), distances
        closest, apart = nearest(points, points[is_separated])
        is_within = (points != self._rows[rows[closest]]).sum(axis=1) <= self.limit
        is_open = ~is_within & (distances[closest] - apart <= self.limit)
        is_within[is_open] = self.distances(points[is_open]) <= self.limit
        return is_within, distances


_known: "weakref.WeakKeyDictionary[Table, Naturalness]" = weakref.WeakKeyDictionary()


def ordinary(table: Table, codes: NDArray[Any]) -> NDArray[np.int16]:
    """Return the codes of the columns that vary and are not sensitive."""
    return codes[:, [at for at, top in enumerate(table.highest) if top and at not in table.sensitive]].astype(np.int16)


def diversity_of(table: Table, findings: NDArray[Any], separation: int, *, with_naturalness: bool) -> Diversity:
    """Measure distinct findings, which are coded rows in their order of discovery."""
    points = ordinary(table, findings)
    is_separated = separated(points, separation)
    if not with_naturalness:
        return Diversity(is_separated, None, None)
    if table not in _known:
        _known[table] = Naturalness(table)
    is_natural, distances = _known[table].measure(points, is_separated)
    is_natural[is_natural] = is_separated if is_natural.all() else separated(points[is_natural], separation)
    return Diversity(is_separated, is_natural, float(np.median(distances)) if len(points) else None)
