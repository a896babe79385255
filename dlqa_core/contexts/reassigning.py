"""Rewrite the sensitive columns of the training rows, so that groups reach given shares."""

import numpy as np
from numpy.typing import NDArray

from dlqa_core.data.table import Split, Table


def equal_shares(table: Table) -> NDArray[np.float64]:
    return np.full(table.group_count, 1 / table.group_count)


def reassign_groups(
    table: Table,
    negative_shares: NDArray[np.float64],
    positive_shares: NDArray[np.float64],
    random: np.random.Generator,
) -> Split:
    """Return the training rows with their groups assigned at random, in the given shares within each label."""
    inputs, labels = table.train.inputs.copy(), table.train.labels
    for label, shares in enumerate((negative_shares, positive_shares)):
        rows = np.flatnonzero(labels == label)
        groups = np.repeat(np.arange(len(shares)), largest_remainder(shares, len(rows)))
        inputs[rows[:, None], list(table.sensitive)] = table.group_codes[random.permutation(groups)]
    return Split(inputs, labels)


def largest_remainder(shares: NDArray[np.float64], total: int) -> NDArray[np.int64]:
    """Divide `total` into whole counts in proportion to the shares, by the largest remainder method."""
    exact = shares / shares.sum() * total
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts
