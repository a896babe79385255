"""Stratified splits."""

import numpy as np
from numpy.typing import NDArray


def stratified_split(
    labels: NDArray[np.integer], share: float, random: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The positions of `share` of each class and of the other rows, both shuffled."""
    order = random.permutation(len(labels))
    chosen = np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels[order] == label)
        chosen[members[: round(share * len(members))]] = True
    return order[chosen], order[~chosen]
