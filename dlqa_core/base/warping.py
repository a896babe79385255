"""Move the pixels of a batch of images, each image in its own way."""

from collections.abc import Callable

import torch
from torch import Tensor


def warped(images: Tensor, source: Callable[..., tuple[Tensor, Tensor]], *per_image: Tensor) -> Tensor:
    """Return the images resampled at new coordinates. Whatever lies outside an image is black.

    `source(x, y, *per_image)` says where each pixel comes from, in pixels from the centre.
    """
    height, width = images.shape[2:]
    x, y = (torch.arange(side, device=images.device, dtype=images.dtype) - (side - 1) / 2 for side in (width, height))
    across, down = source(x.view(1, 1, -1), y.view(1, -1, 1), *(each.to(images).view(-1, 1, 1) for each in per_image))
    grid = images.new_empty(len(images), 2, height, width)
    grid[:, 0], grid[:, 1] = across * (2 / width), down * (2 / height)
    return torch.nn.functional.grid_sample(images, grid.permute(0, 2, 3, 1), align_corners=False)


def rotated(images: Tensor, degrees: Tensor) -> Tensor:
    """Rotate each image anticlockwise by its own angle."""
    radians = degrees.double().deg2rad()
    return warped(images, lambda x, y, cos, sin: (cos * x - sin * y, sin * x + cos * y), radians.cos(), radians.sin())
