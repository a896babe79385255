"""A subject is what every test is given: a model, its data, and the results that its cells share."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.errors import Undefined
from dlqa_core.base.methods import Method
from dlqa_core.data.table import Split, Table
from dlqa_core.harness.health import Health, examine
from dlqa_core.harness.input_space import InputSpace
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.models.base import D, Origin, TrainingSpec
from dlqa_core.models.fitting import as_floats
from dlqa_core.models.space import Recipe
from dlqa_core.models.weights import weights_file

T = TypeVar("T")
Tensors = dict[str, Tensor]
_MOST_REMEMBERED = 16
# Besides "activations", "classes" and "gradients", which need no explaining.
_NEEDS = {
    "backpropagation": "a model that PyTorch can differentiate",
    "weights": "an nn.Module that can be trained",
    "a recipe": "a model that dlqa trained itself",
}


class Buildable(Protocol):
    """A subject needs only this much of a `Prerequisite`, which is defined on top of `Subject`."""

    @property
    def key(self) -> str: ...

    def build(self, subject: "Subject") -> Tensors: ...


class Subject(Generic[D]):
    """A subject is a trained model together with what its tests need to know about it.

    `data` is a `Table` or `Images`. `training` is the split that the model learnt, with its context's changes.
    """

    def __init__(self, model: ModelUnderTest, data: D, training: Split, origin: Origin | None = None) -> None:
        self.model = model
        self.data = data
        self.training = training
        self.origin = origin
        # By key, how to get each prerequisite that has been built elsewhere.
        self.delivered: Mapping[str, Callable[[], Tensors]] = {}
        # Where one that is built here finds a known set of images.
        self.data_root: Path | None = None
        self.fits = 0
        self._parent: Subject | None = None
        self._remembered: OrderedDict[Hashable, Any] = OrderedDict()

    @property
    def table(self) -> D:
        """Return `data` under its released name, which a user's metric may read."""
        return self.data

    @property
    def offers(self) -> frozenset[str]:
        can_train_peers = self.origin is not None and self.origin.architecture.is_trained_here
        return self.model.offers | ({"a recipe"} if can_train_peers else set())

    def require(self, method: Method) -> None:
        """Raise `Undefined`, which skips the method, if the model lacks anything that the method needs."""
        if lacking := method.needs - self.offers:
            raise Undefined(
                f"skipped: {method.name} needs {' and '.join(_NEEDS.get(each, each) for each in sorted(lacking))}"
            )

    @cached_property
    def space(self) -> InputSpace:
        assert isinstance(self.data, Table)
        return InputSpace(self.data, self.model.device)

    def training_inputs(self) -> Tensor:
        return self.model.stored(self.training.inputs)

    def health(self) -> Health:
        """Return the model's health on the test split."""
        data: Any = self.data
        return self.remember("health", lambda: examine(self.model, data.test, data.regression))

    def blind(self) -> "Subject[D]":
        """Return a copy with no way to the test labels, nor to anything that was built from them."""

        def make() -> Subject[D]:
            data: Any = copy.copy(self.data)
            vars(data).update(identity=data.identity, test=Split(data.test.inputs, np.zeros(0)))
            # A file's name often holds its class.
            vars(data).pop("test_names", None)
            return Subject(self.model, data, self.training)

        return self.remember("blind", make)

    def weights_file(self) -> bytes:
        return weights_file(self.model.weights(), self.origin.written(self.data) if self.origin else None)

    def retrained(self, inputs: Tensor, labels: Tensor, recipe: Recipe, seed: str) -> Self:
        """Return a subject whose model has been trained further, on its own rows together with these."""
        own = as_floats(self.training_inputs())
        both = torch.cat([own, inputs]).cpu().numpy(), np.concatenate([self.training.labels, labels.cpu().numpy()])
        training = Split(*both)
        return self._successor(self.model.retrained(TrainingSpec(recipe, training, seed)), training)

    def _successor(self, model: ModelUnderTest, training: Split) -> Self:
        successor = copy.copy(self)
        successor.model, successor.training = model, training
        successor._parent, successor._remembered = self._parent or self, OrderedDict()
        return successor

    @property
    def original(self) -> "Subject[D]":
        """Return the subject as it was before any retraining."""
        return self._parent or self

    def shared(self, prerequisite: Buildable) -> Tensors:
        """Return a prerequisite's tensors for the original model, building them if no one has delivered them."""
        original, key = self.original, prerequisite.key
        tensors = original.delivered.get(key, lambda: original.remember(key, lambda: prerequisite.build(original)))()
        return {name: each.to(self.model.device) for name, each in tensors.items()}

    def fitted(self, key: Hashable, fit: Callable[[], T]) -> T:
        """Do as `remember` does for the fit of a metric, and count it in `fits`."""
        self.fits += key not in self._remembered
        return self.remember(key, fit)

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Cache `compute()` under the key, so that cells share what depends on the model alone.

        A fitted metric is one example. An `Undefined` is cached too, and raised again.
        """
        if key not in self._remembered:
            try:
                self._remembered[key] = compute()
            except Undefined as cause:
                self._remembered[key] = Undefined(str(cause))
            if len(self._remembered) > _MOST_REMEMBERED:
                self._remembered.popitem(last=False)
        self._remembered.move_to_end(key)
        value = self._remembered[key]
        if isinstance(value, Undefined):
            raise Undefined(str(value))
        return value
