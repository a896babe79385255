"""A study takes the user's model of tables as a factory that is trained under every context, or as fixed weights."""

import hashlib
import inspect
from abc import ABC
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import Reference, blaming
from dlqa_core.data.table import Table
from dlqa_core.models.base import Architecture, Network, Size, TrainingSpec, per_class
from dlqa_core.models.fitting import fit_new, seeded
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.runner import Runner
from dlqa_core.models.space import Hyperparameter, Recipe
from dlqa_core.models.user.decoding_network import DecodingNetwork
from dlqa_core.models.user.exported import load_exported
from dlqa_core.models.user.factories import make_module
from dlqa_core.models.user.interpreting import interpret
from dlqa_core.models.user.labels import Labels
from dlqa_core.models.user.outputs import ClassOutputReader, RegressionOutputReader
from dlqa_core.models.user.table_model import PROBE_ROWS, UserModel
from dlqa_core.models.weights import read_weights

_OF_TRAINING = ("learning_rate", "l2", "batch_size", "epochs", "optimiser")
# A factory gets those of these that it has parameters for.
_OF_SHAPE = ("units", "layers", "activation")
_CPU = torch.device("cpu")
_sizes: dict[Hashable, Size] = {}


@dataclass(frozen=True, kw_only=True)
class _UserArchitecture(Architecture[Table], ABC):
    """The user's architectures for tables make one network at a time, and are sized by running them."""

    def parameters(self) -> dict[str, Any]:
        return {}

    def shape(self, recipe: Recipe) -> Hashable:
        return tuple(recipe.get(name) for name in _OF_SHAPE)

    def stack_limit(self, data: Table, recipe: Recipe) -> int:
        return 1

    def size(self, data: Table, recipe: Recipe) -> Size:
        if (key := (self, data.identity, self.shape(recipe))) not in _sizes:
            with blaming("Trying the model"):
                network = self.build(data, recipe).frozen_on(_CPU)
                logits, layers = network.trace(torch.zeros(2, *data.input_shape))
            if (classes := per_class(logits).shape[1]) > 2:
                raise InputError(f"The model has {classes} classes. A study needs two; `dlqa audit` takes more.")
            _sizes[key] = Size(
                sum(each.numel() for each in network.parameters()), sum(each.shape[1] for each in layers), len(layers)
            )
        return _sizes[key]


class _FactoryNetwork(Network):
    """A factory's network gives the user's module each code divided by its column's largest, as `mlp` does."""

    scale: Tensor

    def __init__(self, module: nn.Module, table: Table, outputs: str | None) -> None:
        super().__init__()
        self.runner, self.highest = Runner(module), table.highest.tolist()
        self.register_buffer("scale", torch.tensor(table.highest, dtype=torch.float32).clamp(min=1))
        probe = self.runner.as_input(torch.tensor(table.train.inputs[:64]) / self.scale)
        self._reader: ClassOutputReader | RegressionOutputReader = RegressionOutputReader(1, None)
        self.is_regression = bool(table.regression)
        if self.is_regression:
            return
        self.runner.detect_logits(probe)
        # An untrained network's logits are small, and could pass for probabilities. So the form is not guessed.
        form = "logits" if self.runner.gives_logits else outputs or "logits"
        self._reader = interpret({None: self.runner(probe)[0]}, Labels(("negative", "positive"), (1,)), form).reader

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        if not len(inputs):
            logits, layers = self.trace(inputs.new_zeros(1, inputs.shape[1]))
            return logits[:0], [layer[:0] for layer in layers]
        outputs, layers = self.runner(self.runner.as_input(inputs / self.scale))
        return self._reader(outputs, len(inputs)), [layer.float() for layer in layers]


@dataclass(frozen=True, kw_only=True)
class Factory(_UserArchitecture):
    """A factory makes a new module for tables with the user's code, for dlqa to train under every context."""

    name = "factory"
    revision = 2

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

    def build(self, data: Table, recipe: Recipe) -> Network:
        module = make_module(
            self.factory, len(data.columns), {name: recipe[name] for name in _OF_SHAPE if name in recipe}
        )
        return _FactoryNetwork(module, data, self.outputs)

    def named_spaces(self) -> Mapping[str, Mapping[str, Any]]:
        return Mlp().named_spaces()

    def untrained(self, data: Table, spec: TrainingSpec) -> Network:
        with seeded(f"weights {spec.seed}", _CPU):
            return self.build(data, spec.recipe)

    def train(self, data: Table, specs: Sequence[TrainingSpec], device: torch.device) -> list[Network]:
        return [fit_new(lambda spec: self.build(data, spec.recipe), spec, device) for spec in specs]

    def training_seconds(self, data: Table, recipe: Recipe, members: int) -> float:
        return members * self.size(data, recipe).training_seconds(len(data.train), recipe)


@dataclass(frozen=True, kw_only=True)
class FixedWeights(_UserArchitecture):
    """Fixed weights are a trained model of tables that is tested as it is.

    `weights` is the content of a file: a state for `factory`'s module or, with no factory, an exported program.
    """

    name = "weights"
    revision = 2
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

    def build(self, data: Table, recipe: Recipe) -> Network:
        sources = [index for index, _ in data.originals.values()] if data.originals else range(len(data.columns))
        if self.factory is None:
            module = load_exported(self.weights)
        else:
            module = make_module(self.factory, len(sources), {})
            module.load_state_dict(read_weights(self.weights))
        commonest = data.decode(
            [
                np.bincount(codes[codes < len(column.words) - (column.values[-1] is None)], minlength=1).argmax()
                for column, codes in zip(data.columns, data.train.inputs.T, strict=True)
            ]
        )
        fillings = commonest.iloc[0].dropna().to_dict()
        words = sorted(data.label.words)
        own = UserModel(
            module,
            data.decode(data.train.inputs[:PROBE_ROWS]).fillna(fillings),
            data.regression or Labels(tuple(words), (words.index(data.label.words[1]),)),
            preprocess=self.preprocess.load() if self.preprocess else None,
            outputs=self.outputs,
        )
        return DecodingNetwork(own, data, lambda codes: data.decode(codes).fillna(fillings), sources)

    def train(self, data: Table, specs: Sequence[TrainingSpec], device: torch.device) -> list[Network]:
        return [self.build(data, spec.recipe).to(device) for spec in specs]

    def training_seconds(self, data: Table, recipe: Recipe, members: int) -> float:
        return 0.1 * members
