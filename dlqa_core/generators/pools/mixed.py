"""A mixed pool holds both clean and attacked test images."""

from dataclasses import dataclass

import torch

from dlqa_core.base.errors import InputError, Undefined, require
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Data, Images
from dlqa_core.generators.attacks.base import Attack, require_steps
from dlqa_core.generators.attacks.budget import BudgetMeter
from dlqa_core.generators.attacks.cw import CarliniWagner
from dlqa_core.generators.attacks.gradient_sign import Fgsm, Pgd
from dlqa_core.generators.attacks.target import AttackTarget
from dlqa_core.generators.pools.base import LabelledInputs, Pool, from_test_split
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_floats
from dlqa_core.models.space import Recipe

# One input in this many goes to each attack.
_PARTS = 10


@dataclass(frozen=True, kw_only=True)
class Mixed(Pool):
    """The pool is 70% clean test inputs, and 10% each after FGSM, PGD and C&W, whether those succeed or not.

    C&W has a constant of 0.2, and takes fewer and longer steps than the paper's 10,000.
    """

    name = "mixed"
    paper = "Lin et al. 2024"
    needs = frozenset({"backpropagation"})

    # The bound of PGD, whose steps are 3% of it. FGSM gets 93% of it, and C&W has no bound.
    epsilon: float = 0.1
    # The steps of PGD.
    pgd_steps: int = 20
    # The steps of C&W.
    cw_steps: int = 1000

    def __post_init__(self) -> None:
        require(0 < self.epsilon <= 1, "epsilon", "above 0 and at most 1", self.epsilon)
        require_steps("pgd_steps", self.pgd_steps)
        require_steps("cw_steps", self.cw_steps)

    def check(self, data: Data) -> None:
        if not isinstance(data, Images) or data.regression:
            raise InputError("A mixed pool is for images in classes.")

    def attacks(self) -> list[tuple[Attack, float]]:
        """Return each attack with its epsilon."""
        return [
            (Fgsm(), 0.93 * self.epsilon),
            (Pgd(steps=self.pgd_steps, relative_step=0.03), self.epsilon),
            # The paper's 10,000 steps of 0.01 reach as far as fewer, longer ones.
            (
                CarliniWagner(rounds=1, steps=self.cw_steps, constant=0.2, learning_rate=min(0.2, 100 / self.cw_steps)),
                1,
            ),
        ]

    def prerequisites_for(self, count: int, seed: str) -> list[Prerequisite]:
        return [_AttackedInputs(pool=self, count=count, seed=seed)]

    def draw(self, subject: Subject, count: int, seed: str) -> LabelledInputs:
        clean, attacked = (
            from_test_split(subject, count, seed),
            subject.shared(*self.prerequisites_for(count, seed))["inputs"],
        )
        originals = as_floats(clean.inputs)
        mixed = LabelledInputs(torch.cat([attacked, originals[len(attacked) :]]), clean.labels, originals)
        return mixed.take(TorchRng(subject.model.device, "mixing", seed).permutation(len(originals)))


@dataclass(frozen=True, kw_only=True)
class _AttackedInputs(Prerequisite):
    """The attacked inputs of a mixed pool are built once, and take the place of its first inputs."""

    name = "attacked"

    pool: Mixed
    count: int
    seed: str

    def build(self, subject: Subject[Images]) -> Tensors:
        subject.require(self.pool)
        clean = from_test_split(subject, self.count, self.seed)
        rng = TorchRng(subject.model.device, "attack", self.seed)
        size, attacked = len(clean.labels) // _PARTS, []
        if not size:
            raise Undefined(f"a mixed pool needs at least {_PARTS} inputs")
        for number, (attack, epsilon) in enumerate(self.pool.attacks()):
            part = clean.take(slice(number * size, (number + 1) * size))
            target = AttackTarget(
                subject,
                as_floats(part.inputs),
                part.labels,
                meter=BudgetMeter(None),
                rng=rng,
                epsilon=epsilon,
                most_per_seed=1,
                wants_strongest=True,
            )
            attack.attack(target)
            attacked.append(target.best_tries)
        return {"inputs": torch.cat(attacked)}

    def seconds(self, data: Images, size: Size, recipe: Recipe) -> float:
        passes = sum(attack.passes() for attack, _ in self.pool.attacks())
        return passes * (3e-4 + min(self.count, len(data.test)) / _PARTS * size.forward_seconds)
