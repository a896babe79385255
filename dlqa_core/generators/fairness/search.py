"""A search runs a generator's two phases within a budget, for a batch of runs."""

import math
from collections.abc import Sequence
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from dlqa_core.base.errors import Undefined
from dlqa_core.data.table import Split
from dlqa_core.generators.fairness.budget import Budget, QueryBudget
from dlqa_core.generators.fairness.guidance import Guide
from dlqa_core.generators.fairness.ledger import Ledger
from dlqa_core.generators.fairness.phase import Batch, Checked, Phase, Schedule
from dlqa_core.harness.input_space import InputSpace
from dlqa_core.harness.judge import Verdict
from dlqa_core.harness.subject import Subject


class TwoPhaseGenerator(Protocol):
    """A search needs these members of a `Generator`, which documents them."""

    uses_seeds: ClassVar[bool]
    stops_at_idi: ClassVar[bool]

    @property
    def has_local_phase(self) -> bool: ...

    @property
    def checks_per_seed(self) -> int: ...

    def queries_per_step(self, space: InputSpace, per_gradient: int) -> float: ...

    def starts_locally(self, logits: Tensor) -> Tensor | None: ...

    def explore(self, phase: Phase) -> None: ...

    def exploit(self, phase: Phase, start: Checked) -> None: ...


def lanes_for(generator: TwoPhaseGenerator, budget: Budget, subject: Subject, guide: Guide | None) -> int:
    """Return how many searches go on side by side in one run. Under a budget of queries, a costly step means fewer."""
    if not isinstance(budget, QueryBudget):
        return budget.lanes
    step = generator.queries_per_step(subject.space, subject.model.queries_per_gradient)
    return budget.lanes_at(step + subject.space.groups + (guide.proposals if guide else 0))


def search(
    generator: TwoPhaseGenerator,
    subject: Subject,
    seeds: Sequence[str],
    budget: Budget,
    guide: Guide | None = None,
    inputs: int | None = None,
    rows: Split | None = None,
) -> Ledger:
    """Run the global phase and then the local one, once for each seed. `inputs` and `rows` are as in `Batch`."""
    ledger, lanes = Ledger(len(seeds), subject.space), lanes_for(generator, budget, subject, guide)
    batch = Batch(
        subject, seeds, lanes, ledger, guide, inputs, rows, budget.queries if isinstance(budget, QueryBudget) else None
    )
    if (batch.most_queries or math.inf) < batch.queries_per_check:
        raise Undefined(f"one check takes {batch.queries_per_check} queries, which is more than the budget")
    lane, origins, on_check = torch.arange(lanes, device=subject.model.device), ledger, None
    if generator.starts_locally(lane.new_zeros(1, subject.space.groups).float()) is not None:
        origins = Ledger(len(seeds), subject.space)

        def on_check(run: Tensor, checked: Tensor, verdict: Verdict) -> None:
            is_start = generator.starts_locally(verdict.logits)
            assert is_start is not None
            origins.record_starts(run, checked, verdict.logits, is_start & verdict.is_legal)

    phase = Phase(batch, "global", _global_schedule(generator, batch, budget, lane, origins), on_check)
    generator.explore(phase)
    _require_spent(phase)
    if generator.has_local_phase and origins.has_idi.any():
        counts, found, logits = origins.kept_idis()
        counts = counts.unsqueeze(1)
        # Lanes cycle through their run's IDIs. A run with none points at another's, and stays inactive.
        start = (counts.cumsum(dim=0) - counts + lane % counts.clamp(min=1)).clamp(max=len(found) - 1)
        phase = Phase(batch, "local", _local_schedule(batch, budget, lane, counts))
        generator.exploit(
            phase, Checked(found[start], logits[start], (counts > 0).expand_as(start), torch.zeros_like(start))
        )
        _require_spent(phase)
    return ledger


def _require_spent(phase: Phase) -> None:
    if phase.active.any():
        raise RuntimeError(
            "A generator must loop over all of phase.rounds(), or its budget would not equal the others'."
        )


def _within_budget(batch: Batch, budget: Budget, lane: Tensor) -> Tensor:
    """Return a mask of the lanes for which their run still has a check left."""
    ledger = batch.ledger
    if batch.most_queries is None:
        return lane < (budget.most_checks - ledger.checks).unsqueeze(1)
    return lane < ((batch.most_queries - ledger.queries) // batch.queries_per_check * ~ledger.is_spent).unsqueeze(1)


def _local_schedule(batch: Batch, budget: Budget, lane: Tensor, counts: Tensor) -> Schedule:
    """Schedule the steps from each of the `counts` starts or, under any other budget, all that is left."""
    if (steps := budget.local_steps) is not None:
        return Schedule(lambda number, _: (lane < counts) & (number < steps), steps)
    if batch.most_queries is not None:
        return Schedule(lambda *_: _within_budget(batch, budget, lane), budget.most_checks, always_asks=True)
    rounds = math.ceil((budget.most_checks - int(batch.ledger.checks.min())) / batch.lanes)
    return Schedule(lambda *_: _within_budget(batch, budget, lane), rounds)


def _global_schedule(
    generator: TwoPhaseGenerator, batch: Batch, budget: Budget, lane: Tensor, origins: Ledger
) -> Schedule:
    """Schedule one seed for each lane or, under any other budget, the global phase's share of it.

    That share is all of it with no local phase. Otherwise it is half, and more for a run that has no IDI yet.
    """
    if (most := batch.most_queries) is not None:

        def half_of_queries(number: int, found: Tensor) -> Tensor:
            is_early = 2 * batch.ledger.queries < most + batch.ledger.setup_queries
            exploring = ~origins.has_idi | is_early | (not generator.has_local_phase)
            return _within_budget(batch, budget, lane) & exploring.unsqueeze(1)

        return Schedule(half_of_queries, budget.most_checks, always_asks=True)

    if budget.seeds is not None and generator.uses_seeds:
        unfinished = torch.ones(len(batch.seeds), batch.lanes, dtype=torch.bool, device=lane.device)

        def one_seed_per_lane(number: int, found: Tensor) -> Tensor:
            unfinished.logical_and_(~found)
            return unfinished & (number < generator.checks_per_seed)

        return Schedule(one_seed_per_lane, generator.checks_per_seed, stops_at_idi=generator.stops_at_idi)

    planned = math.ceil(budget.rounds / 2) if generator.has_local_phase else budget.rounds

    def half_or_until_found(number: int, found: Tensor) -> Tensor:
        exploring = ~origins.has_idi | (number < planned)
        return _within_budget(batch, budget, lane) & exploring.unsqueeze(1)

    return Schedule(half_or_until_found, budget.rounds, planned)
