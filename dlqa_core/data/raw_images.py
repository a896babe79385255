"""Hold images as they come from files, and turn their pixels into dlqa's form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError, require

MOST_BYTES = 8 << 30
MOST_SIDE = 2048
LABEL = "label"
# As a share of the range. Arithmetic in float32 leaves pixels such as -3e-8.
_ROUNDING = 1e-5
_CHANNELS = (1, 3, 4)
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32).reshape(1, 3, 1, 1)
_VALUES_PER_BLOCK = 1 << 24


@dataclass(frozen=True, kw_only=True)
class ImageFormat:
    """An image format says what images should be like. Whatever is None stays as it is in the files."""

    # One side, or the height and the width. By default the commonest size.
    size: int | tuple[int, int] | None = None
    # 1 or 3. By default 1 if every file is grey.
    channels: int | None = None
    # The values of black and white, for your own model and in arrays of floats.
    bounds: tuple[float, float] = (0.0, 1.0)

    def __post_init__(self) -> None:
        require(all(2 <= side <= MOST_SIDE for side in self.sides or ()), "size", f"from 2 to {MOST_SIDE}", self.size)
        require(self.channels in (None, 1, 3), "channels", "1 or 3", self.channels)
        is_range = all(map(math.isfinite, self.bounds)) and self.bounds[0] < self.bounds[1]
        require(is_range, "bounds", "a low and then a high number", list(self.bounds))

    @classmethod
    def like(cls, shape: Sequence[int], bounds: tuple[float, float] = (0.0, 1.0)) -> Self:
        """Return the format of images of this shape. Four channels cannot be made from others, so none are set."""
        channels, height, width = shape
        return cls(size=(height, width), channels=channels if channels in (1, 3) else None, bounds=bounds)

    @property
    def sides(self) -> tuple[int, int] | None:
        """Return the height and the width, or None if no size is set."""
        return (self.size, self.size) if isinstance(self.size, int) else self.size


@dataclass(frozen=True, eq=False)
class RawImages:
    """Raw images have been read from their source, but are not yet coded or split.

    `pixels` are in dlqa's form. Each of `annotations`, such as the label, has one value per image.
    """

    pixels: NDArray[Any]
    names: NDArray[np.str_]
    annotations: dict[str, NDArray[Any]] = field(default_factory=dict)
    # For annotations that are held as numbers, what the numbers stand for.
    words: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Where the source has a split of its own.
    is_test: NDArray[np.bool_] | None = None
    remarks: tuple[str, ...] = ()
    # Class folders that hold no image. A trained model may have an output for each.
    empty_classes: tuple[str, ...] = ()


def require_fits(count: int, values_each: int, bytes_per_value: int = 1) -> None:
    """Raise `InputError` if this many images would take more memory than the limit."""
    if (size := count * values_each * bytes_per_value) > MOST_BYTES:
        raise InputError(
            f"These {count:,} images would take {size / 2**30:.0f} GB; the limit is {MOST_BYTES >> 30} GB. "
            "Use fewer, or a smaller `size`."
        )


def as_pixels(array: NDArray[Any], image_format: ImageFormat) -> NDArray[Any]:
    """Convert images of any usual layout and type to dlqa's form: channels first, as bytes or floats from 0 to 1."""
    if array.dtype.kind not in "buif" or not array.size:
        raise InputError(f"Expected images as numbers, not an array of {array.dtype} shaped {array.shape}.")
    return converted(_in_range(_channels_first(array), image_format.bounds), image_format)


def _channels_first(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim == 2 and (side := math.isqrt(array.shape[1])) ** 2 == array.shape[1] > 1:
        return array.reshape(-1, 1, side, side)
    if array.ndim == 3:
        return array[:, None]
    if array.ndim == 4 and array.shape[3] in _CHANNELS and array.shape[1] not in _CHANNELS[:2]:
        return array.transpose(0, 3, 1, 2)
    if array.ndim == 4 and array.shape[1] in _CHANNELS:
        return array
    raise InputError(
        f"An array shaped {array.shape} is not a set of images. Expected (rows, height, width), with or without "
        "1, 3 or 4 channels before or after the height and width."
    )


def _in_range(array: NDArray[Any], bounds: tuple[float, float]) -> NDArray[Any]:
    """Return bytes if the pixels seem to be bytes, and otherwise floats scaled from `bounds` to run from 0 to 1."""
    low, high = bounds
    lowest, highest = float(array.min()), float(array.max())
    fits = is_inside(lowest, highest, bounds)
    could_be_bytes = 0 <= lowest <= highest <= 255 and (bounds == (0, 255) or not fits)
    if could_be_bytes and (array.dtype.kind != "f" or not (array % 1).any()):
        return array.astype(np.uint8, copy=False)
    if not fits:
        raise outside_bounds(lowest, highest, bounds)
    return ((array.astype(np.float32) - low) / (high - low)).clip(0, 1)


def is_inside(lowest: float, highest: float, bounds: tuple[float, float]) -> bool:
    """Return whether pixels from `lowest` to `highest` lie within the bounds, allowing for rounding."""
    slack = _ROUNDING * (bounds[1] - bounds[0])
    return bounds[0] - slack <= lowest <= highest <= bounds[1] + slack


def outside_bounds(lowest: float, highest: float, bounds: tuple[float, float]) -> InputError:
    return InputError(
        f"The pixels run from {lowest:.5g} to {highest:.5g}, outside the bounds {bounds[0]:g} to {bounds[1]:g}. "
        "Declare the values of black and white with --bounds LOW,HIGH (or `bounds` in a study file)."
    )


def converted(pixels: NDArray[Any], image_format: ImageFormat) -> NDArray[Any]:
    """Return the images with the size and channels of `image_format`."""
    sides = image_format.sides or pixels.shape[2:]
    channels = image_format.channels or pixels.shape[1]
    if (channels, *sides) == pixels.shape[1:]:
        return np.ascontiguousarray(pixels)
    import torch  # not above, since the commands that only read tables must start fast

    require_fits(len(pixels), channels * math.prod(sides), pixels.itemsize)
    result = np.empty((len(pixels), channels, *sides), dtype=pixels.dtype)
    rows = max(1, _VALUES_PER_BLOCK // max(result[0].size, pixels[0].size))
    for first in range(0, len(pixels), rows):
        block = pixels[first : first + rows].astype(np.float32)
        if channels != block.shape[1] > 1:
            block = block[:, :3] if channels == 3 else (block[:, :3] * LUMA).sum(axis=1, keepdims=True)
        if tuple(sides) != block.shape[2:]:
            resized = torch.nn.functional.interpolate(torch.from_numpy(block), sides, mode="bilinear", antialias=True)
            block = resized.numpy()
        result[first : first + rows] = block.round().clip(0, 255) if pixels.dtype == np.uint8 else block.clip(0, 1)
    return result
