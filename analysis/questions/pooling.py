"""Pool the runs of cells that have unequal numbers of them, so that the cells of a group count alike."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.typing import DataFrameGroupBy

from analysis.results.table import MODEL


def weighed_equally(
    rows: pd.DataFrame, within: Sequence[str], cell: Sequence[str] = MODEL, order: str = "value"
) -> pd.DataFrame:
    """Repeat the runs of each cell, evenly along `order`, until it has as many as the largest cell of its group.

    A noisy cell gets more runs under a stopping rule, and would otherwise count for more.
    """
    own, _, most = _run_counts(rows, within, cell)
    if (own == most).all():
        return rows
    place = _by_cell(rows, within, cell)[order].rank(method="first").to_numpy(np.int64)
    return rows.iloc[np.arange(len(rows)).repeat(_rounded(place * most, own) - _rounded((place - 1) * most, own))]


def cut_equally(rows: pd.DataFrame, within: Sequence[str], cell: Sequence[str] = MODEL) -> pd.DataFrame:
    """Cut the runs of each cell down to as many as the smallest cell of its group has.

    A test on pooled runs needs this, as a repeated run is no evidence.
    """
    own, fewest, _ = _run_counts(rows, within, cell)
    return rows if (own == fewest).all() else rows[_by_cell(rows, within, cell)["run"].rank(method="first") <= fewest]


def pooled_for_ranks(
    rows: pd.DataFrame, variant: str, within: Sequence[str], cell: Sequence[str] = MODEL
) -> pd.DataFrame:
    """Pool runs for Scott-Knott: cut them for the classic variant, the only one with a test, or else weigh them."""
    return (cut_equally if variant == "classic" else weighed_equally)(rows, within, cell)


def _by_cell(rows: pd.DataFrame, within: Sequence[str], cell: Sequence[str]) -> DataFrameGroupBy:
    return rows.groupby([*dict.fromkeys([*within, *cell])])


def _run_counts(rows: pd.DataFrame, within: Sequence[str], cell: Sequence[str]) -> tuple[NDArray[np.int64], ...]:
    """Return, for each row, the number of runs of its cell, and the fewest and the most of any cell of its group."""
    group = _numbered(rows, within)
    cells = _numbered(rows, [*within, *cell])
    own = np.bincount(cells)[cells]
    fewest, most = np.full(len(rows), len(rows)), np.zeros(len(rows), np.int64)
    np.minimum.at(fewest, group, own)
    np.maximum.at(most, group, own)
    return own, fewest[group], most[group]


def _numbered(rows: pd.DataFrame, by: Sequence[str]) -> NDArray[np.int64]:
    """Return the number of each row's group. On a few rows, `groupby` takes many times as long."""
    numbers = np.zeros(len(rows), np.int64)
    for name in by:
        codes, names = pd.factorize(rows[name].array, use_na_sentinel=False)
        numbers = pd.factorize(numbers * len(names) + codes)[0]
    return numbers


def _rounded(numerator: NDArray[np.int64], denominator: NDArray[np.int64]) -> NDArray[np.int64]:
    """Divide whole numbers exactly, and round to the nearest with halves going up."""
    return (2 * numerator + denominator) // (2 * denominator)
