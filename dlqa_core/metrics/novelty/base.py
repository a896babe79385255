"""Every novelty measure implements the interface `Novelty`, and guides a fuzzer through a `Gate`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.harness.model_under_test import Trace


class Gate(Protocol):
    """A gate remembers what a fuzzer has covered so far, and admits the inputs that add to it."""

    def admit(self, trace: Trace, wanted: Tensor, most: int) -> Tensor:
        """Admit the first `most` of the `wanted` inputs that each add something in turn, and return their positions."""

    def adequacy(self) -> float | None: ...


@dataclass(frozen=True, kw_only=True)
class Novelty(Method, ABC):
    """A novelty measure makes gates that admit only the inputs that are unlike those kept before."""

    family = "novelty measure"

    @abstractmethod
    def gate(self) -> Gate: ...
