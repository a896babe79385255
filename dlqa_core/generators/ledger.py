"""The record of every check of a batch of runs."""

import torch
from torch import Tensor

from dlqa_core.input_space import InputSpace
from dlqa_core.judge import Verdict
from dlqa_core.metrics.coverage import keys_by_run
from dlqa_core.rowwise import first_of_each


class Ledger:
    """Counts are shaped (runs,). Twins are one input: the sensitive columns do not tell findings apart."""

    def __init__(self, runs: int, space: InputSpace, *, keeps_all_idis: bool = False) -> None:
        self._space, self._keeps_all_idis = space, keeps_all_idis
        self.checks = torch.zeros(runs, dtype=torch.long, device=space.highest.device)
        self.queries = torch.zeros_like(self.checks)
        self.illegal = torch.zeros_like(self.checks)
        # With repeats.
        self.global_idis = torch.zeros_like(self.checks)
        self.has_idi = torch.zeros_like(self.checks, dtype=torch.bool)
        self.saw_non_finite = torch.zeros_like(self.has_idi)
        self._checked: list[tuple[Tensor, Tensor, Tensor]] = []
        self._kept: list[tuple[Tensor, Tensor, Tensor]] = []

    def record(self, run: Tensor, inputs: Tensor, verdict: Verdict, *, is_global: bool) -> None:
        self.checks += self._per_run(run)
        self.illegal += self._per_run(run[~verdict.is_legal])
        self.has_idi[run[verdict.is_idi]] = True
        self.saw_non_finite[run[~verdict.logits.abs().amax(dim=1).isfinite()]] = True
        self._checked.append((run.int(), keys_by_run(self._space.keys(inputs), run), verdict.is_idi))
        if is_global:
            self.global_idis += self._per_run(run[verdict.is_idi])
        if is_global or self._keeps_all_idis:
            self._kept.append((run[verdict.is_idi], inputs[verdict.is_idi], verdict.logits[verdict.is_idi]))

    def distinct(self) -> tuple[Tensor, Tensor]:
        """The number of different inputs checked, and of different IDIs."""
        run, keys, is_idi = map(torch.cat, zip(*self._checked, strict=True))
        different, position = keys.unique(return_inverse=True)
        owner = run.new_empty(len(different)).scatter_(0, position, run)
        found = torch.zeros_like(owner, dtype=torch.bool).index_fill_(0, position[is_idi], True)
        return self._per_run(owner), self._per_run(owner[found])

    def kept_idis(self) -> tuple[Tensor, Tensor, Tensor]:
        """The count per run, inputs and twin logits of the different kept IDIs, by run and then by discovery."""
        run, inputs, logits = map(torch.cat, zip(*self._kept, strict=True))
        first = first_of_each(keys_by_run(self._space.keys(inputs), run))
        first = first[run[first].argsort(stable=True)]
        return self._per_run(run[first]), inputs[first], logits[first]

    def _per_run(self, run: Tensor) -> Tensor:
        return run.bincount(minlength=len(self.checks))
