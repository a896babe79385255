"""A detector may learn from outliers that are synthetic, made by FGSM, or taken from another set of images."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from dlqa_core.base.errors import InputError
from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import broadcast_rows
from dlqa_core.data.images import Data, Images
from dlqa_core.harness.auxiliary_images import AuxiliaryImages, ImageSource
from dlqa_core.harness.losses import cross_entropy
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.models.fitting import as_floats

# Made on the spot, or else a set of images.
MadeOutliers = Literal["synthetic", "fgsm"]
FittingOutliers = MadeOutliers | ImageSource
_PATCHES_PER_SIDE, _BLOBS_PER_SIDE = 4, 6


def require_images(name: str, data: Data) -> None:
    if not isinstance(data, Images):
        raise InputError(f"{name} is for images.")


def outlier_prerequisites(outliers: str | None) -> list[Prerequisite]:
    """Return the set of images that those outliers come from as a prerequisite, or none if they are made here."""
    return (
        []
        if outliers in (None, "synthetic", "fgsm")
        else [AuxiliaryImages(source=ImageSource(str(outliers)), labelled=False)]
    )


class OutlierSampler:
    """An outlier sampler draws random outliers of one kind for a detector to learn from."""

    def __init__(self, subject: Subject[Images], outliers: str, rng: TorchRng) -> None:
        self._subject, self._outliers, self._rng = subject, outliers, rng
        sets = [subject.shared(each)["inputs"] for each in outlier_prerequisites(outliers)]
        self._images = sets[0] if sets else subject.training_inputs()

    def draw(self, count: int) -> Tensor:
        images = as_floats(self._images[self._rng.whole((count,), 0, len(self._images) - 1)])
        if self._outliers == "fgsm":
            model = self._subject.model
            gradients = model.value_and_gradient(images, cross_entropy, model.scores(images).argmax(dim=1)).gradients
            return (images + self._subject.data.epsilon * gradients.sign()).clamp(0, 1)
        return synthetic(images, self._rng) if self._outliers == "synthetic" else images


def synthetic(images: Tensor, rng: TorchRng) -> Tensor:
    """Make as many outliers as images: a third each of noise, blobs, and the images with their patches shuffled."""
    noise, blobs, shuffled = images.tensor_split(3)
    coarse = rng.uniform((len(blobs), images.shape[1], _BLOBS_PER_SIDE, _BLOBS_PER_SIDE))
    smooth = interpolate(coarse, images.shape[2:], mode="bicubic") if len(blobs) else blobs
    sharpness = broadcast_rows(rng.uniform((len(blobs),), 1, 10), blobs)
    made = rng.uniform(noise.shape), (0.5 + (smooth - 0.55) * sharpness).clamp(0, 1), _shuffled(shuffled, rng)
    return torch.cat(made)


def _shuffled(images: Tensor, rng: TorchRng) -> Tensor:
    """Cut each image into a grid of patches, and shuffle them."""
    rows, columns = (min(_PATCHES_PER_SIDE, side) for side in images.shape[2:])
    height, width = images.shape[2] // rows, images.shape[3] // columns
    result = images.clone()
    grid = result[..., : rows * height, : columns * width].unflatten(3, (columns, width)).unflatten(2, (rows, height))
    patches = grid.permute(0, 2, 4, 1, 3, 5)
    order = rng.uniform((len(images), rows * columns)).argsort(dim=1)
    patches.copy_(
        patches.flatten(1, 2)[torch.arange(len(images), device=images.device)[:, None], order].view_as(patches)
    )
    return result
