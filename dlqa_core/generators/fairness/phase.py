"""A generator sees one phase of a search, global or local, through a `Phase`.

Every tensor here begins with the dimensions (runs, lanes). A lane that has no budget left is inactive:
it keeps its place in the tensors, but nothing that it proposes reaches the results.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.devices import is_host, may_hold
from dlqa_core.base.draws import Draws, seed_order
from dlqa_core.base.errors import Undefined
from dlqa_core.base.identity import random_stream
from dlqa_core.base.rowwise import broadcast_rows
from dlqa_core.data.splitting import seed_clusters
from dlqa_core.data.table import Split
from dlqa_core.generators.fairness.guidance import Guide
from dlqa_core.generators.fairness.ledger import Ledger
from dlqa_core.harness.input_space import pick
from dlqa_core.harness.judge import Verdict, judge_discrimination
from dlqa_core.harness.subject import Buildable, Subject, Tensors

T = TypeVar("T")
# It is told each checked input, with its run and its verdict.
OnCheck = Callable[[Tensor, Tensor, Verdict], None]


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
    # Under a budget of queries, the most that a run may spend.
    most_queries: int | None = None

    @property
    def queries_per_check(self) -> int:
        return self.subject.space.groups + (self.guide.proposals if self.guide else 0)


class Schedule(NamedTuple):
    """A schedule says which lanes are active in each round of a phase."""

    # From a round's number, and which lanes found an IDI in the round before, to the lanes that are active.
    active: Callable[[int, Tensor], Tensor]
    most_rounds: int
    # The one round before which an accelerator is asked whether any lane is left.
    likely_rounds: int | None = None
    # Whether it is asked before every round, since the number of rounds cannot be foreseen.
    always_asks: bool = False
    # Whether an IDI is the end of its lane's seed.
    stops_at_idi: bool = True


class Phase:
    """A phase gives a generator its rounds, seeds, random numbers and gradients, and checks what it proposes.

    Its `shape` is (runs, lanes), and every tensor begins with those dimensions. `proposals` is how many inputs a lane
    proposes in a round. `active` says which lanes still have budget; on a GPU, a round may have none. `space` holds
    the legal inputs.
    """

    def __init__(self, batch: Batch, name: str, schedule: Schedule, on_check: OnCheck | None = None) -> None:
        self._on_check, self._name = on_check, name
        self._batch, self._schedule, self._is_global = batch, schedule, name == "global"
        self._model = batch.subject.model
        self._draws = Draws(batch.seeds, name, self._model.device)
        self.space, self.table = batch.subject.space, batch.subject.data
        self.shape = (len(batch.seeds), batch.lanes)
        self.proposals = batch.guide.proposals if batch.guide else 1
        self._found = torch.zeros(self.shape, dtype=torch.bool, device=self._model.device)
        self.active, self._checks = schedule.active(0, self._found).expand(self.shape), 0
        self._seeds_taken = torch.zeros_like(batch.ledger.checks)

    def rounds(self) -> Iterator[int]:
        """Yield each round's number. A generator must call `check` once in each round."""
        for number in range(self._schedule.most_rounds):
            is_asked = self._schedule.always_asks or number == self._schedule.likely_rounds
            if not (self.active.any() if is_asked else may_hold(self.active)):
                return
            yield number
            if self._checks != number + 1:
                raise RuntimeError("A generator must call phase.check exactly once in each round.")
            self.active = self._schedule.active(number + 1, self._found).expand(self.shape)

    def uniform(self, *shape: int) -> Tensor:
        """Return random numbers in [0, 1) from each run's stream, shaped (runs, lanes, *shape). Use no other source."""
        return self._draws.uniform(self.shape[1], *shape)

    def uniform_per_run(self, *shape: int) -> Tensor:
        """Return random numbers in [0, 1), shaped (runs, *shape)."""
        return self._draws.uniform(*shape)

    def random(self, run: int) -> np.random.Generator:
        """Return the NumPy generator of one run, for what only some runs draw."""
        return self._streams[run]

    @cached_property
    def _streams(self) -> list[np.random.Generator]:
        return [random_stream("own", self._name, seed) for seed in self._batch.seeds]

    def sample(self, run: int, count: int) -> Tensor:
        """Draw `count` inputs uniformly, for one run alone."""
        uniform = self.random(run).random((count, len(self.space.highest)), np.float32)
        return self.space.at(torch.from_numpy(uniform).to(self._model.device))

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

    @property
    def seed_rows(self) -> Tensor:
        """Return all the rows that serve as seeds."""
        return self._seed_rows[0]

    @property
    def seeds_key(self) -> Hashable:
        """Return what tells these `seed_rows` from those of another search on the same model."""
        return self._batch.seed_rows, self._batch.inputs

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
        """Check one of each lane's `proposals`, which are shaped (runs, lanes, proposals, columns).

        The metric picks it, and the judge tests it. The result has its `inputs`, its twins' `logits`, `is_idi`, and the
        `choice` among the proposals.
        """
        guide, ledger = self._batch.guide, self._batch.ledger
        if proposals.shape != (expected := (*self.shape, self.proposals, len(self.space.highest))):
            raise ValueError(f"Proposals must be shaped {expected}, not {tuple(proposals.shape)}.")
        lanes = self._lanes(self.active, 0)
        candidates = lanes.take(proposals).float()
        with self._charged_to(lanes):
            choice = guide.choose(candidates, lanes.run) if guide else torch.zeros_like(lanes.run)
            inputs = candidates[:, 0]
            if candidates.shape[1] > 1:
                rows = torch.arange(0, len(choice) * self.proposals, self.proposals, device=choice.device) + choice
                inputs = candidates.flatten(0, 1).index_select(0, rows)
            verdict = judge_discrimination(self._model, self.space, inputs)
        # As if the lanes had been checked one after another.
        later = lanes.mask.sum(dim=1, keepdim=True) - lanes.mask.cumsum(dim=1)
        spent = lanes.take(ledger.queries.unsqueeze(1) - later * self._batch.queries_per_check)
        ledger.record(lanes.run, inputs, verdict, is_global=self._is_global, spent=spent)
        if self._on_check:
            self._on_check(lanes.run, inputs, verdict)
        checked = Checked(*map(lanes.spread, (inputs, verdict.logits, verdict.is_idi, choice)))
        self._found, self._checks = checked.is_idi & self._schedule.stops_at_idi, self._checks + 1
        return checked

    def is_new(self, inputs: Tensor) -> Tensor:
        """Return which inputs, shaped (runs, ..., columns), their run has not checked yet."""
        return self._batch.ledger.is_new(inputs)

    def found(self) -> tuple[Tensor, Tensor]:
        """Return each run's count of distinct IDIs so far, and those IDIs, by run and then by discovery."""
        return self._batch.ledger.kept_idis()[:2]

    def note(self, run: int, text: str) -> None:
        """Put a note on one run's results."""
        self._batch.ledger.notes[run] = text

    def end_seeds(self, mask: Tensor) -> None:
        """Mark those lanes as done with their seed. Where the budget is one seed for each lane, they get no other."""
        self._found = self._found | mask

    def gradients(self, inputs: Tensor, wanted: Tensor) -> Tensor:
        """Return the logit's gradient at `inputs` (runs, lanes, ..., columns) in the `wanted` lanes, else 0."""
        lanes = self._lanes(wanted, inputs.shape[2:-1].numel() * self._model.queries_per_gradient)
        chosen = lanes.take(inputs)
        if not len(chosen):
            return torch.zeros_like(inputs)
        with self._charged_to(lanes):
            return lanes.spread(self._model.gradients(chosen.flatten(0, -2)).view_as(chosen))

    def value_and_gradient(
        self, inputs: Tensor, wanted: Tensor, objective: Callable[..., Tensor], *per_lane: Tensor, traced: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Return an objective's value and gradient in the `wanted` lanes, else 0.

        The objective is as for `ModelUnderTest.value_and_gradient`.
        """
        lanes = self._lanes(wanted, 1)
        with self._charged_to(lanes):
            values, gradients, _ = self._model.value_and_gradient(
                lanes.take(inputs), objective, *map(lanes.take, per_lane), traced=traced
            )
        return lanes.spread(values), lanes.spread(gradients)

    def logits(self, inputs: Tensor, wanted: Tensor) -> Tensor:
        """Return the logits of `inputs` (runs, lanes, ..., columns) in the `wanted` lanes, else 0, with no check."""
        lanes = self._lanes(wanted, inputs.shape[2:-1].numel())
        chosen = lanes.take(inputs)
        with self._charged_to(lanes):
            return lanes.spread(self._model.logits(chosen.flatten(0, -2)).view(chosen.shape[:-1]))

    def activations(self, inputs: Tensor, wanted: Tensor, layer: int) -> Tensor:
        """Return one hidden layer's neurons for each lane's input in the `wanted` lanes, else 0."""
        lanes = self._lanes(wanted, 1)
        with self._charged_to(lanes):
            return lanes.spread(self._model.trace(lanes.take(inputs)).layers[layer])

    def can_afford(self, run: int, queries: int) -> bool:
        """Return whether a run can spend so many queries, and still check an input in each of its active lanes."""
        if (most := self._batch.most_queries) is None:
            return True
        return (
            int(self._batch.ledger.queries[run] + self.active[run].sum() * self._batch.queries_per_check) + queries
            <= most
        )

    def label(self, run: int, inputs: Tensor) -> Tensor:
        """Return the logits of some rows, at the cost of one run. Before its first check, that is set-up."""
        self._charge(slice(run, run + 1), len(inputs))
        return self._model.logits(inputs)

    def set_up(self, key: Hashable, compute: Callable[[Subject], T]) -> T:
        """Return what `compute` makes of the subject, once for each model. Every run is charged its queries in full."""

        def counted() -> tuple[T, int]:
            before = self._model.queries
            return compute(self._batch.subject), self._model.queries - before

        value, queries = self._batch.subject.remember(key, counted)
        if self._is_global:
            self._charge(slice(None), queries)
        return value

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return what `compute` gives, which asks the model nothing, once for each model."""
        return self._batch.subject.remember(key, compute)

    def shared(self, prerequisite: Buildable) -> Tensors:
        return self._batch.subject.shared(prerequisite)

    def _charge(self, runs: slice, queries: int) -> None:
        ledger, most = self._batch.ledger, self._batch.most_queries
        if most is not None and int(ledger.queries[runs].max()) + queries + self._batch.queries_per_check > most:
            raise Undefined(f"its set-up takes {queries:,} queries, which leaves none of the budget of {most:,}")
        ledger.queries[runs] += queries
        if self._is_global and not self._checks:
            ledger.setup_queries[runs] += queries

    def _lanes(self, wanted: Tensor, queries: int) -> "_LaneSelection":
        """Select the wanted active lanes. One that cannot pay so many queries, and its check, becomes inactive."""
        if (most := self._batch.most_queries) is not None:
            ledger = self._batch.ledger
            costs = self.active * (wanted * queries + self._batch.queries_per_check)
            is_refused = self.active & (ledger.queries.unsqueeze(1) + costs.cumsum(dim=1) > most)
            self.active = self.active & ~is_refused
            ledger.is_spent |= is_refused.any(dim=1) & ~self.active.any(dim=1)
        return _LaneSelection(wanted & self.active)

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
