"""Comparing points on several objectives at once."""

import numpy as np
from numpy.typing import NDArray


def dominators(points: NDArray[np.float64], rivals: NDArray[np.float64]) -> NDArray[np.int64]:
    """For each point, how many rivals are at least as high in every column, and higher in one. 0 is the front."""
    counts = [((rivals >= point).all(axis=1) & (rivals > point).any(axis=1)).sum() for point in points]
    return np.array(counts, dtype=np.int64)
