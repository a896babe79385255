"""Estimate a model's gradients from its outputs, by changing one value of an image at a time."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.rowwise import largest
from dlqa_core.generators.attacks.base import Attack, require_steps
from dlqa_core.generators.attacks.target import AttackTarget
from dlqa_core.harness.losses import margin

_RIVALS = 9
# Of the way to the corner that the slopes point at.
_SHARES = (1.0, 0.5, 0.25)
# Gains shrink from step to step, so a seed whose margin is more than this many of the last is given up.
_MOST_GAINS_AWAY = 4
_VALUES_PER_CALL = 1 << 20


def nudges(images: Tensor, epsilon: float) -> Tensor:
    """Return a change of each value that stays within the range, and that rounding to bytes cannot undo."""
    return min(max(epsilon, 1 / 255), 0.5) * torch.where(images < 0.5, 1.0, -1.0)


@dataclass(frozen=True, kw_only=True)
class FiniteDifferences(Attack):
    """This attack needs no gradients, but each of its steps costs a query for every value of the image.

    Those queries give the slopes of all classes at once, so a step tries each of the likeliest other classes.

    It is dlqa's own. It gives a seed up after `steps`, or when its gains are too small.
    """

    name = "finite_differences"
    needs = frozenset()

    # The most steps from a seed.
    steps: int = 10

    def __post_init__(self) -> None:
        require_steps("steps", self.steps)

    @property
    def is_random(self) -> bool:
        return False

    def passes(self) -> float:
        return 1000 * min(self.steps, 2)  # for images of about a thousand values, most of which end early

    def attack(self, target: AttackTarget) -> None:
        lanes = target.lanes(unbroken=True)
        lanes.x = lanes.seed.clone()
        for _ in range(self.steps):
            if not len(lanes):
                return
            before = target.scores(lanes.x)
            for lane, scores in enumerate(before):
                lanes.x[lane] = _step(
                    target, lanes.x[lane], scores, lanes.label[lane], lanes.low[lane], lanes.high[lane]
                )
                # Reported at once, so that a budget which ends in this step does not lose it.
                is_wrong = target.is_wrong(target.scores(lanes.x[lane, None]), lanes.label[lane, None])
                target.report(lanes, lanes.x, is_wrong & (lanes.index == lanes.index[lane]))
            after = target.scores(lanes.x)
            left = margin(after, lanes.label)
            is_near = left < _MOST_GAINS_AWAY * (margin(before, lanes.label) - left)
            lanes.keep(is_near & ~target.is_wrong(after, lanes.label))


def _step(target: AttackTarget, image: Tensor, scores: Tensor, label: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return the image with the least margin, among those on the way to each rival's best corner."""
    rivals = largest(scores.index_fill(0, label, -torch.inf)[None], min(_RIVALS, len(scores) - 1))[0]
    changes, slopes = nudges(image, target.epsilon).flatten(), []
    for places in torch.arange(len(changes), device=image.device).split(max(1, _VALUES_PER_CALL // len(changes))):
        nudged = image.flatten().repeat(len(places), 1).scatter_add_(1, places[:, None], changes[places, None])
        moves = target.scores(nudged.view(-1, *image.shape)) - scores
        slopes.append((moves[:, rivals] - moves[:, label, None]) * changes[places, None].sign())
    signs = torch.cat(slopes).T.reshape(-1, *image.shape)
    corners = torch.where(signs > 0, high, torch.where(signs < 0, low, image))
    tries = torch.cat([image.lerp(corners, share) for share in _SHARES]).clamp(low, high)
    return tries[margin(target.scores(tries), label.expand(len(tries))).nan_to_num(torch.inf).argmin()]
