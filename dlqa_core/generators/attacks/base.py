"""What every attack provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from dlqa_core.base.errors import require
from dlqa_core.base.methods import Method
from dlqa_core.generators.attacks.target import Target
from dlqa_core.harness.losses import Norm

MOST_STEPS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Attack(Method, ABC):
    """Proposes failures for all of a target's seeds at once. The judge decides which are real."""

    family = "attack"
    needs = frozenset({"backpropagation"})
    # In which the FOL of its tests is measured.
    norm: ClassVar[Norm] = "linf"
    # Whether it can find many failures from one seed.
    is_fuzzer: ClassVar[bool] = False
    # What a detector calls such inputs, where it can learn from them.
    origin: ClassVar[str | None] = None

    @abstractmethod
    def attack(self, target: Target) -> None: ...

    @abstractmethod
    def passes(self) -> float:
        """An estimate of its work on one seed, in forward passes."""

    @property
    def is_random(self) -> bool:
        return True

    @property
    def has_an_end(self) -> bool:
        """False if it goes on for as long as a budget lasts."""
        return True

    def reach(self, epsilon: float) -> tuple[float, float | None]:
        """How far it may change each pixel, and the whole image relative to its L2 norm."""
        return epsilon, None


@dataclass(frozen=True, kw_only=True)
class Unbounded(Attack, ABC):
    """Published with no bound on each pixel. `bounded: false` lifts the one that epsilon sets."""

    norm = "l2"

    bounded: bool = True

    def reach(self, epsilon: float) -> tuple[float, float | None]:
        return epsilon if self.bounded else 1.0, getattr(self, "distance", None)


def require_steps(key: str, steps: int) -> None:
    require(1 <= steps <= MOST_STEPS, key, f"from 1 to {MOST_STEPS:,}", steps)


def require_positive(key: str, value: float) -> None:
    require(value > 0, key, "above 0", value)
