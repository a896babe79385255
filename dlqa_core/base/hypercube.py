"""A Latin hypercube spreads a few points evenly over many dimensions."""

import numpy as np
from numpy.typing import NDArray


def latin_hypercube(points: int, dimensions: int, random: np.random.Generator) -> NDArray[np.float64]:
    """Return points in the unit cube, one in each of `points` equal slices of every dimension."""
    from scipy.stats import qmc  # most workers never need it, and it takes half a second to import

    return qmc.LatinHypercube(dimensions, rng=random).random(points)
