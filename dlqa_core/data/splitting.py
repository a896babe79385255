"""Divide rows into stratified splits, and into clusters."""

import warnings

import numpy as np
from numpy.typing import NDArray

TRAINING_SHARE = 0.7
SEED_CLUSTERS = 4


def stratified_split(
    labels: NDArray[np.integer], share: float, random: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the positions of `share` of each class, and those of the other rows, both shuffled."""
    order = random.permutation(len(labels))
    chosen = np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels[order] == label)
        chosen[members[: round(share * len(members))]] = True
    return order[chosen], order[~chosen]


def seed_clusters(inputs: NDArray[np.int16]) -> NDArray[np.int64]:
    """Return each row's k-means cluster. The gradient generators take their seeds from the clusters in turn."""
    # Imported here because workers, which get their tables ready-made, would pay a second for it.
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    scaled = inputs / np.maximum(inputs.max(axis=0), 1)
    # One thread, as the order of a parallel sum could move a row to another cluster.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(min(SEED_CLUSTERS, len(inputs)), n_init=1, random_state=0).fit_predict(scaled).astype(np.int64)
