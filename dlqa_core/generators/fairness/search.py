"""A search runs a generator's two phases within a budget, for a batch of runs."""

import math
from typing import Protocol

import torch
from torch import Tensor

from dlqa_core.data.table import Split
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.generators.fairness.ledger import Ledger
from dlqa_core.generators.fairness.phase import Batch, Checked, Phase, Schedule
from dlqa_core.harness.subject import Subject


class TwoPhaseGenerator(Protocol):
    """A search needs these members of a `Generator`, which documents them."""

    @property
    def has_local_phase(self) -> bool: ...

    @property
    def checks_per_seed(self) -> int: ...

    def explore(self, phase: Phase) -> None: ...

    def exploit(self, phase: Phase, start: Checked) -> None: ...


def search(generator: TwoPhaseGenerator, batch: Batch, budget: Budget) -> None:
    """Run the global phase and then the local one. The results go to the batch's ledger and its guide's coverage."""
    lane = torch.arange(batch.lanes, device=batch.subject.model.device)
    phase = Phase(batch, "global", _global_schedule(generator, batch, budget, lane))
    generator.explore(phase)
    _require_spent(phase)
    if not generator.has_local_phase or not batch.ledger.has_idi.any():
        return

    counts, inputs, logits = batch.ledger.kept_idis()
    counts = counts.unsqueeze(1)
    # Lanes cycle through their run's IDIs. A run with none points at another's, and stays inactive.
    start = (counts.cumsum(dim=0) - counts + lane % counts.clamp(min=1)).clamp(max=len(inputs) - 1)

    if (steps := budget.local_steps) is not None:
        schedule = Schedule(lambda number, _: (lane < counts) & (number < steps), steps)
    else:
        rounds = math.ceil((budget.most_checks - int(batch.ledger.checks.min())) / batch.lanes)
        schedule = Schedule(lambda *_: _within_checks(batch, budget, lane), rounds)
    starts = Checked(inputs[start], logits[start], (counts > 0).expand_as(start), torch.zeros_like(start))
    phase = Phase(batch, "local", schedule)
    generator.exploit(phase, starts)
    _require_spent(phase)


def search_once(
    generator: TwoPhaseGenerator, subject: Subject, seed: str, budget: Budget, rows: Split | None = None
) -> Ledger:
    """Do one unguided run that keeps every IDI. `rows` serve as seeds in place of the test rows."""
    ledger = Ledger(1, subject.space, keeps_all_idis=True)
    search(generator, Batch(subject, [seed], budget.lanes, ledger, None, None, rows), budget)
    return ledger


def _require_spent(phase: Phase) -> None:
    if phase.active.any():
        raise RuntimeError(
            "A generator must loop over all of phase.rounds(), or its budget would not equal the others'."
        )


def _within_checks(batch: Batch, budget: Budget, lane: Tensor) -> Tensor:
    """Return a mask of the lanes for which their run still has a check left."""
    return lane < (budget.most_checks - batch.ledger.checks).unsqueeze(1)


def _global_schedule(generator: TwoPhaseGenerator, batch: Batch, budget: Budget, lane: Tensor) -> Schedule:
    """Schedule one seed for each lane or, under a budget of checks, the global phase's share of the rounds.

    That share is all of them with no local phase. Otherwise it is half, and more for a run that has no IDI yet.
    """
    if budget.seeds is not None:
        unfinished = torch.ones(len(batch.seeds), batch.lanes, dtype=torch.bool, device=lane.device)

        def one_seed_per_lane(number: int, found: Tensor) -> Tensor:
            unfinished.logical_and_(~found)
            return unfinished & (number < generator.checks_per_seed)

        return Schedule(one_seed_per_lane, generator.checks_per_seed)

    planned = math.ceil(budget.rounds / 2) if generator.has_local_phase else budget.rounds

    def half_or_until_found(number: int, found: Tensor) -> Tensor:
        exploring = ~batch.ledger.has_idi | (number < planned)
        return _within_checks(batch, budget, lane) & exploring.unsqueeze(1)

    return Schedule(half_or_until_found, budget.rounds, planned)
