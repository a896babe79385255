"""Define the fully connected network of the fairness study."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from dlqa_core.base.errors import require
from dlqa_core.data.table import Table
from dlqa_core.models.base import Architecture, Network, Size, TrainingSpec
from dlqa_core.models.fitting import fit
from dlqa_core.models.layers import ACTIVATIONS, INITIALISATIONS, initial_weights
from dlqa_core.models.one_hot_coding import OneHotCoding, feature_count, require_few_features
from dlqa_core.models.space import Choices, Hyperparameter, Range, Recipe
from dlqa_core.models.stack import train_stack

_POWERS_OF_TWO = Choices((16, 32, 64, 128, 256, 512, 1024))
MOST_UNITS = 8192
MOST_LAYERS = 100


def _one_of(name: str, *values: str) -> Hyperparameter:
    return Hyperparameter(name, values[0], Choices(values), Choices(values))


_HYPERPARAMETERS = (
    Hyperparameter("learning_rate", 1e-3, Range(1e-6, 1e-1, log=True), Range(0.0, 1e6, log=True)),
    Hyperparameter("l2", 1e-5, Range(1e-5, 1e-1, log=True), Range(0.0, 1e6, log=True)),
    Hyperparameter("batch_size", 128, _POWERS_OF_TWO, Range(1, 65_536)),
    Hyperparameter("epochs", 50, Range(50, 200), Range(1, 100_000)),
    Hyperparameter("units", 32, _POWERS_OF_TWO, Range(1, MOST_UNITS)),
    Hyperparameter("layers", 3, Range(2, 10), Range(1, MOST_LAYERS)),
    _one_of("optimiser", "adam", "sgd"),
    _one_of("initialisation", *INITIALISATIONS),
    _one_of("activation", *ACTIVATIONS),
)

# In the paper's space, which is the default, most networks learn nothing.
_PRACTICAL = {
    "learning_rate": {"min": 3e-4, "max": 3e-2},
    "l2": {"min": 1e-5, "max": 1e-3},
    "batch_size": [32, 64, 128, 256],
    "epochs": {"min": 5, "max": 100},
    "units": [16, 32, 64, 128],
    "layers": {"min": 2, "max": 6},
    "optimiser": "adam",
    "initialisation": ["he", "xavier"],
    "activation": ["relu", "tanh"],
}

# Past these, a stack no longer fits the processor's cache, or its copies of the data crowd the memory.
_MOST_STACKED = 32
_MOST_STACKED_WEIGHTS = 1_000_000
_MOST_STACKED_ACTIVATIONS = 1_000_000
_MOST_STACKED_CODES = 64_000_000
_MOST_STACKED_FEATURES = 4000


class MlpNetwork(Network):
    """An MLP network divides each code by its column's largest, and maps the result to one output.

    With a `one_hot` coding, it begins with that in place of the division.
    """

    scale: Tensor

    def __init__(
        self,
        highest: Sequence[int],
        hidden: Sequence[int],
        activation: str,
        dropout: float = 0,
        one_hot: OneHotCoding | None = None,
    ) -> None:
        super().__init__()
        self.one_hot = one_hot
        self.register_buffer("scale", torch.tensor(highest, dtype=torch.float32).clamp(min=1))
        # Weights always come from training or from a file, so drawing them here would be wasted.
        with torch.device("meta"):
            self.layers = nn.ModuleList(
                nn.Linear(*ends) for ends in pairwise([one_hot.width if one_hot else len(highest), *hidden, 1])
            )
        self.activation, self.dropout = activation, dropout

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        *hidden_layers, output_layer = self.layers
        activate = ACTIVATIONS[self.activation].in_place
        values, hidden = self.one_hot(inputs) if self.one_hot else inputs / self.scale, []
        for layer in hidden_layers:
            values = activate(layer(values))
            hidden.append(values)
            if self.dropout:
                values = nn.functional.dropout(values, self.dropout, self.training)
        return output_layer(values) if self.is_regression else output_layer(values).squeeze(-1), hidden

    def filled(self, layers: Iterable[tuple[Tensor, Tensor]]) -> Self:
        """Give each layer its (weight, bias), and return the network."""
        for layer, (weight, bias) in zip(self.layers, layers, strict=True):
            layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
        return self


@dataclass(frozen=True, kw_only=True)
class Mlp(Architecture[Table]):
    """The MLP is a fully connected network; `hidden` lists its widths in place of `units` and `layers`.

    It has one output, and is trained on binary cross-entropy. Its default space is that of Du and Chen, in which many
    networks learn nothing, so we recommend `space: practical`. `l2` is the optimiser's weight decay, `layers` counts
    the hidden ones, and `sgd` has no momentum. The initialisation `he` is normal, `xavier` is uniform, and `random` is
    normal with a deviation of 0.05.

    With `coding: one_hot`, each category and each sensitive value is a feature of its own. A number becomes its code's
    typical real value, standardised on the training rows, and a missing number is 0 beside a feature that marks it.
    There may be 10,000 features. A column's gradient is then the mean change over a step to the next code and a step
    from the one before.
    """

    name = "mlp"
    paper = "Du and Chen 2024"

    # The width of each hidden layer.
    hidden: tuple[int, ...] | None = None
    # The rate of dropout after each hidden layer. Such networks train one at a time.
    dropout: float = 0.0
    # `codes` divides each code by its column's largest, which gives categories an order that they do not have.
    coding: Literal["codes", "one_hot"] = "codes"

    def __post_init__(self) -> None:
        require(0 <= self.dropout < 1, "dropout", "at least 0 and below 1", self.dropout)
        if self.hidden is not None:
            legal = 0 < len(self.hidden) <= MOST_LAYERS and all(0 < width <= MOST_UNITS for width in self.hidden)
            require(legal, "hidden", f"1 to {MOST_LAYERS} widths from 1 to {MOST_UNITS:,}", list(self.hidden))

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        replaced = ("units", "layers") if self.hidden else ()
        return tuple(each for each in _HYPERPARAMETERS if each.name not in replaced)

    def named_spaces(self) -> Mapping[str, Mapping[str, Any]]:
        return {"paper": {}, "practical": _PRACTICAL}

    @property
    def reads_real_values(self) -> bool:
        return self.coding == "one_hot"

    def check(self, data: Table) -> None:
        if self.coding == "one_hot":
            require_few_features(data)

    def build(self, data: Table, recipe: Recipe) -> MlpNetwork:
        one_hot = OneHotCoding(data) if self.coding == "one_hot" else None
        network = MlpNetwork(data.highest.tolist(), self._widths(recipe), recipe["activation"], self.dropout, one_hot)
        network.is_regression = bool(data.regression)
        return network

    def untrained(self, data: Table, spec: TrainingSpec) -> Network:
        weights = initial_weights(self._sizes(data, spec.recipe), spec.recipe["initialisation"], spec.seed)
        return self.build(data, spec.recipe).filled(
            (each.T.contiguous(), torch.zeros(each.shape[1])) for each in weights
        )

    def train(self, data: Table, specs: Sequence[TrainingSpec], device: torch.device) -> list[Network]:
        if self.dropout:
            return [fit(self.untrained(data, spec), spec, device) for spec in specs]
        if len({len(spec.data) for spec in specs}) > 1:  # a context of the user's may leave rows out
            return [self.train(data, [spec], device)[0] for spec in specs]
        networks = [self.build(data, spec.recipe) for spec in specs]
        one_hot, scale = networks[0].one_hot, networks[0].scale.to(device)
        features = one_hot.to(device) if one_hot else lambda codes: codes / scale
        trained = train_stack(features, self._sizes(data, specs[0].recipe), specs, device)
        return [network.filled(layers).to(device) for network, layers in zip(networks, trained, strict=True)]

    def shape(self, recipe: Recipe) -> Hashable:
        return self._widths(recipe), *(recipe[key] for key in ("activation", "optimiser", "batch_size", "epochs"))

    def stack_limit(self, data: Table, recipe: Recipe) -> int:
        if self.dropout:
            return 1
        size = self.size(data, recipe)
        by_weights = _MOST_STACKED_WEIGHTS // size.weights
        by_activations = _MOST_STACKED_ACTIVATIONS // (size.neurons * recipe["batch_size"])
        if self.coding == "one_hot":
            by_activations = min(by_activations, _MOST_STACKED_FEATURES // feature_count(data))
        return max(1, min(_MOST_STACKED, by_weights, by_activations, _MOST_STACKED_CODES // data.train.inputs.size))

    def size(self, data: Table, recipe: Recipe) -> Size:
        widths = self._widths(recipe)
        weights = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(self._sizes(data, recipe)))
        return Size(weights, sum(widths), len(widths))

    def training_seconds(self, data: Table, recipe: Recipe, members: int) -> float:
        size, rows = self.size(data, recipe), len(data.train)
        if self.dropout:
            return members * size.training_seconds(rows, recipe)
        steps = math.ceil(rows / recipe["batch_size"])
        update = size.weights * (1.5e-9 if recipe["optimiser"] == "adam" else 0.7e-9)
        per_member = steps * update + rows * (size.weights * 1e-10 + size.neurons * 2e-9)
        return recipe["epochs"] * (steps * (size.layers + 2) * 4e-5 + members * per_member)

    def _sizes(self, data: Table, recipe: Recipe) -> list[int]:
        return [feature_count(data) if self.coding == "one_hot" else len(data.columns), *self._widths(recipe), 1]

    def _widths(self, recipe: Recipe) -> tuple[int, ...]:
        return self.hidden or (recipe["units"],) * recipe["layers"]
