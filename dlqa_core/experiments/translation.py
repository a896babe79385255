"""Measure how much of what a CycleGAN changes in an image is only brightness and contrast.

Where that is most of it, a discriminated pair shows that the model reacts to lighting, and little about the groups.
"""

import torch
from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.experiments.outcome import Measure, Row
from dlqa_core.generators.image_pairs.deepfait import DeepFait
from dlqa_core.harness.subject import Subject

MEASURE = Measure("brightness_contrast_share", "share", None, "share of the change that is brightness and contrast")
_IMAGES, _HIGH_SHARE = 500, 0.5
_WARNING = (
    "brightness and contrast explain most of what the CycleGAN changes, so the pairs test the reaction to those more "
    "than to the group"
)


def measures(generator: Method) -> list[Measure]:
    return [MEASURE] if isinstance(generator, DeepFait) and not generator.transform else []


def rows(subject: Subject, generator: Method, run: int) -> list[Row]:
    """Return the share on the first test images, with a note if it is high. Other generators get no row."""
    if not isinstance(generator, DeepFait) or generator.transform:
        return []
    split = subject.data.test.take(generator.eligible(subject.data, subject.data.test)[:_IMAGES])
    images = subject.model.as_inputs(split.inputs)
    partners = generator.translator(subject)(images, torch.tensor(split.groups, device=images.device))
    share = brightness_contrast_share(images, partners)
    if share is None:
        return [Row(run, MEASURE.name, None, "the CycleGAN changes nothing")]
    return [Row(run, MEASURE.name, share, _WARNING if share > _HIGH_SHARE else None)]


def brightness_contrast_share(images: Tensor, partners: Tensor) -> float | None:
    """Return the share of the squared change that a gain and an offset for each channel of each image explain."""
    pixels, change = images.double().flatten(2), (partners - images).double().flatten(2)
    if not change.any():
        return None
    centred, offset = pixels - pixels.mean(dim=2, keepdim=True), change.mean(dim=2, keepdim=True)
    gain = (centred * change).sum(dim=2, keepdim=True) / centred.square().sum(dim=2, keepdim=True).clamp(min=1e-12)
    return float((offset + gain * centred).square().sum() / change.square().sum())
