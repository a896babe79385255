"""Make a task of regression from any images: to tell by how many degrees each has been turned."""

import dataclasses

import numpy as np
import torch

from dlqa_core.base.errors import require
from dlqa_core.base.identity import random_stream
from dlqa_core.base.warping import rotated
from dlqa_core.data.raw_images import LABEL, RawImages

_VALUES_PER_BLOCK = 1 << 22


def with_angles(raw: RawImages, most: float, seed: int) -> RawImages:
    """Turn each image at random by up to `most` degrees either way, and label it with that angle."""
    require(0 < most <= 180, "rotate", "above 0 and at most 180 degrees", most)
    angles = random_stream("angles", seed).uniform(-most, most, len(raw.pixels))
    pixels, rows = np.empty_like(raw.pixels), max(1, _VALUES_PER_BLOCK // raw.pixels[0].size)
    for part in (slice(first, first + rows) for first in range(0, len(angles), rows)):
        turned = rotated(torch.tensor(raw.pixels[part]).float(), torch.from_numpy(angles[part]))
        pixels[part] = turned.round().clamp(0, 255) if pixels.dtype == np.uint8 else turned.clamp(0, 1)
    return dataclasses.replace(raw, pixels=pixels, annotations=raw.annotations | {LABEL: angles})
