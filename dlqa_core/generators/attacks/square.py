"""The square attack is a black-box attack, which reads only the model's outputs."""

import bisect
import math
from dataclasses import dataclass

import torch

from dlqa_core.base.rowwise import choose, norms
from dlqa_core.generators.attacks.base import Attack, require_steps
from dlqa_core.generators.attacks.target import AttackTarget
from dlqa_core.harness.losses import margin

_FIRST_AREA = 0.8
# The shares of the run after which the square's area halves.
_HALVINGS = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True, kw_only=True)
class Square(Attack):
    """The square attack searches at random over squares of plus or minus epsilon, and needs no gradients.

    Its defaults are those of AutoAttack's copy, and not of the original: 5,000 steps in place of 10,000, and a first
    square of 80% of the image on every dataset. In one step, all seeds share the square's place.
    """

    name = "square"
    paper = "Andriushchenko et al. 2020"
    needs = frozenset()

    # The most squares that are tried on a seed.
    steps: int = 5000

    def __post_init__(self) -> None:
        require_steps("steps", self.steps)

    def passes(self) -> float:
        return self.steps / 3

    def attack(self, target: AttackTarget) -> None:
        lanes, rng = target.lanes(unbroken=True), target.rng
        channels, height, width = lanes.seed.shape[1:]
        # Every pixel is always at its upper or its lower bound.
        lanes.x = torch.where(rng.signs((len(lanes), channels, 1, width)) > 0, lanes.high, lanes.low)
        scores = target.scores(lanes.x)
        lanes.margin = margin(scores, lanes.label)
        target.finish(lanes, lanes.x, target.is_wrong(scores, lanes.label))
        for step, (down, across) in enumerate(rng.uniform((self.steps, 2)).tolist()):
            if not len(lanes):
                return
            area = _FIRST_AREA / 2 ** bisect.bisect_left(_HALVINGS, step / self.steps)
            side = min(max(round(math.sqrt(area * height * width)), 1), height, width)
            top, left = int(down * (height - side + 1)), int(across * (width - side + 1))
            window = (..., slice(top, top + side), slice(left, left + side))
            old, low, high = lanes.x[window].clone(), lanes.low[window], lanes.high[window]
            up = rng.signs((len(lanes), channels, 1, 1)) > 0
            # A draw that would change nothing is turned round, not wasted.
            up = choose(norms(torch.where(up, high, low) - old, 1) == 0, ~up, up)
            lanes.x[window] = torch.where(up, high, low)
            scores = target.scores(lanes.x)
            margins, wrong = margin(scores, lanes.label), target.is_wrong(scores, lanes.label)
            lanes.x[window] = choose(wrong | (margins < lanes.margin), lanes.x[window], old)
            lanes.margin = margins.fmin(lanes.margin)
            target.finish(lanes, lanes.x, wrong)
