"""FOL-guided fuzzing searches a table for IDIs by following the first-order loss (FOL)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.devices import may_hold
from dlqa_core.base.errors import require
from dlqa_core.generators.attacks.fol_fuzz import DIRECTIONS, Directions
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.generators.fairness.steps import either, furthest_twin, own_logit, signed_steps
from dlqa_core.harness.input_space import InputSpace
from dlqa_core.harness.losses import differentiable_fol, of_class
from dlqa_core.harness.model_under_test import Trace
from dlqa_core.models.base import per_class


@dataclass(frozen=True, kw_only=True)
class FolFuzz(Generator):
    """FOL fuzzing takes signed steps from real rows towards the boundary while they set records of the pair's FOL.

    The steps involve no chance, so taking a queued input would only retrace the walk that went through it. The queue
    thus comes down to one walk, which ends `patience` steps after its latest record.

    Under a budget of seeds it also ends at its first IDI, or after 41 checks.
    """

    name = "fol_fuzz"
    paper = "Chen et al. 2023"
    needs = frozenset({"backpropagation"})

    # Whether it raises the FOL, lowers it, or does one after the other.
    directions: Directions = "both"
    # The weight of the FOL in the objective.
    fol_weight: float = 1.0
    # The steps after its latest record at which a walk ends.
    patience: int = 10

    def __post_init__(self) -> None:
        require(1 <= self.patience <= 100, "patience", "from 1 to 100", self.patience)

    @property
    def checks_per_seed(self) -> int:
        return 1 + 2 * self.patience * len(DIRECTIONS[self.directions])

    def queries_per_step(self, space: InputSpace, per_gradient: int) -> float:
        return 2

    def explore(self, phase: Phase) -> None:
        needs_seed = torch.ones_like(phase.active)
        directions = phase.space.highest.new_tensor(DIRECTIONS[self.directions])
        turn, stale = (torch.zeros_like(needs_seed, dtype=torch.long) for _ in range(2))
        proposals, seed, record = None, None, directions.new_zeros(phase.shape)
        for _ in phase.rounds():
            fresh = phase.seed_inputs(needs_seed)
            here = phase.check(
                fresh if proposals is None else torch.where(needs_seed[..., None, None], fresh, proposals)
            )
            seed = either(needs_seed, here, seed or here)
            turn = turn.masked_fill(needs_seed, 0)
            fol, gradients = self._fol_and_gradient(phase, here, seed, directions[turn], phase.active)
            is_record = needs_seed | (directions[turn] * fol > directions[turn] * record)
            record, stale = torch.where(is_record, fol, record), (stale + 1).masked_fill_(is_record, 0)

            needs_seed = (stale >= self.patience) & (turn == len(directions) - 1)
            phase.end_seeds(needs_seed)
            turns_round = (stale >= self.patience) & ~needs_seed
            if may_hold(turns_round):
                turn, stale, here = (
                    turn + turns_round,
                    stale.masked_fill_(turns_round, 0),
                    either(turns_round, seed, here),
                )
                fol, from_seed = self._fol_and_gradient(phase, seed, seed, directions[turn], turns_round)
                record = torch.where(turns_round, fol, record)
                gradients = torch.where(turns_round.unsqueeze(2), from_seed, gradients)
            proposals = signed_steps(phase, here.inputs, gradients.nan_to_num().sign())

    def _fol_and_gradient(
        self, phase: Phase, at: Checked, seed: Checked, direction: Tensor, wanted: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the FOL of the input and its furthest twin, and the objective's gradient."""
        seed_class = (own_logit(phase, seed) > 0).long()
        _, towards_boundary = phase.value_and_gradient(at.inputs, wanted, _other_class_chance, seed_class)
        targets = per_class(own_logit(phase, at).flatten()).double().softmax(dim=1).unflatten(0, phase.shape)
        fol, raising = phase.value_and_gradient(
            phase.space.twin(at.inputs, furthest_twin(phase, at)), wanted, differentiable_fol, targets
        )
        return fol, towards_boundary + self.fol_weight * direction.unsqueeze(2) * raising


def _other_class_chance(inputs: Tensor, trace: Trace, classes: Tensor) -> Tensor:
    """Return 1 - p, computed from the other class's side, where it does not round to 0."""
    return of_class(trace.scores.double().softmax(dim=1), 1 - classes)
