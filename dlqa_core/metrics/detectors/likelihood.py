"""A likelihood ratio detects outliers from a density of the training images, without the model under test."""

import io
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.data.images import Data, Images
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector, Scorer
from dlqa_core.metrics.detectors.fitting_outliers import require_images
from dlqa_core.metrics.detectors.pixelcnn import Density
from dlqa_core.models.fitting import as_bytes

_GREY_CORRUPTION, _COLOUR_CORRUPTION = 0.3, 0.1


def compressed_bits(images: Tensor) -> Tensor:
    """Return each image's bits per value as a PNG file.

    The header is a large part of a small file, so only images of equal size compare.
    """
    from PIL import Image

    sizes = []
    for image in images.permute(0, 2, 3, 1).squeeze(3).cpu().numpy():
        Image.fromarray(image).save(content := io.BytesIO(), "PNG", compress_level=9)
        sizes.append(content.tell())
    return 8 * torch.tensor(sizes, dtype=torch.float64, device=images.device) / images[0].numel()


@dataclass(frozen=True, kw_only=True)
class LikelihoodRatio(Detector):
    """The score is the bits that a PixelCNN needs for an image, less those that PNG or a background model needs.

    The background model is a PixelCNN of corrupted images.

    It is for images, and all models of a dataset share it. A small PixelCNN stands in for the paper's PixelCNN++.
    """

    name = "likelihood_ratio"
    paper = "Serrà et al. 2020; Ren et al. 2019"
    needs = frozenset()

    # `complexity` compares with PNG, and `background` with the background model.
    variant: Literal["complexity", "background"] = "complexity"
    # The steps of its training.
    steps: int = 2000

    def __post_init__(self) -> None:
        super().__post_init__()
        require(10 <= self.steps <= 10_000_000, "steps", "from 10 to 10,000,000", self.steps)

    def check(self, data: Data) -> None:
        require_images(self.name, data)

    def _densities(self, data: Images) -> list[Density]:
        """Return the density of the training images, followed by the background's if the variant has one."""
        own = Density(steps=self.steps)
        if self.variant != "background":
            return [own]
        corruption = _GREY_CORRUPTION if data.input_shape[0] == 1 else _COLOUR_CORRUPTION
        return [own, Density(steps=self.steps, corruption=corruption)]

    def prerequisites(self, data: Images) -> list[Prerequisite]:
        return [*self._densities(data)]

    def passes(self) -> float:
        return 50 if self.variant == "complexity" else 100

    def fit(self, subject: Subject[Images]) -> Scorer:
        own, *background = self._densities(subject.data)

        def score(inputs: Tensor) -> Tensor:
            images = as_bytes(inputs)
            return own.bits(subject, images) - (
                background[0].bits(subject, images) if background else compressed_bits(images)
            )

        return score
