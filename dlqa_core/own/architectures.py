"""The user's models in a study: a factory that is trained under every context, or fixed weights."""

import hashlib
import inspect
import io
import math
from abc import ABC
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from dlqa_core.data.table import Table
from dlqa_core.errors import InputError
from dlqa_core.identity import digest, random_stream
from dlqa_core.models.base import Architecture, Lesson, Network, Size
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Hyperparameter, Recipe
from dlqa_core.models.under_test import ModelUnderTest
from dlqa_core.own.code import Reference, blaming
from dlqa_core.own.model import PROBE_ROWS, DecodingNetwork, OwnModel
from dlqa_core.own.module import Runner, load_exported
from dlqa_core.own.outputs import Labels, Reading

_OF_TRAINING = ("learning_rate", "l2", "batch_size", "epochs", "optimiser")
# A factory gets those of these that it has parameters for.
_OF_SHAPE = ("units", "layers", "activation")
_CPU = torch.device("cpu")


def _make(factory: Reference, inputs: int, shape: Recipe) -> nn.Module:
    function = factory.load()
    if isinstance(function, nn.Module) or not callable(function):
        raise InputError(f"{factory.attribute} must be a function or a class that makes a new nn.Module.")
    others = [each for each in inspect.signature(function).parameters.values() if each.name not in shape]
    takes_count = (
        others and others[0].kind < inspect.Parameter.VAR_POSITIONAL and others[0].default is inspect.Parameter.empty
    )
    module = function(**{others[0].name: inputs} if takes_count else {}, **shape)
    if not isinstance(module, nn.Module):
        raise InputError(f"{factory.attribute} must return an nn.Module, not a {type(module).__name__}.")
    return module


@dataclass(frozen=True, kw_only=True)
class _Own(Architecture, ABC):
    _sizes: dict[Hashable, Size] = field(default_factory=dict, compare=False, repr=False)

    def parameters(self) -> dict[str, Any]:
        return {}

    def shape(self, recipe: Recipe) -> Hashable:
        return tuple(recipe.get(name) for name in _OF_SHAPE)

    def stack_limit(self, table: Table, recipe: Recipe) -> int:
        return 1

    def size(self, table: Table, recipe: Recipe) -> Size:
        if (key := (table.identity, self.shape(recipe))) not in self._sizes:
            with blaming("Trying the model"):
                network = self.build(table, recipe)
                model = ModelUnderTest(network, len(table.columns), _CPU)
            if model.class_count > 2:
                raise InputError(
                    f"The model has {model.class_count} classes. A study needs two; `dlqa audit` takes more."
                )
            self._sizes[key] = Size(
                sum(each.numel() for each in network.parameters()), sum(model.widths), len(model.widths)
            )
        return self._sizes[key]


class _FactoryNetwork(Network):
    """Like `mlp`, it gives the module each code divided by its column's largest."""

    scale: Tensor

    def __init__(self, module: nn.Module, table: Table, outputs: str | None) -> None:
        super().__init__()
        self.runner, self.highest = Runner(module), table.highest.tolist()
        self.register_buffer("scale", torch.tensor(table.highest, dtype=torch.float32).clamp(min=1))
        probe = self.runner.as_input(torch.tensor(table.train.inputs[:64]) / self.scale)
        self.runner.settle(probe)
        # An untrained network's logits are small, and could pass for probabilities. So the form is not guessed.
        form = "logits" if self.runner.gives_logits else outputs or "logits"
        self._reading = Reading(self.runner(probe)[0], Labels(("negative", "positive"), 1), form, None)

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        if not len(inputs):
            logits, layers = self.trace(inputs.new_zeros(1, inputs.shape[1]))
            return logits[:0], [layer[:0] for layer in layers]
        outputs, layers = self.runner(self.runner.as_input(inputs / self.scale))
        return self._reading(outputs, len(inputs)), [layer.float() for layer in layers]


