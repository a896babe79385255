"""Find the pairs of a decision tree's leaves that differ only in sensitive columns, and in their class."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class LeafPairs(NamedTuple):
    """Leaf pairs have two boxes each, with `low` and `high` shaped (pairs, 2, columns), and `classes` (pairs, 2).

    In the ordinary columns, both boxes are cut down to their overlap. `first_leaf` numbers each pair's left leaf.
    """

    low: NDArray[np.int16]
    high: NDArray[np.int16]
    classes: NDArray[np.bool_]
    first_leaf: NDArray[np.int64]


def leaf_pairs(classifier: Any, highest: NDArray[np.int64], sensitive: Sequence[int]) -> LeafPairs:
    """Return the pairs of a fitted tree. Two leaves that overlap in all ordinary columns part at a sensitive split."""
    tree = classifier.tree_
    low, high = _boxes(tree, highest)
    leaves = np.flatnonzero(tree.children_left < 0)
    is_positive = classifier.classes_[tree.value[:, 0].argmax(axis=1)].astype(bool)
    # Only a leaf below a sensitive split can be in a pair.
    leaves = leaves[((low[leaves] > 0) | (high[leaves] < highest))[:, sensitive].any(axis=1)]
    negative, positive = leaves[~is_positive[leaves]], leaves[is_positive[leaves]]
    is_ordinary = ~np.isin(np.arange(len(highest)), sensitive)
    overlaps = np.ones((len(negative), len(positive)), bool)
    for at in np.flatnonzero(is_ordinary & np.isin(np.arange(len(highest)), tree.feature)):
        overlaps &= (low[negative, at, None] <= high[positive, at]) & (low[positive, at] <= high[negative, at, None])
    first, second = overlaps.nonzero()
    pairs = np.stack([negative[first], positive[second]], axis=1)
    is_reversed = ~(high[pairs[:, 0]] < low[pairs[:, 1]]).any(axis=1)
    pairs[is_reversed] = pairs[is_reversed, ::-1]
    lows = np.where(is_ordinary, low[pairs].max(axis=1, keepdims=True), low[pairs])
    highs = np.where(is_ordinary, high[pairs].min(axis=1, keepdims=True), high[pairs])
    return LeafPairs(lows, highs, is_positive[pairs], pairs[:, 0])


def _boxes(tree: Any, highest: NDArray[np.int64]) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """Return each node's lowest and highest codes, working down one level at a time."""
    low = np.zeros((tree.node_count, len(highest)), np.int16)
    high, nodes = low + highest.astype(np.int16), np.array([0])
    while len(nodes := nodes[tree.children_left[nodes] >= 0]):
        left, right, columns = tree.children_left[nodes], tree.children_right[nodes], tree.feature[nodes]
        for bounds in (low, high):
            bounds[left] = bounds[right] = bounds[nodes]
        high[left, columns] = np.floor(tree.threshold[nodes])
        low[right, columns] = high[left, columns] + 1
        nodes = np.concatenate([left, right])
    return low, high
