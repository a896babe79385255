"""Make a subject of a single model of images, and measure its robustness."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dlqa_core.data.images import Images
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.generators.attacks.runner import AttackResult, AttackRunner
from dlqa_core.harness.health import examine
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Origin, TrainingSpec
from dlqa_core.models.convnets import LeNet5
from dlqa_core.models.space import Space
from dlqa_core.models.user.image_model import UserImageNetwork

_TRAINING_STEPS, _MOST_EPOCHS = 1000, 50
_SAMPLE = 500
# Of the epsilon asked for, the further ones that the curve is drawn through.
_CURVE = (0.25, 0.5, 2.0)


def image_subject(
    images: Images, model: Any, preprocess: Any, outputs: str | None, seed: int, dropout: float = 0.0
) -> tuple[Subject[Images], str]:
    """Return a subject for the user's model or, if there is none, for a LeNet-5 that is trained in its place.

    A sentence comes with it, on how the model was read or trained.
    """
    if model is not None:
        network = UserImageNetwork(model, images, preprocess=preprocess, outputs=outputs)
        subject = Subject(ModelUnderTest(network, images.input_shape, network.device), images, images.train)
        return subject, (
            f"The model got images shaped {images.input_shape} with pixels from {images.bounds[0]:g} to "
            f"{images.bounds[1]:g}, and its outputs were read as {network.reader.form.replace('_', ' ')}."
        )
    architecture, cpu = LeNet5(dropout=dropout), torch.device("cpu")
    epochs = min(_MOST_EPOCHS, math.ceil(_TRAINING_STEPS * 64 / len(images.train)))
    recipe = Space(architecture.hyperparameters(), {"epochs": epochs, "learning_rate": 2e-3}).default_recipe
    (trained,) = architecture.train(images, [TrainingSpec(recipe, images.train, str(seed))], cpu)
    subject = Subject(
        ModelUnderTest(trained, images.input_shape, cpu), images, images.train, Origin(architecture, recipe, str(seed))
    )
    return subject, (
        f"No model was given, so a LeNet-5 was trained on {len(images.train):,} of the images. "
        "These findings are about that network, on the others."
    )


@dataclass(frozen=True)
class RobustnessCurve:
    """A robustness curve holds each attack's result, and the robust accuracy at several values of epsilon."""

    by_attack: dict[str, AttackResult]
    # By epsilon. A failure within a smaller one counts for every larger one too.
    curve: dict[float, float]


def measure_robustness(
    subject: Subject[Images], attacks: Mapping[str, Attack], epsilon: float, inputs: int, seed: str
) -> RobustnessCurve:
    """Run every attack at `epsilon`, and one cheap attack at the other points of the curve."""

    def run(attack: Attack, size: float) -> AttackResult:
        return AttackRunner(epsilon=size, inputs=inputs, failures_per_input=1).run(
            attack, subject, subject.data.test, seed
        )

    by_attack = {name: run(attack, epsilon) for name, attack in attacks.items()}
    # The most successful of the cheap ones, so that the curve does not cost four AutoAttacks.
    cheap = [name for name in attacks if attacks[name].passes() <= 10 * min(each.passes() for each in attacks.values())]
    curve_attack = attacks[min(cheap, key=lambda name: int(by_attack[name].withstood.sum()))]
    standing, curve = next(iter(by_attack.values())).is_right, {}
    for size in sorted({0, epsilon, *(min(1, each * epsilon) for each in _CURVE)}):
        if size == epsilon:
            for found in by_attack.values():
                standing = standing & found.withstood
        elif size:
            standing = standing & run(curve_attack, size).withstood
        curve[size] = float(standing.double().mean())
    return RobustnessCurve(by_attack, curve)


def doubts_about(subject: Subject[Images]) -> list[str]:
    """Return what the reader should know before trusting any figure about this model."""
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


def hides_its_gradients(subject: Subject[Images]) -> bool:
    """Return whether a differentiable model's gradients are all zero, as when it rounds its inputs.

    That blinds the attacks which follow gradients, and makes the model no more robust.
    """
    model, inputs = subject.model, subject.model.as_inputs(subject.data.test.inputs[: subject.model.batch_size])
    return "backpropagation" in model.offers and not model.gradients(inputs).any()
