"""Augmentation shows a network a slightly different version of each training image in every epoch.

- `crop` pads each image with black by an eighth of its side, and cuts out a random window of its former size.
- `flip` mirrors each image from left to right half of the time. This does not suit digits or letters, and is refused
  for a dataset with `rotate`.
- `crop_flip` does both, and `none` does neither.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from dlqa_core.base.rng import TorchRng

AUGMENTATIONS = ("none", "crop", "flip", "crop_flip")
# He et al. (2016) pad a side of 32 pixels by 4.
_SIDE_PER_PADDING = 8


def flips(augmentation: str) -> bool:
    return augmentation in ("flip", "crop_flip")


def augmented(images: Tensor, augmentation: str, rng: TorchRng) -> Tensor:
    """Return the batch with each image cropped or mirrored at random, as the augmentation says."""
    if augmentation in ("crop", "crop_flip"):
        images = _cropped(images, rng)
    if flips(augmentation):
        images = torch.where(rng.uniform((len(images), 1, 1, 1)) < 0.5, images.flip(3), images)
    return images


def _cropped(images: Tensor, rng: TorchRng) -> Tensor:
    """Pad each image with black, and cut out a random window of its former size."""
    count, _, height, width = images.shape
    above, beside = (math.ceil(side / _SIDE_PER_PADDING) for side in (height, width))
    padded = pad(images, (beside, beside, above, above))
    # A view of every window, shaped (rows, channels, tops, lefts, height, width).
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    tops, lefts = rng.whole((count,), 0, 2 * above), rng.whole((count,), 0, 2 * beside)
    return windows[torch.arange(count, device=images.device), :, tops, lefts]
