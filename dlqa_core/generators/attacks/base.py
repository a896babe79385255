"""Every attack implements the interface `Attack`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from dlqa_core.base.errors import require
from dlqa_core.data.images import Data
from dlqa_core.generators.attacks.budget import AttackBudget
from dlqa_core.generators.attacks.runner import AttackRunner
from dlqa_core.generators.attacks.target import AttackTarget
from dlqa_core.generators.base import FailureGenerator, FailureRequest
from dlqa_core.harness.failures import FailureSet, fol_if_differentiable
from dlqa_core.harness.losses import Norm
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Size

MOST_STEPS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Attack(FailureGenerator, ABC):
    """An attack proposes failures for all of a target's seeds at once. The judge decides which are real."""

    family = "attack"
    budget_type = AttackBudget
    budget_units = "queries or seconds"
    takes_epsilon = True
    needs = frozenset({"backpropagation"})
    # The norm in which the FOL of its tests is measured.
    norm: ClassVar[Norm] = "linf"
    # Whether it can find many failures from one seed.
    is_fuzzer: ClassVar[bool] = False
    # What a detector calls such inputs, where it can learn from them.
    origin: ClassVar[str | None] = None

    @abstractmethod
    def attack(self, target: AttackTarget) -> None: ...

    @abstractmethod
    def passes(self) -> float:
        """Estimate the work on one seed, in forward passes."""

    @property
    def is_random(self) -> bool:
        return True

    @property
    def has_an_end(self) -> bool:
        """Return False if the attack goes on for as long as a budget lasts."""
        return True

    @property
    def judges_exactly(self) -> bool:
        """Return True if any wrong prediction is a failure, with no allowance for the rounding of logits."""
        return False

    def reach(self, epsilon: float) -> tuple[float, float | None]:
        """Return how far the attack may change each pixel, and the whole image relative to its L2 norm."""
        return epsilon, None

    def check_request(self, data: Data, request: FailureRequest) -> None:
        super().check_request(data, request)
        _runner(request).check(self, request.split_of(data))

    def estimate_seconds(self, data: Data, size: Size, request: FailureRequest) -> float:
        return _runner(request).seconds(self, request.split_of(data), size.forward_seconds)

    def find_failures(self, subject: Subject, request: FailureRequest) -> FailureSet:
        split, (radius, _) = request.starting_inputs(subject), self.reach(request.epsilon)
        found = _runner(request).run(self, subject, split, request.seed, wants_strongest=True)
        seeds = found.seeds(subject, split)
        fol = fol_if_differentiable(subject.model, found.inputs, found.labels, seeds, radius, self.norm)
        return FailureSet(found.inputs, found.labels, fol, found.withstood)

    def default_validators(self) -> Sequence[FailureGenerator]:
        return Attack.named("fgsm")(random_start=True), Attack.named("pgd")()  # type: ignore[call-arg]


def _runner(request: FailureRequest) -> AttackRunner:
    return AttackRunner(
        epsilon=request.epsilon,
        inputs=request.inputs,
        budget=request.budget,
        failures_per_input=request.failures_per_input,
    )


@dataclass(frozen=True, kw_only=True)
class Unbounded(Attack, ABC):
    """An unbounded attack was published with no bound on each pixel. `bounded: false` lifts the one epsilon sets."""

    norm = "l2"

    # It was published with no bound on each pixel. Here epsilon binds it too, so that all attacks compare. With
    # `false`, failures beyond epsilon count everywhere but in `robust_accuracy`, and their FOL takes epsilon as 1.
    bounded: bool = True

    def reach(self, epsilon: float) -> tuple[float, float | None]:
        return epsilon if self.bounded else 1.0, getattr(self, "distance", None)


def require_steps(key: str, steps: int) -> None:
    require(1 <= steps <= MOST_STEPS, key, f"from 1 to {MOST_STEPS:,}", steps)


def require_positive(key: str, value: float) -> None:
    require(value > 0, key, "above 0", value)
