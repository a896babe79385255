"""FGSM and PGD step along the sign of the loss's gradient."""

from dataclasses import dataclass

import torch

from dlqa_core.base.rowwise import choose
from dlqa_core.generators.attacks.base import Attack, require_positive, require_steps
from dlqa_core.generators.attacks.margin_pgd import MarginPgd
from dlqa_core.generators.attacks.target import AttackTarget
from dlqa_core.harness.losses import cross_entropy


@dataclass(frozen=True, kw_only=True)
class Pgd(Attack):
    """Projected gradient descent takes `steps` steps, each `relative_step` times epsilon, from a random start.

    The defaults are those of QuoTe's code. It stops at a seed's first failure, except for ZOL, FOL and retraining,
    where it runs in full and keeps the last.
    """

    name = "pgd"
    paper = "Madry et al. 2018"

    # The most steps from a seed.
    steps: int = 10
    # The size of a step, as a share of epsilon.
    relative_step: float = 1 / 6
    # Whether it starts at a random point within epsilon.
    random_start: bool = True
    # Whether `margin_pgd` then attacks the seeds that are left.
    then_margin: bool = False

    def __post_init__(self) -> None:
        require_steps("steps", self.steps)
        require_positive("relative_step", self.relative_step)

    @property
    def is_random(self) -> bool:
        return self.random_start or self.then_margin

    @property
    def judges_exactly(self) -> bool:
        return self.then_margin

    def passes(self) -> float:
        return 2 * self.steps + (MarginPgd().passes() if self.then_margin else 0)

    def attack(self, target: AttackTarget) -> None:
        self._climb(target)
        if self.then_margin:
            MarginPgd().attack(target)

    def _climb(self, target: AttackTarget) -> None:
        """Step until each seed fails or, if the target wants the strongest failure, to the end.

        In full length it keeps the last failure on its way, so it breaks the same seeds as when it stops early.
        """
        lanes, epsilon = target.lanes(), target.epsilon
        lanes.x = lanes.seed
        if self.random_start:
            lanes.x = lanes.project(target.rng.uniform(lanes.seed.shape, -epsilon, epsilon).add_(lanes.seed))
        del lanes.seed
        best, is_broken = lanes.x, torch.zeros_like(lanes.label, dtype=torch.bool)
        try:
            for step in range(self.steps + 1):
                evaluated = (
                    target.value_and_gradient(lanes.x, cross_entropy, lanes.label) if step < self.steps else None
                )
                tried = lanes.x
                wrong = target.is_wrong(evaluated.trace.scores if evaluated else target.scores(tried), lanes.label)
                if evaluated:
                    lanes.x = lanes.project(tried.add(evaluated.gradients.sign_(), alpha=self.relative_step * epsilon))
                if target.wants_strongest:
                    best, is_broken = choose(wrong, tried, best), is_broken | wrong
                    continue
                target.finish(lanes, tried, wrong)
                if not len(lanes):
                    return
        finally:
            target.leave(lanes.index, lanes.x)
            target.report(lanes, best, is_broken)


@dataclass(frozen=True, kw_only=True)
class Fgsm(Attack):
    """The fast gradient sign method takes one step of the whole epsilon."""

    name = origin = "fgsm"
    paper = "Goodfellow et al. 2015"

    # Whether it starts at a random point within epsilon, as in QuoTe's code.
    random_start: bool = False

    @property
    def is_random(self) -> bool:
        return self.random_start

    def passes(self) -> float:
        return 4

    def attack(self, target: AttackTarget) -> None:
        Pgd(steps=1, relative_step=1, random_start=self.random_start).attack(target)


@dataclass(frozen=True, kw_only=True)
class FgsmAndPgd(Attack):
    """FGSM from a random start and PGD both attack each seed, to give the pool that QuoTe calls ATTACK."""

    name = "fgsm_pgd"
    origin = Fgsm.origin
    paper = "Chen et al. 2023"

    # Whether `margin_pgd` then attacks the seeds that are left.
    then_margin: bool = False

    @property
    def judges_exactly(self) -> bool:
        return self.then_margin

    def passes(self) -> float:
        return Fgsm().passes() + Pgd(then_margin=self.then_margin).passes()

    def attack(self, target: AttackTarget) -> None:
        for part in (Fgsm(random_start=True), Pgd(then_margin=self.then_margin)):
            part.attack(target)
