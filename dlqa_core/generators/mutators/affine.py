"""Affine mutators move pixels, with bilinear interpolation, and fill what is left empty with black."""

from abc import ABC
from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.rng import TorchRng
from dlqa_core.base.warping import rotated, warped
from dlqa_core.generators.mutators.base import Mutator


@dataclass(frozen=True, kw_only=True)
class _Affine(Mutator, ABC):
    """An affine mutator's change is never checked for validity, so a chain may have only one."""

    unchecked_in = ("released", "strict")


@dataclass(frozen=True, kw_only=True)
class Translation(_Affine):
    """Translation shifts the image by up to three whole pixels, along both axes alike."""

    name = "translation"
    span = (-3, 3)

    def draw(self, count: int, rng: TorchRng) -> Tensor:
        return rng.whole((count,), 1, int(self.span[1])) * rng.signs((count,))

    def changed(self, images: Tensor, parameters: Tensor) -> Tensor:
        return warped(images, lambda x, y, shift: (x - shift, y - shift), parameters)


@dataclass(frozen=True, kw_only=True)
class Scale(_Affine):
    """Scaling zooms the image about its centre, by a factor of 0.7 to 1.2."""

    name = "scale"
    span = (0.7, 1.2)

    def changed(self, images: Tensor, parameters: Tensor) -> Tensor:
        return warped(images, lambda x, y, factor: (x / factor, y / factor), parameters)


@dataclass(frozen=True, kw_only=True)
class Shear(_Affine):
    """Shearing slides each row by up to 0.6 times its distance from the top."""

    name = "shear"
    span = (-0.6, 0.6)

    def changed(self, images: Tensor, parameters: Tensor) -> Tensor:
        return warped(images, lambda x, y, slant: (torch.addcmul(x, y - y[:, :1], slant), y), parameters)


@dataclass(frozen=True, kw_only=True)
class Rotation(_Affine):
    """Rotation turns the image about its centre by up to 40 degrees."""

    name = "rotation"
    span = (-40, 40)

    def changed(self, images: Tensor, parameters: Tensor) -> Tensor:
        return rotated(images, parameters)
