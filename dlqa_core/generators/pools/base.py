"""What every kind of pool provides."""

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


class Labelled(NamedTuple):
    inputs: Tensor
    labels: Tensor
    # Where some inputs were attacked, what all were before.
    originals: Tensor | None = None

    def take(self, rows: Tensor | slice) -> "Labelled":
        return Labelled(self.inputs[rows], self.labels[rows], None if self.originals is None else self.originals[rows])


@dataclass(frozen=True, kw_only=True)
class Pool(Method, ABC):
    family = "pool"

    @classmethod
    def shorthand(cls, name: str) -> dict[str, Any] | None:
        return {"name": "shifted", "path": name} if name in IMAGE_SETS else None

    @abstractmethod
    def draw(self, subject: Subject, count: int, seed: str) -> Labelled:
        """At most `count` inputs, in a random order."""

    def built_for(self, count: int, seed: str) -> list[Prerequisite]:
        return []

    def is_always_whole(self, data: Data, count: int) -> bool:
        """Whether every run gets the same inputs."""
        return False


def sample(total: int, count: int, seed: str) -> NDArray[np.int64]:
    return random_stream("inputs", seed).permutation(total)[:count]


def from_test_split(subject: Subject, count: int, seed: str) -> Labelled:
    split = subject.data.test.take(sample(len(subject.data.test), count, seed))
    labels = torch.tensor(split.labels, device=subject.model.device)
    return Labelled(subject.model.stored(split.inputs), labels if labels.is_floating_point() else labels.long())
