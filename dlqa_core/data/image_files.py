"""Read one image file upright, as bytes or with all the depth that it has."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from dlqa_core.data.raw_images import LUMA

_FORMATS = {
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "PPM": (".ppm", ".pgm", ".pbm"),
    "AVIF": (".avif",),
}
ENDINGS = tuple(ending for endings in _FORMATS.values() for ending in endings)
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")
_ORIENTATION, _ON_ITS_SIDE = 0x0112, (5, 6, 7, 8)
_TIFF_WIDTH, _TIFF_HEIGHT = 256, 257
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")

# A `stretched` file names its own white, and Pillow scales that to 65,535.
Depth = Literal["bytes", "whole", "float", "stretched"]


class ImageHeader(NamedTuple):
    """An image's header gives its height and width when it is upright, and what its pixels are like."""

    sides: tuple[int, int]
    is_grey: bool
    depth: Depth


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not path.is_file():  # reading a pipe would never end
        raise OSError
    Image.init()
    # By content, whatever the ending, but never in a format whose reader starts another program.
    formats = [name for name in _FORMATS if name in Image.OPEN]
    # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that lies on its side.
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file, Image.open(file, formats=formats) as image:
        yield image


def read_header(path: Path) -> ImageHeader | None:
    """Return an image's header, or None if it cannot be read."""
    try:
        with _opened(path) as image:
            depth, size = _depth(image), image.size
            if image.format == "TIFF":  # whose `size` is already turned in some versions of Pillow
                size = image.tag_v2[_TIFF_WIDTH], image.tag_v2[_TIFF_HEIGHT]
            is_turned = image.getexif().get(_ORIENTATION) in _ON_ITS_SIDE
            return ImageHeader(size if is_turned else size[::-1], image.mode in _GREY_MODES, depth)
    except Exception:  # a parser of foreign bytes may raise anything
        return None


def _depth(image: Any) -> Depth:
    if image.mode == "F":
        return "float"
    if image.mode.startswith("I"):
        return "stretched" if image.format == "PPM" and image.tile[0][0] != "raw" else "whole"
    return "whole" if image.tile and _DEEP_COLOUR.search(str(image.tile[0][3])) else "bytes"


def read_bytes(path: Path, channels: int, sides: tuple[int, int]) -> NDArray[np.uint8] | None:
    """Return an image as bytes on white, shaped (channels, *sides), or None if it cannot be read."""
    try:
        with _opened(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):  # converting would clip 16 bits to 8, not scale them
                image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
            elif image.mode == "F" and (values := np.asarray(image)).max() <= 1:
                image = Image.fromarray((values * 255).round().clip(0, 255).astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            image = image.convert("L" if channels == 1 else "RGB").resize(sides[::-1], Image.Resampling.BILINEAR)
            return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    except Exception:
        return None


def read_values(path: Path) -> NDArray[np.float32] | None:
    """Return the values that a deep image holds, shaped (channels, height, width), or None if it cannot be read."""
    try:
        with _opened(path) as image:
            values = np.atleast_3d(np.asarray(ImageOps.exif_transpose(image), dtype=np.float32))
        if values.shape[2] > 1:
            # Of 16-bit colour, Pillow keeps the high bytes. Told of the other byte order, it gives the low ones.
            with _opened(path) as image:
                image.tile = [_in_other_byte_order(tile) for tile in image.tile]
                values = 256 * values + np.asarray(ImageOps.exif_transpose(image))
        return values.transpose(2, 0, 1)
    except Exception:
        return None


def _in_other_byte_order(tile: Any) -> Any:
    *place, arguments = tile
    mode, *others = (arguments,) if isinstance(arguments, str) else arguments
    mode = mode[:-1] + ("L" if mode.endswith("B") else "B")
    arguments = (mode, *others) if others else mode
    return tile._replace(args=arguments) if hasattr(tile, "_replace") else (*place, arguments)


def read_floats(
    path: Path, channels: int, sides: tuple[int, int], black: float, white: float
) -> NDArray[np.float32] | None:
    """Return a deep image from 0 to 1 on white, shaped (channels, *sides), or None if it cannot be read."""
    if (values := read_values(path)) is None:
        return None
    pixels = ((values[:3] - black) / (white - black)).clip(0, 1)
    if len(values) == 4:
        pixels = 1 - (1 - pixels) * (values[3] / 65535)
    if channels < len(pixels):
        pixels = (pixels * LUMA[0]).sum(axis=0, keepdims=True)
    resized = [Image.fromarray(each).resize(sides[::-1], Image.Resampling.BILINEAR) for each in pixels]
    return np.broadcast_to(np.array(resized).clip(0, 1), (channels, *sides))
