"""GRFT's authors released no code, and its paper was not at hand. Every step here is a reconstruction."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.generators.fairness.steps import of_lanes, probability_gap
from dlqa_core.harness.input_space import pick

_GENERATIONS_PER_SEED = 10


@dataclass(frozen=True, kw_only=True)
class Grft(Generator):
    """This reconstruction of GRFT breeds real rows towards a wide gap between twins, and then steps at random.

    Neither the code nor the full paper of GRFT was at hand, so this says little about its authors' program.
    """

    name = "grft"
    paper = "Quan et al. 2025 (a reconstruction)"
    reads_tensors = True

    @property
    def checks_per_seed(self) -> int:
        return _GENERATIONS_PER_SEED

    def explore(self, phase: Phase) -> None:
        proposals, members, fitness = phase.seed_inputs(phase.active), None, None
        for _ in phase.rounds():
            is_checked, checked = phase.active, phase.check(proposals)
            if members is None or fitness is None:
                members, fitness = proposals[:, :, 0], torch.zeros_like(checked.logits[..., 0], dtype=torch.float64)
            # A lane that has ended stays in the population as it was.
            members = torch.where(is_checked[..., None], checked.inputs, members)
            fitness = torch.where(is_checked, probability_gap(checked.logits), fitness)
            proposals = _children(phase, members, fitness)

    def exploit(self, phase: Phase, start: Checked) -> None:
        current = start.inputs
        for _ in phase.rounds():
            checked = phase.check(phase.space.nudge(current.unsqueeze(2), phase.uniform(phase.proposals, 2)))
            current = torch.where(checked.is_idi[..., None], checked.inputs, start.inputs)


def _children(phase: Phase, members: Tensor, fitness: Tensor) -> Tensor:
    """Cross the winners of two tournaments, and mutate. A child that has been checked before takes one more step."""
    space, columns = phase.space, members.shape[2]
    rivals = pick(phase.uniform(2, 2), phase.shape[1])
    winners = rivals.gather(3, of_lanes(fitness, rivals).argmax(dim=3, keepdim=True)).squeeze(3)
    first, second = of_lanes(members, winners).split(1, dim=2)
    for_parent, for_step, for_direction = phase.uniform(phase.proposals, columns, 3).unbind(-1)
    crossed = torch.where((for_parent < 0.5) & space.is_free, second, first)
    children = space.clip(
        crossed + (for_step < 1 / columns) * space.is_movable * torch.where(for_direction < 0.5, -1, 1)
    )
    return torch.where(
        phase.is_new(children)[..., None], children, space.nudge(children, phase.uniform(phase.proposals, 2))
    )
