"""AutoAttack combines APGD, targeted APGD, targeted FAB and the square attack."""

from dataclasses import dataclass
from typing import Literal, get_args

from dlqa_core.base.errors import require
from dlqa_core.generators.attacks.apgd import apgd, logit_ratio, rival_lead
from dlqa_core.generators.attacks.base import Attack, require_steps
from dlqa_core.generators.attacks.fab import fab
from dlqa_core.generators.attacks.square import Square
from dlqa_core.generators.attacks.target import AttackTarget
from dlqa_core.harness.losses import cross_entropy

Part = Literal["apgd_ce", "apgd_t", "fab_t", "square"]


@dataclass(frozen=True, kw_only=True)
class AutoAttack(Attack):
    """AutoAttack runs four attacks in turn, each on the seeds that have withstood those before.

    Anything less than the full attack is noted as partial.

    With under four classes, its targeted APGD climbs the difference of two logits.
    """

    name = "autoattack"
    paper = "Croce and Hein 2020"

    # The attacks to run.
    parts: tuple[Part, ...] = get_args(Part)
    # The steps of each attack with gradients.
    steps: int = 100
    # How many of the likeliest other classes the targeted parts aim at.
    targets: int = 9
    # The steps of the square attack.
    square_steps: int = 5000

    def __post_init__(self) -> None:
        require(0 < len(self.parts) == len(set(self.parts)), "parts", "one or more different parts", list(self.parts))
        for key in ("steps", "targets", "square_steps"):
            require_steps(key, getattr(self, key))

    def passes(self) -> float:
        targeted = self.steps * min(self.targets, 9)
        passes = {"apgd_ce": 2 * self.steps, "apgd_t": 2 * targeted, "fab_t": 3 * targeted, "square": self.square_steps}
        return sum(passes[part] for part in self.parts) / 3  # most seeds fall early

    def attack(self, target: AttackTarget) -> None:
        full = AutoAttack()
        sizes = ("steps", "targets", "square_steps")
        if len(self.parts) < len(full.parts) or any(getattr(self, key) < getattr(full, key) for key in sizes):
            target.notes.add("a partial AutoAttack")
        if "apgd_ce" in self.parts:
            apgd(target, target.lanes(unbroken=True), self.steps, cross_entropy, ("label",))
        for lanes in target.lanes_for_each_rival(self.targets) if "apgd_t" in self.parts else ():
            loss = logit_ratio if target.subject.model.class_count >= 4 else rival_lead
            if loss is rival_lead:
                target.notes.add("with under four classes, APGD-T climbs the difference of two logits")
            apgd(target, lanes, self.steps, loss, ("label", "rival"))
        for lanes in target.lanes_for_each_rival(self.targets) if "fab_t" in self.parts else ():
            fab(target, lanes, self.steps)
        if "square" in self.parts:
            Square(steps=self.square_steps).attack(target)
