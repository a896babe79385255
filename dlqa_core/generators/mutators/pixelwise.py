"""Pixelwise mutators change each pixel on its own."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.identity import random_stream
from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import broadcast_rows
from dlqa_core.generators.mutators.base import Mutator

_PLACES, _VARIANTS = 1 << 20, 4
_GAUSSIAN_DEVIATION, _SALT_AND_PEPPER = 0.1**0.5, 0.004


@dataclass(frozen=True, kw_only=True)
class Contrast(Mutator):
    """Contrast multiplies every pixel by a factor of 0.5 to 1.3."""

    name = "contrast"
    unchecked_in, span = ("released",), (0.5, 1.3)

    def changed(self, images: Tensor, parameters: Tensor) -> Tensor:
        return images.mul_(broadcast_rows(parameters, images))


@dataclass(frozen=True, kw_only=True)
class Brightness(Mutator):
    """Brightness raises or lowers every pixel by up to 32 of 255."""

    name = "brightness"
    unchecked_in, span = ("released",), (-32, 32)

    def changed(self, images: Tensor, parameters: Tensor) -> Tensor:
        return images.add_(broadcast_rows(parameters, images))


@dataclass(frozen=True, kw_only=True)
class Noise(Mutator):
    """Noise adds faint Gaussian noise (1), salt and pepper (2), or speckle (3).

    Its recorded parameter is that number, plus four times the noise's place in a fixed random stream.
    """

    name = "noise"
    unchecked_in, span = (), (1, _VARIANTS * _PLACES - 1)

    def draw(self, count: int, rng: TorchRng) -> Tensor:
        """Draw parameters that each encode a variant and its random numbers.

        A parameter is the variant, plus four times the place in a fixed stream at which the image's numbers begin.
        """
        return (rng.whole((count,), 1, 3) + _VARIANTS * rng.whole((count,), 0, _PLACES - 1)).float()

    def changed(self, images: Tensor, parameters: Tensor) -> Tensor:
        size, variant = images.shape[1:].numel(), broadcast_rows(parameters.long() % _VARIANTS, images)
        normal = _stream(size, images.device).unfold(0, size, 1)[parameters.long() // _VARIANTS].view_as(images)
        # Salt and pepper are the two far tails, made so large that clipping gives black and white.
        tail = -torch.special.ndtri(torch.tensor(_SALT_AND_PEPPER / 2)).item()
        extremes = torch.nn.functional.hardshrink(normal, tail).mul_((variant == 2) * 255.0)
        return images + normal * (images * (variant == 3) + _GAUSSIAN_DEVIATION * (variant == 1)) + extremes


@functools.lru_cache(maxsize=2)
def _stream(size: int, device: torch.device) -> Tensor:
    """Return the fixed stream of normal numbers from which all noise is cut."""
    uniform = torch.from_numpy(random_stream("noise").random(_PLACES + size))
    return torch.special.ndtri(uniform.clamp_(min=1e-12)).to(device, torch.float32)
