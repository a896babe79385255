"""Decide which values are black and white in image files of more than 8 bits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dlqa_core.data.image_files import Depth, read_values
from dlqa_core.data.raw_images import is_inside, outside_bounds

_BYTES, _UNIT, _SIXTEEN_BITS = (0.0, 255.0), (0.0, 1.0), (0.0, 65535.0)
_HOW_TO_KEEP = "If the model takes the values as they are, give their range with --bounds (or `bounds`)."


def black_and_white(
    paths: Sequence[Path], depth: Depth, bounds: tuple[float, float], *, keeps_depth: bool
) -> tuple[tuple[float, float] | None, list[str]]:
    """Return the values of black and white for all these files together, and remarks on what was assumed.

    None means that they are cut to 8 bits. Without `keeps_depth` they are, unless `bounds` were set to hold them.
    """
    if depth == "stretched":
        return _SIXTEEN_BITS if keeps_depth else None, []
    ends = [(each[:3].min(), each[:3].max()) for each in map(read_values, paths) if each is not None]
    if not ends:
        return None, []
    lowest, highest = float(np.min(ends)), float(np.max(ends))
    found = f"The images of more than 8 bits run from {lowest:g} to {highest:g}"
    fits = is_inside(lowest, highest, bounds)
    if not keeps_depth and (not fits or tuple(bounds) in (_UNIT, _BYTES)):
        is_harmless = is_inside(lowest, highest, _UNIT) if depth == "float" else highest > 2**15
        return None, [] if is_harmless else [f"{found}, and were cut to 8 bits. {_HOW_TO_KEEP}"]
    are_counts = bounds[1] - bounds[0] > 255
    if depth == "float" and tuple(bounds) == _BYTES and is_inside(lowest, highest, _UNIT):
        return _UNIT, [f"{found}, so 1 was taken for white."]
    if fits:
        return bounds, []
    for usual in [] if are_counts else [_UNIT, _BYTES] if depth == "float" else [_BYTES, _SIXTEEN_BITS]:
        if is_inside(lowest, highest, usual):
            is_clear = highest > usual[1] / 2 and usual != _BYTES
            return usual, [] if is_clear else [f"{found}, and {usual[1]:g} was taken for white. {_HOW_TO_KEEP}"]
    raise outside_bounds(lowest, highest, bounds)
