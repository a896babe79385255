"""APGD is PGD with momentum, whose step halves whenever it stops making progress (Croce and Hein 2020)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from dlqa_core.base.rowwise import broadcast_rows, choose, norms
from dlqa_core.generators.attacks.target import AttackTarget, Lanes
from dlqa_core.harness.losses import of_class
from dlqa_core.harness.model_under_test import Trace

_MOMENTUM = 0.25
_LEAST_SHARE_RISING = 0.75


def rival_lead(inputs: Tensor, trace: Trace, labels: Tensor, rivals: Tensor) -> Tensor:
    """Return by how much the rival class's logit exceeds the label's."""
    return of_class(trace.scores, rivals) - of_class(trace.scores, labels)


def logit_ratio(inputs: Tensor, trace: Trace, labels: Tensor, rivals: Tensor) -> Tensor:
    """Return the targeted DLR loss, which the scale of the logits cannot flatten. It needs four classes."""
    top = trace.scores.topk(4).values
    return rival_lead(inputs, trace, labels, rivals) / (top[:, 0] - (top[:, 2] + top[:, 3]) / 2 + 1e-12)


def checkpoints(steps: int) -> list[int]:
    """Return the steps after which the step size may halve."""
    percents = [0, 22]
    while (following := percents[-1] + max(percents[-1] - percents[-2] - 3, 6)) <= 100:
        percents.append(following)
    return sorted({math.ceil(percent * steps / 100) for percent in percents[1:]})


def apgd(
    target: AttackTarget, lanes: Lanes, steps: int, loss: Callable[..., Tensor], arguments: tuple[str, ...]
) -> None:
    """Climb the loss from a random start, and report the failures. `arguments` name the tensors of `lanes` it takes."""

    def evaluate() -> Tensor:
        lanes.loss, lanes.gradient, trace = target.value_and_gradient(
            lanes.x, loss, *(getattr(lanes, name) for name in arguments)
        )
        return target.is_wrong(trace.scores, lanes.label)

    noise = target.rng.uniform(lanes.seed.shape, -1, 1)
    lanes.x = lanes.before = lanes.project(
        lanes.seed + target.epsilon * noise / broadcast_rows(norms(noise, torch.inf), noise)
    )
    target.finish(lanes, lanes.x, evaluate())
    lanes.best, lanes.best_gradient, lanes.best_loss, lanes.checked_loss = (
        lanes.x,
        lanes.gradient,
        lanes.loss,
        lanes.loss,
    )
    lanes.size = lanes.x.new_full((len(lanes),), 2 * target.epsilon)
    lanes.rises, lanes.was_halved = torch.zeros_like(lanes.label), torch.ones_like(lanes.label, dtype=torch.bool)
    due, last_checkpoint = checkpoints(steps), 0
    for step in range(1, steps + 1):
        if not len(lanes):
            return
        moved = lanes.project(torch.addcmul(lanes.x, broadcast_rows(lanes.size, lanes.x), lanes.gradient.sign()))
        if step > 1:
            moved = lanes.project(lanes.x.lerp(moved, 1 - _MOMENTUM).add_(lanes.x - lanes.before, alpha=_MOMENTUM))
        lanes.before, lanes.x, earlier = lanes.x, moved, lanes.loss
        wrong = evaluate()
        lanes.rises = lanes.rises + (lanes.loss > earlier)
        is_best = lanes.loss > lanes.best_loss
        lanes.best, lanes.best_loss = choose(is_best, lanes.x, lanes.best), lanes.loss.maximum(lanes.best_loss)
        lanes.best_gradient = choose(is_best, lanes.gradient, lanes.best_gradient)
        target.finish(lanes, lanes.x, wrong)
        if step in due:
            _halve_where_stuck(lanes, step - last_checkpoint)
            last_checkpoint = step


def _halve_where_stuck(lanes: Lanes, steps: int) -> None:
    """Halve the step size of the lanes that made too little progress, and send them back to their best point."""
    is_stuck = (lanes.rises < _LEAST_SHARE_RISING * steps) | (
        ~lanes.was_halved & (lanes.best_loss <= lanes.checked_loss)
    )
    lanes.size = torch.where(is_stuck, lanes.size / 2, lanes.size)
    lanes.x, lanes.gradient = (
        choose(is_stuck, lanes.best, lanes.x),
        choose(is_stuck, lanes.best_gradient, lanes.gradient),
    )
    lanes.rises, lanes.was_halved, lanes.checked_loss = torch.zeros_like(lanes.rises), is_stuck, lanes.best_loss
