"""A ledger records every check of a batch of runs."""

import torch
from torch import Tensor

from dlqa_core.base.devices import is_host
from dlqa_core.base.rowwise import first_of_each
from dlqa_core.harness.input_space import InputSpace
from dlqa_core.harness.judge import Verdict
from dlqa_core.metrics.coverage.criteria import keys_by_run

# On an accelerator, picking out the IDIs waits until this many values have gathered.
_MOST_UNSIFTED = 1 << 24


class Ledger:
    """A ledger counts each run's checks, IDIs and queries, in tensors shaped (runs,), and keeps the IDIs.

    Twins are one input: the sensitive columns do not tell findings apart. What is recorded under the run number `runs`
    belongs to no run, and is left out.
    """

    def __init__(self, runs: int, space: InputSpace) -> None:
        self._runs, self._space = runs, space
        self._counts = torch.zeros(6, runs + 1, dtype=torch.long, device=space.highest.device)
        # IDIs are counted with repeats here.
        self.checks, self.illegal, self._non_finite, self._idis, self.global_idis, self.queries = self._counts[:, :-1]
        # The part of `queries` that was spent before the first check.
        self.setup_queries = torch.zeros_like(self.queries)
        # Under a budget of queries, whether the run can no longer pay for a single lane.
        self.is_spent = torch.zeros_like(self.queries, dtype=torch.bool)
        self.notes: list[str | None] = [None] * runs
        self._checked: list[tuple[Tensor, Tensor, Tensor]] = []
        self._kept: list[tuple[Tensor, ...]] = []
        self._is_distinct = False
        self._unsifted: list[tuple[Tensor, ...]] = []
        self._sorted_keys, self._rounds_sorted = self.queries[:0], 0

    @property
    def has_idi(self) -> Tensor:
        return self._idis > 0

    @property
    def saw_non_finite(self) -> Tensor:
        return self._non_finite > 0

    def record(self, run: Tensor, inputs: Tensor, verdict: Verdict, *, is_global: bool, spent: Tensor) -> None:
        """Record one check for each entry of `run`. `spent` is its run's queries once that check was made."""
        is_idi, non_finite = verdict.is_idi, ~verdict.logits.abs().amax(dim=1).isfinite()
        flags = [torch.ones_like(is_idi), ~verdict.is_legal, non_finite, is_idi]
        if is_global:
            flags.append(is_idi)
        self._counts[: len(flags)].scatter_add_(1, run.expand(len(flags), -1), torch.stack(flags).long())
        self._checked.append((run.int(), keys_by_run(self._space.keys(inputs), run), is_idi))
        self._keep(is_idi, run, inputs, verdict.logits, spent)

    def record_starts(self, run: Tensor, inputs: Tensor, logits: Tensor, is_start: Tensor) -> None:
        """Keep the inputs that start a local phase as if they were IDIs, in a ledger that is for nothing else."""
        self._counts[3].scatter_add_(0, run, is_start.long())
        self._keep(is_start, run, inputs, logits, torch.zeros_like(run))

    def _keep(self, is_idi: Tensor, run: Tensor, inputs: Tensor, logits: Tensor, spent: Tensor) -> None:
        self._unsifted.append((is_idi & (run < self._runs), run, inputs.short(), logits.clone(), spent))
        if is_host(run.device) or len(self._unsifted) * inputs.numel() > _MOST_UNSIFTED:
            self._sift()

    def is_new(self, inputs: Tensor) -> Tensor:
        """Return which inputs, shaped (runs, ..., columns), their run has not checked."""
        run = torch.arange(self._runs, device=inputs.device).view(-1, *[1] * (inputs.ndim - 2))
        keys = keys_by_run(self._space.keys(inputs), run)
        if len(unsorted := [each[1] for each in self._checked[self._rounds_sorted :]]):
            # Sorting what is nearly in order is quick.
            self._sorted_keys = torch.cat([self._sorted_keys, *unsorted]).sort(stable=True).values
            self._rounds_sorted = len(self._checked)
        if not len(self._sorted_keys):
            return torch.ones_like(keys, dtype=torch.bool)
        places = torch.searchsorted(self._sorted_keys, keys).clamp_(max=len(self._sorted_keys) - 1)
        return self._sorted_keys[places] != keys

    def _sift(self) -> None:
        """Keep the IDIs among the checks that have gathered, and drop the rest."""
        if self._unsifted:
            is_idi, *parts = (
                each[0] if len(each) == 1 else torch.cat(each) for each in zip(*self._unsifted, strict=True)
            )
            rows = is_idi.nonzero().squeeze(1)
            self._kept.append(tuple(each.index_select(0, rows) for each in parts))
            self._unsifted.clear()

    def distinct(self) -> tuple[Tensor, Tensor]:
        """Return each run's number of different inputs checked, and of different IDIs."""
        run, keys, is_idi = map(torch.cat, zip(*self._checked, strict=True))
        different, position = keys.unique(return_inverse=True)
        owner = run.new_empty(len(different)).scatter_(0, position, run)
        found = torch.zeros_like(owner, dtype=torch.bool).index_fill_(0, position[is_idi], True)
        return self._per_run(owner), self._per_run(owner[found])

    def kept_idis(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the count per run, inputs and twin logits of the different kept IDIs, by run and then by discovery."""
        run, inputs, logits, _ = self._distinct_idis()
        return self._per_run(run), inputs.float(), logits

    def found_at(self) -> Tensor:
        """Return the queries that had been spent when each of the `kept_idis` was found."""
        return self._distinct_idis()[3]

    def _distinct_idis(self) -> tuple[Tensor, ...]:
        self._sift()
        if len(self._kept) > 1 or not self._is_distinct:
            run, inputs, *others = map(torch.cat, zip(*self._kept, strict=True))
            first = first_of_each(keys_by_run(self._space.keys(inputs), run))
            first = first[run[first].argsort(stable=True)]
            self._kept, self._is_distinct = [tuple(each[first] for each in (run, inputs, *others))], True
        return self._kept[0]

    def kept_pairs(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return what `kept_idis` does, but as pairs shaped (pairs, 2, ...).

        Each IDI is beside the twin whose logit is furthest on the other side.
        """
        counts, inputs, logits = self.kept_idis()
        groups = self._space.contrasting_groups(inputs, logits)
        return counts, self._space.twin(inputs.unsqueeze(1), groups), logits.gather(1, groups)

    def _per_run(self, run: Tensor) -> Tensor:
        return run.bincount(minlength=self._runs + 1)[:-1]
