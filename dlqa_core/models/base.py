"""What every family of networks provides."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from dlqa_core.data.table import Split, Table
from dlqa_core.methods import Method
from dlqa_core.models.space import Hyperparameter, Recipe


class Network(nn.Module, ABC):
    """Maps rows of codes to one logit each or, with more than two classes, to one per class."""

    is_differentiable = True
    fewest_rows_per_pass = 256
    # The largest code of each column, which finite differences need where it is not differentiable.
    highest: Sequence[int] = ()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.trace(inputs)[0]

    @abstractmethod
    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The logits, and each hidden layer's output after its activation."""


@dataclass(frozen=True)
class Lesson:
    """All that decides one network's training. `seed` gives its first weights and the order of its rows."""

    recipe: Recipe
    data: Split
    seed: str


@dataclass(frozen=True)
class Size:
    """How much work one input is for a network."""

    weights: int
    neurons: int
    layers: int

    @property
    def forward_seconds(self) -> float:
        """An estimate for one input of a batch on one core."""
        return self.weights * 4.5e-11 + self.neurons * 1e-9


@dataclass(frozen=True, kw_only=True)
class Architecture(Method, ABC):
    family = "model"
    # False for weights that are given, which no context can change.
    is_trained_here: ClassVar[bool] = True

    @abstractmethod
    def hyperparameters(self) -> tuple[Hyperparameter, ...]: ...

    @abstractmethod
    def build(self, table: Table, recipe: Recipe) -> Network:
        """A network of the right shape, to load stored weights into."""

    @abstractmethod
    def train(self, table: Table, lessons: Sequence[Lesson], device: torch.device) -> list[Network]:
        """Train one stack: lessons of one `shape`, at most `stack_limit` of them."""

    @abstractmethod
    def shape(self, recipe: Recipe) -> Hashable:
        """Recipes of equal shape can train in one stack."""

    @abstractmethod
    def stack_limit(self, table: Table, recipe: Recipe) -> int: ...

    @abstractmethod
    def size(self, table: Table, recipe: Recipe) -> Size: ...

    @abstractmethod
    def training_seconds(self, table: Table, recipe: Recipe, members: int) -> float:
        """An estimate for one stack on one core."""
