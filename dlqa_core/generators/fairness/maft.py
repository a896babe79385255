"""MAFT is EIDIG for a model that gives only scores."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.generators.fairness.eidig import Eidig
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.harness.input_space import InputSpace


@dataclass(frozen=True, kw_only=True)
class Maft(Eidig):
    """MAFT is EIDIG with gradients that are estimated from the change in probability over one code in each column."""

    name = "maft"
    paper = "Wang et al. 2024"
    needs = frozenset()

    def queries_per_step(self, space: InputSpace, per_gradient: int) -> float:
        return super().queries_per_step(space, len(space.movable))

    def _gradients_in(self, phase: Phase, at: Checked, groups: Tensor, wanted: Tensor) -> Tensor:
        space, pair = phase.space, phase.space.twin(at.inputs.unsqueeze(2), groups)
        columns = space.movable.expand(*groups.shape, -1)
        is_top = pair[..., space.movable] == space.highest[space.movable]
        probed = phase.logits(space.step(pair.unsqueeze(3), columns, is_top), wanted & phase.active)
        differences = probability_differences(at.logits.gather(2, groups).unsqueeze(3), probed)
        differences = torch.where(is_top, -differences, differences) * wanted[..., None, None]
        return torch.zeros_like(pair, dtype=torch.float64).scatter_(3, columns, differences)


def probability_differences(logits: Tensor, probed: Tensor) -> Tensor:
    """Return (1 - 2c) (p' - p): how much likelier the class is, at each probe, that the input does not get."""
    side = torch.where(logits > 0, -1, 1)
    return torch.sigmoid(side * probed.double()) - torch.sigmoid(side * logits.double())
