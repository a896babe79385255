"""Turn what the caller gave into arrays of finite numbers, or say why that cannot be done."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_SHAPES = {1: "a flat list of numbers", 2: "a table with rows and columns"}


def numbers(given: ArrayLike, name: str, *, dimensions: int = 1) -> Floats:
    """Return `given` as a non-empty array of finite floats, or raise a `ValueError` that calls it `name`."""
    try:
        array = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers only, as {_SHAPES[dimensions]} ({error}).") from error
    if array.size == 0:
        raise ValueError(f"{name} is empty.")
    if array.ndim != dimensions:
        raise ValueError(f"{name} must be {_SHAPES[dimensions]}, not of shape {array.shape}.")
    if np.count_nonzero(np.isfinite(array)) < array.size:
        cause = "NaN" if np.isnan(array).any() else "an infinite value"
        raise ValueError(f"{name} holds {cause}; every value must be finite.")
    return array


def require_same_length(**arrays: Floats) -> None:
    lengths = [len(array) for array in arrays.values()]
    if len(set(lengths)) > 1:
        found = " and ".join(map(str, lengths))
        raise ValueError(f"{' and '.join(arrays)} must have the same length, not {found}.")
