"""Aequitas finds IDIs by random draws and adaptive walks, with no need for gradients."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.devices import is_host, may_hold
from dlqa_core.base.draws import weighted_choice
from dlqa_core.base.errors import require
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.generators.fairness.uniform import Random

# Bounds how far the total weight can drift between renormalisations, and the size of the tables below.
_LANES_PER_UPDATE = 256
# An accelerator is not asked whether the weights have settled. Each pass gains some digits, so these reach rounding.
_BLIND_PASSES = 12


@dataclass(frozen=True, kw_only=True)
class Aequitas(Random):
    """Aequitas draws inputs uniformly, then takes walks that learn which columns to move and which way.

    It is the paper's fully directed variant.

    The original wraps its local step in a basin-hopping optimiser, which is left out because it spends hidden queries.
    """

    name = "aequitas"
    paper = "Udeshi et al. 2018"
    control = False

    # What one check adds to, or takes from, a column's weight and its chance of stepping down.
    increment: float = 0.001

    def __post_init__(self) -> None:
        require(0 <= self.increment <= 0.05, "increment", "from 0 to 0.05", self.increment)

    def exploit(self, phase: Phase, start: Checked) -> None:
        space, inputs = phase.space, start.inputs
        weights = inputs.new_full((len(inputs), len(space.movable)), 1 / len(space.movable), dtype=torch.float64)
        down_chances = torch.full_like(weights, 0.5)
        for _ in phase.rounds():
            for_feature, for_direction = phase.uniform(phase.proposals, 2).unbind(-1)
            feature = weighted_choice(weights, for_feature.flatten(1)).view_as(for_feature)
            column, origin = space.movable[feature], inputs.unsqueeze(2)
            value = space.value_of(origin, column)
            learned = down_chances.gather(1, feature.flatten(1)).view_as(feature)
            down = for_direction < torch.where((value == 0) | (value == space.highest[column]), 0.5, learned)

            checked = phase.check(space.step(origin, column, down))
            inputs = checked.inputs

            feature, down = (each.gather(2, checked.choice.unsqueeze(2)).squeeze(2) for each in (feature, down))
            increments = phase.active.double() * self.increment
            rewards = torch.where(checked.is_idi, increments, -increments)
            for_down = torch.where(down, rewards, -rewards)
            for first in range(0, phase.shape[1], _LANES_PER_UPDATE):
                lanes = slice(first, first + _LANES_PER_UPDATE)
                down_chances = add_clipped(down_chances, feature[:, lanes], for_down[:, lanes])
                weights = add_renormalised(weights, feature[:, lanes], rewards[:, lanes])


def _by_feature(like: Tensor, feature: Tensor, steps: Tensor) -> Tensor:
    """Put each lane's step in its feature's row of a tensor shaped (runs, features, lanes)."""
    return like.new_zeros(*like.shape, feature.shape[1]).scatter_(1, feature.unsqueeze(1), steps.unsqueeze(1))


def _may_reach_zero(values: Tensor, feature: Tensor, steps: Tensor) -> bool:
    return not is_host(values.device) or bool(values.scatter_add(1, feature, steps.clamp(max=0)).min() < 0)


def add_clipped(values: Tensor, feature: Tensor, steps: Tensor) -> Tensor:
    """Return the values as if each lane in turn added its step to its feature and clipped that to [0, 1].

    Two shift-and-clip maps compose into one, so the lanes are merged pairwise instead of one by one.
    """
    if not (_may_reach_zero(values, feature, steps) or _may_reach_zero(1 - values, feature, -steps)):
        return values.scatter_add(1, feature, steps)
    padding = (1 << (feature.shape[1] - 1).bit_length()) - feature.shape[1]
    shift = torch.nn.functional.pad(_by_feature(values, feature, steps), (0, padding))
    low, high = torch.zeros_like(shift), torch.ones_like(shift)
    while shift.shape[-1] > 1:
        then, then_low, then_high = shift[..., 1::2], low[..., 1::2], high[..., 1::2]
        low, high = ((bound[..., ::2] + then).clamp_(then_low, then_high) for bound in (low, high))
        shift = shift[..., ::2] + then
    return (values + shift[..., 0]).clamp_(low[..., 0], high[..., 0])


def add_renormalised(weights: Tensor, feature: Tensor, steps: Tensor) -> Tensor:
    """Return the weights as if each lane in turn added its step to its feature, floored that at 0, and renormalised.

    Not renormalising is the same as scaling each step by the running total. The floor cuts some steps
    short, which changes later totals; each pass settles at least one more lane, and most need no second.
    """
    taken = steps
    for _ in range(feature.shape[1] if is_host(weights.device) else min(feature.shape[1], _BLIND_PASSES)):
        totals = (1 + taken).cumprod(dim=1) / (1 + taken)
        scaled = steps * totals
        if taken is steps and not _may_reach_zero(weights, feature, scaled):
            result = weights.scatter_add(1, feature, scaled)
            break
        unfloored = weights.unsqueeze(2) + _by_feature(weights, feature, scaled).cumsum(dim=2)
        lifted = -unfloored.cummin(dim=2).values.clamp_(max=0)
        result = unfloored[..., -1] + lifted[..., -1]
        lift_by_lane = lifted.sum(dim=1).diff(dim=1, prepend=torch.zeros_like(steps[:, :1]))
        taken, before = steps + lift_by_lane / totals, taken
        if not may_hold((taken - before).abs() >= 1e-14):
            break
    return result / result.sum(dim=1, keepdim=True)
