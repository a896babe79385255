"""Make a subject of a single model of images, and check that its predictions make sense."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from dlqa_core.data.images import Images
from dlqa_core.harness.health import examine
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Origin, TrainingSpec
from dlqa_core.models.convnets import LeNet5
from dlqa_core.models.space import Space
from dlqa_core.models.user.image_classes import ImageClasses
from dlqa_core.models.user.image_labelled import LabelledImageNetwork

_TRAINING_STEPS, _MOST_EPOCHS = 1000, 50
_SAMPLE = 500
NARROW_RANGE = "The images use at most half of their range"


class ImageSubject(NamedTuple):
    """An image subject comes with notes on how its model was read or trained, and doubts about that reading."""

    subject: Subject[Images]
    notes: list[str]
    doubts: list[str]


def own_image_subject(
    images: Images, classes: ImageClasses, model: Any, preprocess: Any, outputs: str | None, device: torch.device | None
) -> ImageSubject:
    """Return a subject for the user's model, in whose data the classes are numbered as the model's outputs."""
    network = LabelledImageNetwork(model, images, classes, preprocess=preprocess, outputs=outputs, device=device)
    notes = [
        f"The model got images shaped {images.input_shape} with pixels from {images.bounds[0]:g} to "
        f"{images.bounds[1]:g}, and its outputs were read as {network.reader.form.replace('_', ' ')}."
    ]
    notes += _on_narrow_range(images)
    doubts = []
    if not images.regression:
        images, notes, doubts = network.relabelled(images), notes + network.notes, network.doubts
    tested = ModelUnderTest(network, images.input_shape, network.device)
    return ImageSubject(Subject(tested, images, images.train), notes, doubts)


def _on_narrow_range(images: Images) -> list[str]:
    """Return a sentence if the bounds are far wider than the pixels, which then may not be on the model's scale."""
    pixels, (low, high) = images.test.inputs, images.bounds
    darkest, lightest = np.array([pixels.min(), pixels.max()]) / (255 if pixels.dtype == np.uint8 else 1)
    if lightest - darkest > 0.5:
        return []
    return [
        f"{NARROW_RANGE}: the model got pixels from {low + darkest * (high - low):.4g} to "
        f"{low + lightest * (high - low):.4g}, where --bounds puts black at {low:g} and white at {high:g}. Epsilon is "
        "a share of the whole range. Values that lie within the bounds are not rescaled."
    ]


def trained_image_subject(images: Images, seed: int, dropout: float, device: torch.device | None) -> ImageSubject:
    """Return a subject for a LeNet-5 that is trained in place of a model of the user's."""
    architecture, device = LeNet5(dropout=dropout), device or torch.device("cpu")
    epochs = min(_MOST_EPOCHS, math.ceil(_TRAINING_STEPS * 64 / len(images.train)))
    recipe = Space(architecture.hyperparameters(), {"epochs": epochs, "learning_rate": 2e-3}).default_recipe
    (trained,) = architecture.train(images, [TrainingSpec(recipe, images.train, str(seed))], device)
    subject = Subject(
        ModelUnderTest(trained, images.input_shape, device),
        images,
        images.train,
        Origin(architecture, recipe, str(seed)),
    )
    note = (
        f"No model was given, so a LeNet-5 was trained on {len(images.train):,} of the images. "
        "These findings are about that network, on the others."
    )
    return ImageSubject(subject, [note], [])


def doubts_about(subject: Subject[Images]) -> list[str]:
    """Return reasons to think that the model did not get its images as it should, going by its predictions."""
    model, sample = subject.model, subject.data.test.take(np.arange(min(len(subject.data.test), _SAMPLE)))
    health = examine(model, sample, subject.data.regression)
    if health.status == "one_class" and len(np.unique(sample.labels)) > 1:
        return ["The model predicts the same for every image, which is no merit. Check --bounds and --preprocess."]
    if not model.is_regression and (health.accuracy or 0) < min(0.6, 2 / model.class_count):
        return [
            "The model does little better than chance. Check --bounds, --preprocess and --size, and that its classes "
            f"are in this order: {', '.join(subject.data.label.words[:20])}."
        ]
    return []
