"""Every kind of pool implements the interface `Pool`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.identity import random_stream
from dlqa_core.base.methods import Method
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.data.images import Data
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject


class LabelledInputs(NamedTuple):
    """Labelled inputs are the test inputs that a pool generator drew, with their true labels."""

    inputs: Tensor
    labels: Tensor
    # In a pool where some inputs were attacked, every input as it was before.
    originals: Tensor | None = None

    def take(self, rows: Tensor | slice) -> "LabelledInputs":
        return LabelledInputs(
            self.inputs[rows], self.labels[rows], None if self.originals is None else self.originals[rows]
        )


@dataclass(frozen=True, kw_only=True)
class Pool(Method, ABC):
    """A pool supplies the labelled inputs on which an order or a selection is judged."""

    family = "pool"

    @classmethod
    def shorthand(cls, name: str) -> dict[str, Any] | None:
        return {"name": "shifted", "path": name} if name in IMAGE_SETS else None

    @abstractmethod
    def draw(self, subject: Subject, count: int, seed: str) -> LabelledInputs:
        """Return at most `count` labelled inputs, in a random order."""

    def prerequisites_for(self, count: int, seed: str) -> list[Prerequisite]:
        """Return the prerequisites that a draw with this count and seed needs."""
        return []

    def is_always_whole(self, data: Data, count: int) -> bool:
        """Return whether every run gets the same inputs."""
        return False


def sample(total: int, count: int, seed: str) -> NDArray[np.int64]:
    """Return at most `count` different random positions below `total`."""
    return random_stream("inputs", seed).permutation(total)[:count]


def from_test_split(subject: Subject, count: int, seed: str) -> LabelledInputs:
    """Return a random sample of at most `count` test inputs, with their labels."""
    split = subject.data.test.take(sample(len(subject.data.test), count, seed))
    labels = torch.tensor(split.labels, device=subject.model.device)
    return LabelledInputs(subject.model.stored(split.inputs), labels if labels.is_floating_point() else labels.long())
