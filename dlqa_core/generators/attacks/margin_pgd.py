"""Climb differences of logits, which neither saturate as the cross-entropy does nor depend on an offset."""

from dataclasses import dataclass

from dlqa_core.base.errors import require
from dlqa_core.generators.attacks.apgd import apgd, rival_lead
from dlqa_core.generators.attacks.base import Attack, require_steps
from dlqa_core.generators.attacks.target import AttackTarget
from dlqa_core.harness.losses import margin_loss


@dataclass(frozen=True, kw_only=True)
class MarginPgd(Attack):
    """This attack takes APGD's steps on the margin, and then towards each of the likeliest other classes in turn.

    It breaks the same seeds whatever the scale and offset of the logits.

    It is dlqa's own.
    """

    name = "margin_pgd"

    # The steps for each class.
    steps: int = 10
    # How many of the likeliest other classes it aims at.
    targets: int = 3

    def __post_init__(self) -> None:
        require_steps("steps", self.steps)
        require(self.targets >= 0, "targets", "at least 0", self.targets)

    @property
    def judges_exactly(self) -> bool:
        return True

    def passes(self) -> float:
        return self.steps * (1 + min(self.targets, 9))  # about half of the seeds fall early

    def attack(self, target: AttackTarget) -> None:
        if len(lanes := target.lanes(unbroken=True)):
            apgd(target, lanes, self.steps, margin_loss, ("label",))
        for lanes in target.lanes_for_each_rival(self.targets):
            apgd(target, lanes, self.steps, rival_lead, ("label", "rival"))
