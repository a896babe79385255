"""The targeted fast adaptive boundary attack (FAB) walks along the linearised boundary towards the seed."""

import torch
from torch import Tensor

from dlqa_core.base.rowwise import broadcast_rows, choose, norms
from dlqa_core.generators.attacks.apgd import rival_lead
from dlqa_core.generators.attacks.target import AttackTarget, Lanes
from dlqa_core.harness.judge import is_within, is_wrong

_OVERSHOOT, _MOST_BIAS, _BACKWARD = 1.05, 0.1, 0.9
_MOST_NEWTON_STEPS = 50
_SMALLEST_MOVE = 1e-8


def move_onto_plane(points: Tensor, normals: Tensor, gaps: Tensor) -> Tensor:
    """Return the move, smallest in its largest pixel, that stays within 0 to 1 and adds `gaps` to `normals . points`.

    Where no move can, it is the one that comes nearest. What a move of a given size can add is concave and piecewise
    linear in that size, so Newton's method finds it exactly in a few steps, without sorting.
    """
    direction = normals.flatten(1).sign() * gaps.sign().unsqueeze(1)
    weights, wanted = normals.flatten(1).abs(), gaps.abs().unsqueeze(1)
    room = 0.5 + direction * (0.5 - points.flatten(1))
    size = torch.zeros_like(wanted)
    for _ in range(_MOST_NEWTON_STEPS):
        reached = (weights * room.minimum(size)).sum(dim=1, keepdim=True)
        slope = (weights * (room - size).sign_().clamp_(min=0)).sum(dim=1, keepdim=True)
        growth = ((wanted - reached) / slope).nan_to_num_(0, 0, 0).clamp_(0, 1)
        size += growth
        if (growth <= 1e-4 * size).all():
            break
    return (direction * room.minimum(size)).view_as(points)


def fab(target: AttackTarget, lanes: Lanes, steps: int) -> None:
    """Walk along the boundary with each lane's `rival` class, and report the failures within epsilon."""
    lanes.x = lanes.seed
    for _ in range(steps):
        if not len(lanes):
            return
        leads, normals, _ = target.value_and_gradient(lanes.x, rival_lead, lanes.label, lanes.rival)
        at_seed = leads + ((lanes.seed - lanes.x) * normals).flatten(1).sum(dim=1)
        from_here, from_seed = move_onto_plane(lanes.x, normals, -leads), move_onto_plane(lanes.seed, normals, -at_seed)
        near, far = (norms(move, torch.inf).clamp_(min=_SMALLEST_MOVE) for move in (from_here, from_seed))
        bias = broadcast_rows((near / (near + far)).clamp_(max=_MOST_BIAS), normals)
        moved = lanes.x.add(from_here, alpha=_OVERSHOOT).lerp_(lanes.seed.add(from_seed, alpha=_OVERSHOOT), bias)
        wrong = is_wrong(target.scores(moved.clamp_(0, 1)), lanes.label)
        lanes.x = choose(wrong, lanes.seed.lerp(moved, _BACKWARD), moved)
        target.finish(lanes, moved, wrong & is_within(moved, lanes.seed, target.epsilon))
