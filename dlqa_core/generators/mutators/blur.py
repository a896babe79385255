"""The blur mutator has nine filters, whose results do not depend on the batch."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from dlqa_core.base.rng import TorchRng
from dlqa_core.generators.mutators.base import Mutator

_BILATERAL_RADIUS, _BILATERAL_SIGMA = 3, 50


@dataclass(frozen=True, kw_only=True)
class Blur(Mutator):
    """Blurring applies a box, Gaussian, median or bilateral filter.

    The parameter picks a box of 3, 4 or 5 pixels (1-3), a Gaussian of 3, 5 or 7 (4-6), a median of 3 or 5 (7-8), or the
    bilateral filter (9).

    The edge is repeated.
    """

    name = "blur"
    unchecked_in, span = ("released",), (1, 9)

    def draw(self, count: int, rng: TorchRng) -> Tensor:
        return rng.whole((count,), 1, 9).float()

    def changed(self, images: Tensor, parameters: Tensor) -> Tensor:
        for variant in parameters.unique().long().tolist():
            rows = (parameters == variant).nonzero().squeeze(1)
            images[rows] = _blurred(images[rows], variant)
        return images


def _blurred(images: Tensor, variant: int) -> Tensor:
    """Apply one filter, by shifted sums and not by a convolution, whose last bit may depend on the batch."""
    if variant <= 3:
        return _separable(images, [1.0] * (variant + 2)) / (variant + 2) ** 2
    if variant <= 6:
        radius = variant - 3
        weights = [math.exp(-0.5 * (at / (0.3 * (radius - 1) + 0.8)) ** 2) for at in range(-radius, radius + 1)]
        return _separable(images, [each / sum(weights) for each in weights])
    return _median(images, 2 * variant - 11) if variant <= 8 else _bilateral(images)


def _shifts(images: Tensor, size: int) -> Sequence[Sequence[Tensor]]:
    """Return a shifted view of the images for each row and column of a window."""
    padded, (height, width) = _padded(images, size), images.shape[2:]
    return [[padded[..., row : row + height, column : column + width] for column in range(size)] for row in range(size)]


def _padded(images: Tensor, size: int) -> Tensor:
    """Pad the images by repeating their edges, since black would draw a frame."""
    return pad(images, [size // 2, (size - 1) // 2] * 2, mode="replicate")


def _separable(images: Tensor, weights: Sequence[float]) -> Tensor:
    """Filter the images with the same weights along each of their two axes."""
    values = _padded(images, len(weights))
    for axis in (2, 3):
        total = torch.zeros_like(values.narrow(axis, 0, images.shape[axis]))
        for at, weight in enumerate(weights):
            total += weight * values.narrow(axis, at, images.shape[axis])
        values = total
    return values


def _median(images: Tensor, size: int) -> Tensor:
    """Apply a median filter, finding the median bit by bit, since sorting is far slower.

    From the highest bit down, a bit stays set if most of the window reaches that value.
    """
    window = torch.stack([each for row in _shifts(images.byte(), size) for each in row])
    median = torch.zeros_like(window[0])
    for bit in (1 << place for place in reversed(range(8))):
        # 1 where the value reaches the candidate, by arithmetic on bytes, which is vectorised where comparison is not.
        reaching = (
            (window.maximum(median + (bit - 1)) - (median + (bit - 1))).clamp_(max=1).sum(dim=0, dtype=torch.uint8)
        )
        median += (reaching > size * size // 2).byte() * bit
    return median.float()


def _bilateral(images: Tensor) -> Tensor:
    total, weights, radius = torch.zeros_like(images), torch.zeros_like(images[:, :1]), _BILATERAL_RADIUS
    shifts = _shifts(images, 2 * radius + 1)
    for row, column in itertools.product(range(-radius, radius + 1), repeat=2):
        if (spatial := row**2 + column**2) <= radius**2:
            other = shifts[row + radius][column + radius]
            tone = (other - images).abs_().sum(dim=1, keepdim=True) if images.shape[1] > 1 else other - images
            weight = tone.square_().add_(spatial).mul_(-0.5 / _BILATERAL_SIGMA**2).clamp_(min=-60).exp_()
            total += weight * other
            weights += weight
    return total / weights
