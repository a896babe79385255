"""A generator sees one phase of a search, global or local, through a `Phase`.

Every tensor here begins with the dimensions (runs, lanes). A lane that has no budget left is inactive:
it keeps its place in the tensors, but nothing that it proposes reaches the results.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.devices import is_host, may_hold
from dlqa_core.base.draws import Draws, seed_order
from dlqa_core.base.rowwise import broadcast_rows
from dlqa_core.data.splitting import seed_clusters
from dlqa_core.data.table import Split
from dlqa_core.generators.fairness.guidance import Guide
from dlqa_core.generators.fairness.ledger import Ledger
from dlqa_core.harness.input_space import pick
from dlqa_core.harness.judge import judge_discrimination
from dlqa_core.harness.subject import Subject


class Checked(NamedTuple):
    """A check gives each lane's checked input, and the judge's verdict on it."""

    inputs: Tensor
    # The logit of each twin, shaped (runs, lanes, groups).
    logits: Tensor
    is_idi: Tensor
    # Which of the lane's proposals was checked.
    choice: Tensor


@dataclass(frozen=True)
class Batch:
    """A batch holds what the two phases of several simultaneous runs share. `seeds` has one entry per run."""

    subject: Subject
    seeds: Sequence[str]
    lanes: int
    ledger: Ledger
    guide: Guide | None
    # How many test rows may serve as seeds; None for all.
    inputs: int | None
    # Rows to serve in place of the test rows.
    seed_rows: Split | None = None


class Schedule(NamedTuple):
    """A schedule says which lanes are active in each round of a phase."""

    # From a round's number, and which lanes found an IDI in the round before, to the lanes that are active.
    active: Callable[[int, Tensor], Tensor]
    most_rounds: int
    # The one round before which an accelerator is asked whether any lane is left.
    likely_rounds: int | None = None


class Phase:
    """A phase gives a generator its rounds, seeds, random numbers and gradients, and checks what it proposes."""

    def __init__(self, batch: Batch, name: str, schedule: Schedule) -> None:
        self._batch, self._schedule, self._is_global = batch, schedule, name == "global"
        self._model = batch.subject.model
        self._draws = Draws(batch.seeds, name, self._model.device)
        self.space = batch.subject.space
        self.shape = (len(batch.seeds), batch.lanes)
        # How many inputs each lane proposes in a round.
        self.proposals = batch.guide.proposals if batch.guide else 1
        self._found = torch.zeros(self.shape, dtype=torch.bool, device=self._model.device)
        self.active, self._checks = schedule.active(0, self._found).expand(self.shape), 0
        self._seeds_taken = torch.zeros_like(batch.ledger.checks)

    def rounds(self) -> Iterator[int]:
        """Yield each round's number. A generator must call `check` once in each round."""
        for number in range(self._schedule.most_rounds):
            if not (self.active.any() if number == self._schedule.likely_rounds else may_hold(self.active)):
                return
            yield number
            if self._checks != number + 1:
                raise RuntimeError("A generator must call phase.check exactly once in each round.")
            self.active = self._schedule.active(number + 1, self._found).expand(self.shape)

    def uniform(self, *shape: int) -> Tensor:
        """Return random numbers in [0, 1), shaped (runs, lanes, *shape)."""
        return self._draws.uniform(self.shape[1], *shape)

    def uniform_inputs(self) -> Tensor:
        """Draw proposals uniformly from all legal inputs. Frozen columns come together from a random test row."""
        inputs = self.space.at(self.uniform(self.proposals, len(self.space.highest)))
        if len(frozen := self.space.frozen):
            rows, _ = self._seed_rows
            inputs[..., frozen] = rows[:, frozen][pick(self.uniform(self.proposals), len(rows))]
        return inputs

    def seed_inputs(self, wanted: Tensor) -> Tensor:
        """Propose test rows that are new to the run, for the `wanted` lanes. Other lanes' proposals are arbitrary."""
        rows, order = self._seed_rows
        taken = self._seeds_taken.unsqueeze(1) + (wanted & self.active).cumsum(dim=1)
        self._seeds_taken = taken[:, -1]
        # Each proposal reads the order from a starting point of its own.
        starts = torch.arange(self.proposals, device=rows.device) * max(1, len(rows) // self.proposals)
        positions = (taken.unsqueeze(-1) - 1 + starts) % len(rows)
        return rows[order.gather(1, positions.flatten(1)).view_as(positions)]

    @cached_property
    def _seed_rows(self) -> tuple[Tensor, Tensor]:
        """Return the rows that serve as seeds, and the order in which each run takes them."""
        table, count = self._batch.subject.data, self._batch.inputs
        rows, clusters = self._batch.seed_rows or table.test, table.test_clusters
        if rows is not table.test:
            clusters = self._batch.subject.original.remember(rows, lambda: seed_clusters(rows.inputs))
        order = np.stack([seed_order(clusters[:count], seed) for seed in self._batch.seeds])
        return self._model.as_inputs(rows.inputs[:count]), torch.from_numpy(order).to(self._model.device)

    def check(self, proposals: Tensor) -> Checked:
        """Check one of each lane's `proposals`, which are shaped (runs, lanes, proposals, columns)."""
        guide, ledger = self._batch.guide, self._batch.ledger
        if proposals.shape != (expected := (*self.shape, self.proposals, len(self.space.highest))):
            raise ValueError(f"Proposals must be shaped {expected}, not {tuple(proposals.shape)}.")
        lanes = _LaneSelection(self.active)
        candidates = lanes.take(proposals).float()
        with self._charged_to(lanes):
            choice = guide.choose(candidates, lanes.run) if guide else torch.zeros_like(lanes.run)
            inputs = candidates[:, 0]
            if candidates.shape[1] > 1:
                rows = torch.arange(0, len(choice) * self.proposals, self.proposals, device=choice.device) + choice
                inputs = candidates.flatten(0, 1).index_select(0, rows)
            verdict = judge_discrimination(self._model, self.space, inputs)
        ledger.record(lanes.run, inputs, verdict, is_global=self._is_global)
        checked = Checked(*map(lanes.spread, (inputs, verdict.logits, verdict.is_idi, choice)))
        self._found, self._checks = checked.is_idi, self._checks + 1
        return checked

    def end_seeds(self, mask: Tensor) -> None:
        """Mark those lanes as done with their seed. Where the budget is one seed for each lane, they get no other."""
        self._found = self._found | mask

    def gradients(self, inputs: Tensor, wanted: Tensor) -> Tensor:
        """Return the logit's gradient at `inputs` (runs, lanes, ..., columns) in the `wanted` lanes, else 0."""
        lanes = _LaneSelection(wanted & self.active)
        chosen = lanes.take(inputs)
        if not len(chosen):
            return torch.zeros_like(inputs)
        with self._charged_to(lanes):
            return lanes.spread(self._model.gradients(chosen.flatten(0, -2)).view_as(chosen))

    def value_and_gradient(
        self, inputs: Tensor, wanted: Tensor, objective: Callable[..., Tensor], *per_lane: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return an objective's value and gradient in the `wanted` lanes, else 0.

        The objective is as for `ModelUnderTest.value_and_gradient`.
        """
        lanes = _LaneSelection(wanted & self.active)
        with self._charged_to(lanes):
            values, gradients, _ = self._model.value_and_gradient(
                lanes.take(inputs), objective, *map(lanes.take, per_lane)
            )
        return lanes.spread(values), lanes.spread(gradients)

    @contextmanager
    def _charged_to(self, lanes: "_LaneSelection") -> Iterator[None]:
        """Charge the model's queries within the block to the runs of those lanes."""
        before = self._model.queries
        yield
        self._batch.ledger.queries += lanes.mask.sum(dim=1) * ((self._model.queries - before) // max(len(lanes.run), 1))


class _LaneSelection:
    """A lane selection converts between (runs, lanes, ...) and a flat list of the lanes in `mask`.

    On an accelerator the list has the other lanes too, under a run number that belongs to no run.
    """

    def __init__(self, mask: Tensor) -> None:
        self.mask, self._index = mask, None
        runs, lanes = mask.shape
        if is_host(mask.device) and not mask.all():
            self._index = mask.flatten().nonzero().squeeze(1)
            self.run = self._index // lanes
        else:
            self.run = torch.where(mask, torch.arange(runs, device=mask.device).unsqueeze(1), runs).flatten()

    def take(self, values: Tensor) -> Tensor:
        flat = values.flatten(0, 1)
        return flat if self._index is None else flat.index_select(0, self._index)

    def spread(self, values: Tensor) -> Tensor:
        """Return the flat values shaped (runs, lanes, ...), with zeros in the other lanes."""
        if self._index is not None:
            values = values.new_zeros(self.mask.numel(), *values.shape[1:]).index_copy_(0, self._index, values)
        elif not is_host(values.device):
            values = values.masked_fill(broadcast_rows(~self.mask.flatten(), values), 0)
        return values.unflatten(0, self.mask.shape)
