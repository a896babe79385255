"""A task of regression from any images: by how many degrees each has been turned."""

import dataclasses

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from dlqa_core.data.pictures import LABEL, Pictures
from dlqa_core.errors import require
from dlqa_core.identity import random_stream

_VALUES_PER_BLOCK = 1 << 22


def rotated(images: Tensor, degrees: Tensor) -> Tensor:
    """Anticlockwise about the centre, with black where nothing was."""
    cos, sin, aspect = degrees.deg2rad().cos(), degrees.deg2rad().sin(), images.shape[2] / images.shape[3]
    matrices = torch.stack([cos, -sin * aspect, 0 * cos, sin / aspect, cos, 0 * cos], dim=1).view(-1, 2, 3)
    return grid_sample(images, affine_grid(matrices.to(images), list(images.shape), False), align_corners=False)


def with_angles(pictures: Pictures, most: float, seed: int) -> Pictures:
    require(0 < most <= 180, "rotate", "above 0 and at most 180 degrees", most)
    angles = random_stream("angles", seed).uniform(-most, most, len(pictures.pixels))
    pixels, rows = np.empty_like(pictures.pixels), max(1, _VALUES_PER_BLOCK // pictures.pixels[0].size)
    for part in (slice(first, first + rows) for first in range(0, len(angles), rows)):
        turned = rotated(torch.tensor(pictures.pixels[part]).float(), torch.from_numpy(angles[part]))
        pixels[part] = turned.round().clamp(0, 255) if pixels.dtype == np.uint8 else turned.clamp(0, 1)
    return dataclasses.replace(pictures, pixels=pixels, facts=pictures.facts | {LABEL: angles})
