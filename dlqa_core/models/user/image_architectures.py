"""A study takes the user's model of images as a factory that is trained under every context, or as fixed weights."""

import dataclasses
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import Reference, blaming
from dlqa_core.data.images import Images
from dlqa_core.models.base import Architecture, Network, Origin, TrainingSpec
from dlqa_core.models.for_images import ImageArchitecture, KnownArchitecture
from dlqa_core.models.space import Hyperparameter, Recipe, Space
from dlqa_core.models.user.exported import load_exported
from dlqa_core.models.user.factories import make_module
from dlqa_core.models.user.image_model import UserImageNetwork
from dlqa_core.models.weights import read_recipe, read_weights


@dataclass(frozen=True, kw_only=True)
class ImageFactory(ImageArchitecture):
    """An image factory makes a new module with the user's code, for dlqa to train under every context."""

    name = "factory"

    factory: Reference | None
    preprocess: Reference | None = None
    outputs: str | None = None

    def parameters(self) -> dict[str, Any]:
        return {}

    def identity(self) -> list[Any]:
        code = [each and each.identity() for each in (self.factory, self.preprocess)]
        return [self.name, self.revision, code, self.outputs, *([vars(self.trades)] if self.trades else [])]

    def build(self, data: Images, recipe: Recipe) -> Network:
        with blaming("Trying the model"):
            return UserImageNetwork(
                self._module(data),
                data,
                preprocess=self.preprocess.load() if self.preprocess else None,
                outputs=self.outputs,
                is_trained=not self.is_trained_here,
            )

    def _module(self, images: Images) -> nn.Module:
        assert self.factory is not None
        return make_module(self.factory, len(images.label.words), {})


@dataclass(frozen=True, kw_only=True)
class FixedImageWeights(ImageFactory):
    """Fixed image weights are a trained model of images that is tested as it is.

    `weights` is a file's content: a state for `factory`'s module, one that dlqa saved, or an exported program.
    """

    name = "weights"
    is_trained_here = False

    weights: bytes = field(repr=False)

    def identity(self) -> list[Any]:
        return [*super().identity(), hashlib.sha256(self.weights).hexdigest()]

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return ()

    def _module(self, images: Images) -> nn.Module:
        if self.factory is None:
            return saved_module(self.weights, images)[0] if read_recipe(self.weights) else load_exported(self.weights)
        module = super()._module(images)
        module.load_state_dict(read_weights(self.weights))
        return module

    def train(self, data: Images, specs: Sequence[TrainingSpec], device: torch.device) -> list[Network]:
        return [self.build(data, spec.recipe).placed(device) for spec in specs]

    def training_seconds(self, data: Images, recipe: Recipe, members: int) -> float:
        return 0.1 * members


def saved_module(content: bytes, images: Images) -> tuple[nn.Module, Origin]:
    """Rebuild one of dlqa's own networks from weights that it saved, and return it with its origin."""
    recipe = read_recipe(content)
    known = Architecture.available().get(str(recipe.get("model")))
    if known is None or not issubclass(known, KnownArchitecture):
        raise InputError(
            "These weights are not those of one of dlqa's networks for images. Load them into their module in a "
            "Python file, and name that as file.py:name."
        )
    if images.bounds != (0, 1):
        raise InputError("dlqa's own networks take pixels from 0 to 1, so they need no `bounds`.")
    fields = [each.name for each in dataclasses.fields(known) if each.name != "trades"]
    architecture = known(**{name: recipe[name] for name in fields if name in recipe})
    module = architecture.fitted_to(images.input_shape, len(images.label.words))
    try:
        module.load_state_dict(read_weights(content))
    except RuntimeError as error:
        raise InputError(
            f"This {known.name} was not trained on images shaped {images.input_shape} "
            f"in {len(images.label.words)} classes."
        ) from error
    if images.regression:  # it gives scaled targets, where the user's own would give real ones
        scale = images.regression
        module.register_forward_hook(lambda module, inputs, outputs: scale.unscaled(outputs))
    given = {each.name: recipe[each.name] for each in architecture.hyperparameters() if each.name in recipe}
    return module, Origin(architecture, Space(architecture.hyperparameters(), given).default_recipe, "saved")
