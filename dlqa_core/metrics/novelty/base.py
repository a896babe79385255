"""What guidance by novelty provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.harness.model_under_test import Trace


class Gate(Protocol):
    """What a fuzzer has covered so far."""

    def admit(self, trace: Trace, wanted: Tensor, most: int) -> Tensor:
        """The positions of the first `most` of the `wanted` inputs that, taken in turn, each add something."""

    def adequacy(self) -> float | None: ...


@dataclass(frozen=True, kw_only=True)
class Novelty(Method, ABC):
    family = "novelty measure"

    @abstractmethod
    def gate(self) -> Gate: ...
