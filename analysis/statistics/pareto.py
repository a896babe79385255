"""Compare points on several objectives at once."""

import numpy as np
from numpy.typing import NDArray


def dominators(points: NDArray[np.float64], rivals: NDArray[np.float64]) -> NDArray[np.int64]:
    """Count, for each point, the rivals that are at least as high in every column and higher in one.

    The points with a count of 0 are the Pareto front.
    """
    counts = [((rivals >= point).all(axis=1) & (rivals > point).any(axis=1)).sum() for point in points]
    return np.array(counts, dtype=np.int64)


def spread_out(points: NDArray[np.float64], most: int) -> list[int]:
    """Choose up to `most` points that lie far apart, and return their positions in order.

    The first point is always chosen, and then each time the one that lies furthest from those already chosen.
    """
    scaled, chosen = points / np.where(np.ptp(points, axis=0), np.ptp(points, axis=0), 1), [0]
    while len(chosen) < most:
        distances = np.linalg.norm(scaled[:, np.newaxis] - scaled[chosen], axis=2).min(axis=1)
        if not distances.any():
            break
        chosen.append(int(distances.argmax()))
    return sorted(chosen)
