"""Draw galleries of images, and the coverage of a plane of the manifold."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from analysis.report.figures import short
from analysis.report.style import COLUMN_INCHES, ReportFigure

MOST_ROWS = 20
# In sides of an image: between the images of a tile, between tiles, and for a caption.
_GAP, _SPACE, _CAPTION = 0.04, 0.3, 0.42
_IMAGES_PER_ROW = 6
_LARGEST_SIDE = 128


class Tile(NamedTuple):
    """A tile holds images that belong side by side, each shaped (channels, height, width) with pixels from 0 to 1."""

    images: Sequence[NDArray[Any]]
    caption: str


def failure_tiles(records: pd.DataFrame) -> list[Tile]:
    """Return a tile for each stored failure, which shows its seed and then the failing image."""
    return [
        Tile([np.reshape(each, row.shape) for each in (row.seed, row.image)], f"{row.expected} → {row.prediction}")
        for row in records.itertuples()
    ]


def gallery(rows: Mapping[str, Sequence[Tile]], paper_columns: int = 1) -> Figure:
    """Draw named rows of tiles, with as many of each row's tiles as fit in that many columns of a paper."""
    shown = list(rows.items())[:MOST_ROWS]
    members = max(len(tile.images) for _, tiles in shown for tile in tiles)
    columns, width, height = paper_columns * _IMAGES_PER_ROW // members, members * (1 + _GAP) + _SPACE, 1 + _CAPTION
    inches = (paper_columns * COLUMN_INCHES - 0.7) / (columns * width)
    figure = ReportFigure(0.15 + len(shown) * height * inches, paper_columns * COLUMN_INCHES)
    axes = figure.subplots()
    for row, (_, tiles) in enumerate(shown):
        for column, tile in enumerate(tiles[:columns]):
            for member, image in enumerate(tile.images):
                left, top = column * width + member * (1 + _GAP), row * height
                tall, wide = np.array(image.shape[1:]) / max(image.shape[1:])
                axes.imshow(_as_rgb(image), extent=(left, left + wide, top + tall, top), interpolation="none")
            middle = column * width + (width - _SPACE) / 2
            caption = short(tile.caption, 9 * members + 2)
            axes.text(middle, row * height + 1.06, caption, ha="center", va="top", fontsize=5, in_layout=False)
    axes.set(xlim=(0, columns * width), ylim=(len(shown) * height, 0), xticks=[])
    axes.set_yticks(
        np.arange(len(shown)) * height + 0.5, [textwrap.fill(short(name, 36), 12) for name, _ in shown], fontsize=6
    )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def _as_rgb(image: NDArray[Any]) -> NDArray[np.uint8]:
    stride = -(-max(image.shape[1:]) // _LARGEST_SIDE)
    pixels = np.broadcast_to(image[:3, ::stride, ::stride], (3, *image[0, ::stride, ::stride].shape))
    return (255 * pixels.transpose(1, 2, 0).clip(0, 1)).round().astype(np.uint8)


def covered_plane(cuts: NDArray[Any], covered: NDArray[Any], points: NDArray[Any], uncertainty: NDArray[Any]) -> Figure:
    """Draw points on a plane of the manifold's grid, with each region shaded by how much of it is covered.

    `covered` holds a share for each region, row by row.
    """
    edges = [
        [min(own.min(), at[0]) - 0.1, *at, max(own.max(), at[-1]) + 0.1] for at, own in zip(cuts, points.T, strict=True)
    ]
    shaded = np.reshape(covered, (len(edges[1]) - 1, -1))
    figure = ReportFigure(2.6)
    axes = figure.subplots()
    axes.pcolormesh(*edges, shaded, cmap="Greys", vmin=0, vmax=3, edgecolors="0.6", linewidth=0.5)
    dots = axes.scatter(points[:, 0], points[:, 1], 4, uncertainty, cmap="viridis", vmin=0, linewidths=0)
    if np.any(uncertainty):
        figure.colorbar(dots, label="the model's entropy, in bits")
    return figure