@dataclass(frozen=True, kw_only=True)
class Factory(_Own):
    name = "factory"

    factory: Reference
    outputs: str | None = None

    def identity(self) -> list[Any]:
        return [self.name, self.revision, self.factory.identity(), self.outputs]

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        function = self.factory.load()
        parameters = inspect.signature(function).parameters.values() if callable(function) else []
        # One whose default is of another kind, such as `activation=nn.ReLU`, would not understand our values.
        own = [each.name for each in parameters if each.default is each.empty or isinstance(each.default, int | str)]
        return tuple(
            each
            for each in Mlp().hyperparameters()
            if each.name in _OF_TRAINING or (each.name in _OF_SHAPE and each.name in own)
        )

    def build(self, table: Table, recipe: Recipe) -> Network:
        module = _make(self.factory, len(table.columns), {name: recipe[name] for name in _OF_SHAPE if name in recipe})
        return _FactoryNetwork(module, table, self.outputs)

    def train(self, table: Table, lessons: Sequence[Lesson], device: torch.device) -> list[Network]:
        networks = []
        for lesson in lessons:
            # The module draws its first weights, and its dropout, from PyTorch's global generator.
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                torch.manual_seed(int(digest(lesson.seed)[:15], 16))
                networks.append(_fit(self.build(table, lesson.recipe).to(device), lesson, device))
        return networks

    def training_seconds(self, table: Table, recipe: Recipe, members: int) -> float:
        size, rows = self.size(table, recipe), len(table.train)
        per_epoch = math.ceil(rows / recipe["batch_size"]) * (size.layers + 2) * 2e-4 + 3 * rows * size.forward_seconds
        return members * recipe["epochs"] * per_epoch


def _fit(network: Network, lesson: Lesson, device: torch.device) -> Network:
    recipe, order = lesson.recipe, random_stream("order", lesson.seed)
    optimiser = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[recipe["optimiser"]](
        network.train().parameters(), lr=recipe["learning_rate"], weight_decay=recipe["l2"]
    )
    inputs, labels = (
        torch.tensor(each, dtype=torch.float32, device=device) for each in (lesson.data.inputs, lesson.data.labels)
    )
    for _ in range(recipe["epochs"]):
        for rows in torch.from_numpy(order.permutation(len(labels))).to(device).split(recipe["batch_size"]):
            if len(rows) > 1 or recipe["batch_size"] == 1:  # batch norm cannot train on one row left over
                optimiser.zero_grad()
                nn.functional.binary_cross_entropy_with_logits(network(inputs[rows]), labels[rows]).backward()
                optimiser.step()
    return network.eval()


@dataclass(frozen=True, kw_only=True)
class FixedWeights(_Own):
    """`weights` is the content of a file: a state for `factory`'s module or, with no factory, an exported program."""

    name = "weights"
    is_trained_here = False

    weights: bytes = field(repr=False)
    factory: Reference | None = None
    preprocess: Reference | None = None
    outputs: str | None = None

    def identity(self) -> list[Any]:
        code = [each and each.identity() for each in (self.factory, self.preprocess)]
        return [self.name, self.revision, hashlib.sha256(self.weights).hexdigest(), code, self.outputs]

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return ()

    def build(self, table: Table, recipe: Recipe) -> Network:
        if self.factory is None:
            module = load_exported(self.weights)
        else:
            module = _make(self.factory, len(table.columns), {})
            module.load_state_dict(_state(self.weights))
        commonest = table.decode(
            [
                np.bincount(codes[codes < len(column.words) - (column.values[-1] is None)], minlength=1).argmax()
                for column, codes in zip(table.columns, table.train.inputs.T, strict=True)
            ]
        )
        fillings = commonest.iloc[0].dropna().to_dict()
        words = sorted(table.label.words)
        own = OwnModel(
            module,
            table.decode(table.train.inputs[:PROBE_ROWS]).fillna(fillings),
            Labels(tuple(words), words.index(table.label.words[1])),
            preprocess=self.preprocess.load() if self.preprocess else None,
            outputs=self.outputs,
        )
        return DecodingNetwork(own, table, lambda frame: frame.fillna(fillings))

    def train(self, table: Table, lessons: Sequence[Lesson], device: torch.device) -> list[Network]:
        return [self.build(table, lesson.recipe).to(device) for lesson in lessons]

    def training_seconds(self, table: Table, recipe: Recipe, members: int) -> float:
        return 0.1 * members


def _state(content: bytes) -> dict[str, Tensor]:
    if content[8:9] == b"{":
        return safetensors.torch.load(content)
    try:
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # its own message advises unpickling
        raise InputError("The weights must be a safetensors file, or a plain state_dict from torch.save.") from error
