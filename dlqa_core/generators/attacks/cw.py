"""Carlini and Wagner's attack looks for the smallest change that makes the model fail."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.base.rowwise import norms
from dlqa_core.generators.attacks.base import Unbounded, require_positive, require_steps
from dlqa_core.generators.attacks.target import AttackTarget, Lanes
from dlqa_core.harness.judge import is_wrong
from dlqa_core.harness.losses import margin
from dlqa_core.harness.model_under_test import Trace

# So that a pixel on a bound has a finite `atanh`.
_JUST_INSIDE = 0.999999
_BETAS, _ADAM_EPSILON = (0.9, 0.999), 1e-8
# A seed leaves a round if its loss has not fallen by this share over a tenth of the steps.
_LEAST_PROGRESS, _CHECKPOINTS = 1e-4, 10


@dataclass(frozen=True, kw_only=True)
class CarliniWagner(Unbounded):
    """C&W seeks the nearest failure in the L2 norm, by Adam, in `rounds` that search for the weight of failing.

    Its defaults depart from the authors' code, which takes 10,000 steps from a `constant` of 0.001 towards a given
    class. This one aims at any other class. A seed leaves a round when its loss stalls for a tenth of the steps.
    """

    name = "cw"
    paper = "Carlini and Wagner 2017"

    # The rounds of the search for the weight of failing.
    rounds: int = 9
    # The most steps of a round.
    steps: int = 1000
    # The rate of Adam.
    learning_rate: float = 0.01
    # The first round's weight of failing, against that of staying near.
    constant: float = 0.01
    # By how much the label's logit must trail.
    confidence: float = 0.0

    def __post_init__(self) -> None:
        require(1 <= self.rounds <= 30, "rounds", "from 1 to 30", self.rounds)
        require_steps("steps", self.steps)
        require_positive("learning_rate", self.learning_rate)
        require_positive("constant", self.constant)
        require(self.confidence >= 0, "confidence", "at least 0", self.confidence)

    @property
    def is_random(self) -> bool:
        return False

    def passes(self) -> float:
        return 1.5 * self.rounds * self.steps

    def attack(self, target: AttackTarget) -> None:
        all_lanes = target.lanes()
        best, constant = all_lanes.seed.clone(), all_lanes.seed.new_full((len(all_lanes),), self.constant)
        nearest = torch.full_like(constant, torch.inf)
        too_low, enough = torch.zeros_like(constant), nearest.clone()
        try:
            for _ in range(self.rounds):
                lanes = Lanes(**vars(all_lanes), constant=constant, place=torch.arange(len(best), device=best.device))
                succeeded = self._round(target, lanes, best, nearest)
                enough, too_low = torch.where(succeeded, constant, enough), torch.where(succeeded, too_low, constant)
                constant = torch.where(enough.isinf(), 10 * constant, (too_low + enough) / 2)
        finally:
            target.report(all_lanes, best, nearest.isfinite())

    def _loss(self, inputs: Tensor, trace: Trace, seeds: Tensor, labels: Tensor, constant: Tensor) -> Tensor:
        failing = (margin(trace.scores, labels) + self.confidence).clamp(min=0)
        return (inputs - seeds).square().flatten(1).sum(dim=1) + constant * failing

    def _round(self, target: AttackTarget, lanes: Lanes, best: Tensor, nearest: Tensor) -> Tensor:
        """Run Adam with one weight of failing for each seed, and return a mask of the seeds that failed at all.

        It improves `best` and `nearest` in place.
        """
        succeeded = torch.zeros_like(nearest, dtype=torch.bool)
        lanes.half, lanes.middle = (lanes.high - lanes.low) / 2, (lanes.high + lanes.low) / 2
        lanes.w = (
            ((lanes.seed - lanes.middle) / lanes.half).nan_to_num_(0, 0, 0).clamp_(-1, 1).mul_(_JUST_INSIDE).atanh_()
        )
        lanes.mean, lanes.square = torch.zeros_like(lanes.w), torch.zeros_like(lanes.w)
        lanes.earlier = torch.full_like(nearest, torch.inf)
        for step in range(1, self.steps + 1):
            squashed = lanes.w.tanh()
            inputs = lanes.project(torch.addcmul(lanes.middle, squashed, lanes.half))
            losses, gradients, trace = target.value_and_gradient(
                inputs, self._loss, lanes.seed, lanes.label, lanes.constant
            )
            failed = is_wrong(trace.scores, lanes.label) & (margin(trace.scores, lanes.label) <= -self.confidence)
            distances = norms(inputs - lanes.seed)
            is_nearer = failed & (distances < nearest[lanes.place])
            succeeded[lanes.place] |= failed
            best[lanes.place[is_nearer]], nearest[lanes.place[is_nearer]] = inputs[is_nearer], distances[is_nearer]

            gradients.mul_(lanes.half).mul_(1 - squashed.square_())
            lanes.mean.lerp_(gradients, 1 - _BETAS[0])
            lanes.square.lerp_(gradients.square_(), 1 - _BETAS[1])
            spread = (lanes.square / (1 - _BETAS[1] ** step)).sqrt_().add_(_ADAM_EPSILON)
            lanes.w.addcdiv_(lanes.mean, spread, value=-self.learning_rate / (1 - _BETAS[0] ** step))
            if step % max(self.steps // _CHECKPOINTS, _CHECKPOINTS) == 0:
                is_moving, lanes.earlier = losses < (1 - _LEAST_PROGRESS) * lanes.earlier, losses
                lanes.keep(is_moving)
                if not len(lanes):
                    break
        return succeeded
