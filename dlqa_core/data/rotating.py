"""A task of regression from any images: by how many degrees each has been turned."""

import dataclasses

import numpy as np
import torch

from dlqa_core.base.errors import require
from dlqa_core.base.identity import random_stream
from dlqa_core.base.warping import rotated
from dlqa_core.data.raw_images import LABEL, RawImages

_VALUES_PER_BLOCK = 1 << 22


def with_angles(pictures: RawImages, most: float, seed: int) -> RawImages:
    require(0 < most <= 180, "rotate", "above 0 and at most 180 degrees", most)
    angles = random_stream("angles", seed).uniform(-most, most, len(pictures.pixels))
    pixels, rows = np.empty_like(pictures.pixels), max(1, _VALUES_PER_BLOCK // pictures.pixels[0].size)
    for part in (slice(first, first + rows) for first in range(0, len(angles), rows)):
        turned = rotated(torch.tensor(pictures.pixels[part]).float(), torch.from_numpy(angles[part]))
        pixels[part] = turned.round().clamp(0, 255) if pixels.dtype == np.uint8 else turned.clamp(0, 1)
    return dataclasses.replace(pictures, pixels=pixels, facts=pictures.facts | {LABEL: angles})
