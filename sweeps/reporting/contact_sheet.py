"""A contact sheet shows many images on one picture, each with a caption."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

MOST_IMAGES = 100
_COLUMNS, _SIDE, _GAP, _LINE = 10, 112, 8, 13


def contact_sheet(images: NDArray[Any], captions: Sequence[Sequence[str]]) -> bytes:
    """Return a PNG file of the images, whose pixels run from 0 to 1, with the lines of a caption under each."""
    font, columns = ImageFont.load_default(_LINE - 2), min(_COLUMNS, len(images))
    width, height = _SIDE + _GAP, _SIDE + _GAP + _LINE * max(map(len, captions))
    sheet = Image.new("RGB", (columns * width + _GAP, -(-len(images) // columns) * height + _GAP), "white")
    pen = ImageDraw.Draw(sheet)
    for number, (image, lines) in enumerate(zip(images, captions, strict=True)):
        left, top = _GAP + number % columns * width, _GAP + number // columns * height
        tile = Image.fromarray(
            (255 * image[:3].transpose(1, 2, 0)).round().astype(np.uint8).squeeze(2 if len(image) == 1 else ())
        )
        scale = _SIDE / max(tile.size)
        size = max(1, round(tile.width * scale)), max(1, round(tile.height * scale))
        sheet.paste(
            tile.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BILINEAR), (left, top)
        )
        for row, line in enumerate(lines):
            text = "".join(each if each.isprintable() else " " for each in line)[-60:]
            # The end of a path says more than its beginning.
            while pen.textlength(text, font) > _SIDE:
                text = f"..{text[3:]}"
            pen.text((left, top + _SIDE + row * _LINE), text, "black", font)
    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()
