"""Define what every family of networks provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self

import torch
from torch import Tensor, nn
from typing_extensions import TypeVar

from dlqa_core.base.local_paths import with_paths_replaced
from dlqa_core.base.methods import Method
from dlqa_core.data.stored_coding import written_coding
from dlqa_core.data.table import Modality, Split, Table
from dlqa_core.models.checkpoints import Checkpoints
from dlqa_core.models.space import Hyperparameter, Recipe

# The kind of data that an architecture takes.
D = TypeVar("D", default=Any)


def per_class(logits: Tensor) -> Tensor:
    """Return the logits shaped (rows, classes), also where two classes share one logit."""
    return logits if logits.ndim == 2 else torch.stack([torch.zeros_like(logits), logits], dim=1)


class Layer(NamedTuple):
    """A `Layer` describes one hidden layer of a network. Its counts are for one input."""

    values: int
    # The multiplications since the layer before.
    products: int = 0
    # Of the step that feeds its activation.
    kind: str = "other"
    # Of the latest convolution or dense layer, shaped (outputs, ...).
    weights: Tensor | None = None


class Network(nn.Module, ABC):
    """A network maps inputs to one logit per class. With two classes, it may give a single logit for the second."""

    # Its "logits" are then scaled estimates, shaped (rows, outputs).
    is_regression = False
    is_differentiable = True
    fewest_rows_per_pass = 256
    # The largest code of each column, which finite differences need where it is not differentiable.
    highest: Sequence[int] = ()
    # After early stopping, the epoch whose weights it has.
    best_epoch: int | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        return self.trace(inputs)[0]

    @abstractmethod
    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the logits, and each hidden layer's neurons after their activation, shaped (rows, neurons)."""

    def trace_with_norms(
        self, inputs: Tensor, wanted: Collection[int]
    ) -> tuple[Tensor, list[Tensor], dict[int, Tensor]]:
        """Return what `trace` does, and the Frobenius norm of each channel's map in the `wanted` layers."""
        logits, layers = self.trace(inputs)
        return logits, layers, {at: layers[at].abs() for at in wanted}

    def describe_layers(self, probe: Tensor) -> list[Layer]:
        """Run the network on the probe, and describe each hidden layer."""
        return [Layer(layer.shape[1]) for layer in self.trace(probe)[1]]

    def placed(self, device: torch.device) -> Self:
        """Move the network to the device, in the memory layout that suits it."""
        return self.to(device)

    def frozen_on(self, device: torch.device) -> Self:
        """Move the network to the device, in evaluation mode and with no gradients for its weights."""
        return self.placed(device).eval().requires_grad_(False)

    def weights(self) -> dict[str, Tensor]:
        """Return the weights. Those of a wrapped module are named as in that module, so they load into it directly."""
        return self._innermost.state_dict()

    def trainable(self) -> list[nn.Parameter]:
        """Return the parameters to train, which are all but those that the user froze."""
        runner, parameters = getattr(self, "runner", None), list(self._innermost.parameters())
        is_frozen = [False] * len(parameters) if runner is None else runner.is_frozen
        return [
            each for each, frozen in zip(parameters, is_frozen, strict=True) if each.is_floating_point() and not frozen
        ]

    def load_weights(self, weights: Mapping[str, Tensor]) -> Self:
        self._innermost.load_state_dict(weights, assign=self._innermost is self)
        return self

    @property
    def _innermost(self) -> nn.Module:
        runner = getattr(self, "runner", None)
        return self if runner is None else getattr(runner.module, "exported_program", runner.module)


@dataclass(frozen=True)
class TrainingSpec:
    """A training spec holds all that decides one network's training.

    `seed` gives the network's first weights and the order of its rows.
    """

    recipe: Recipe
    data: Split
    seed: str
    # They let a long training resume, and do not change its result.
    checkpoints: Checkpoints | None = None


@dataclass(frozen=True)
class Size:
    """A size says how much work one input is for a network."""

    # Counting a convolution's once for each place where they are used.
    weights: int
    neurons: int
    layers: int

    @property
    def forward_seconds(self) -> float:
        """Estimate the time of a forward pass, for one input of a batch on one core."""
        return self.weights * 4.5e-11 + self.neurons * 1e-9

    def training_seconds(self, rows: int, recipe: Recipe) -> float:
        """Estimate the time to train one network on its own."""
        steps = math.ceil(rows / recipe["batch_size"])
        return recipe["epochs"] * (steps * (self.layers + 2) * 2e-4 + 3 * rows * self.forward_seconds)


@dataclass(frozen=True, kw_only=True)
class Architecture(Method, ABC, Generic[D]):
    """An architecture builds and trains one kind of network. Networks that train together form a stack."""

    family = "model"
    # False for weights that are given, which no context can change.
    is_trained_here: ClassVar[bool] = True
    modality: ClassVar[Modality] = "tables"

    @property
    def plain(self) -> "Architecture[D]":
        """Return the architecture without any mitigation, which is the one that is tuned."""
        return self

    @property
    def reads_real_values(self) -> bool:
        """Return whether its models depend on the real value behind each code of a table, and not only on the codes."""
        return False

    def written(self) -> dict[str, Any]:
        """Return the architecture as plain values, to be noted beside saved weights."""
        return {"model": self.name, **self.parameters()}

    def named_spaces(self) -> Mapping[str, Mapping[str, Any]]:
        """Return the spaces that a study can name, each as the `hyperparameters` that it stands for."""
        return {}

    def untrained(self, data: D, spec: TrainingSpec) -> Network | None:
        """Return the network with which training would begin, or None if it is not trained by gradients."""
        return None

    @abstractmethod
    def hyperparameters(self) -> tuple[Hyperparameter, ...]: ...

    @abstractmethod
    def build(self, data: D, recipe: Recipe) -> Network:
        """Return a network of the right shape, to load stored weights into."""

    @abstractmethod
    def train(self, data: D, specs: Sequence[TrainingSpec], device: torch.device) -> list[Network]:
        """Train one stack: a network for each spec. The specs have one `shape`, and number at most `stack_limit`."""

    @abstractmethod
    def shape(self, recipe: Recipe) -> Hashable:
        """Return a key that is equal for recipes which can train in one stack."""

    @abstractmethod
    def stack_limit(self, data: D, recipe: Recipe) -> int:
        """Return the most networks of this recipe that one stack may hold."""

    @abstractmethod
    def size(self, data: D, recipe: Recipe) -> Size: ...

    @abstractmethod
    def training_seconds(self, data: D, recipe: Recipe, members: int) -> float:
        """Estimate the time to train a stack of that many members on one core."""


@dataclass(frozen=True)
class Origin:
    """An origin is the architecture, recipe and seed from which a model was trained."""

    architecture: Architecture
    recipe: Recipe
    seed: str

    def written(self, data: object) -> dict[str, Any]:
        """Return the architecture, the recipe and any table's coding as plain values, to go beside saved weights."""
        coding = {"table": written_coding(data)} if isinstance(data, Table) else {}
        return coding | with_paths_replaced(self.architecture.written(), lambda path: Path(path).name) | self.recipe
