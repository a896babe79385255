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

    def __init__(self, runs: int, space: InputSpace, *, keeps_all_idis: bool = False) -> None:
        self._runs, self._space, self._keeps_all_idis = runs, space, keeps_all_idis
        self._counts = torch.zeros(6, runs + 1, dtype=torch.long, device=space.highest.device)
        # IDIs are counted with repeats here.
        self.checks, self.illegal, self._non_finite, self._idis, self.global_idis, self.queries = self._counts[:, :-1]
        self._checked: list[tuple[Tensor, Tensor, Tensor]] = []
        self._kept: list[tuple[Tensor, ...]] = []
        self._unsifted: list[tuple[Tensor, ...]] = []

    @property
    def has_idi(self) -> Tensor:
        return self._idis > 0

    @property
    def saw_non_finite(self) -> Tensor:
        return self._non_finite > 0

    def record(self, run: Tensor, inputs: Tensor, verdict: Verdict, *, is_global: bool) -> None:
        is_idi, non_finite = verdict.is_idi, ~verdict.logits.abs().amax(dim=1).isfinite()
        flags = [torch.ones_like(is_idi), ~verdict.is_legal, non_finite, is_idi]
        if is_global:
            flags.append(is_idi)
        self._counts[: len(flags)].scatter_add_(1, run.expand(len(flags), -1), torch.stack(flags).long())
        self._checked.append((run.int(), keys_by_run(self._space.keys(inputs), run), is_idi))
        if is_global or self._keeps_all_idis:
            self._unsifted.append((is_idi & (run < self._runs), run, inputs.clone(), verdict.logits.clone()))
            if is_host(run.device) or len(self._unsifted) * inputs.numel() > _MOST_UNSIFTED:
                self._sift()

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
        self._sift()
        run, inputs, logits = map(torch.cat, zip(*self._kept, strict=True))
        first = first_of_each(keys_by_run(self._space.keys(inputs), run))
        first = first[run[first].argsort(stable=True)]
        return self._per_run(run[first]), inputs[first], logits[first]

    def kept_pairs(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return what `kept_idis` does, but as pairs shaped (pairs, 2, ...).

        Each IDI is beside the twin whose logit is furthest on the other side.
        """
        counts, inputs, logits = self.kept_idis()
        groups = self._space.contrasting_groups(inputs, logits)
        return counts, self._space.twin(inputs.unsqueeze(1), groups), logits.gather(1, groups)

    def _per_run(self, run: Tensor) -> Tensor:
        return run.bincount(minlength=self._runs + 1)[:-1]
