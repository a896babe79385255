"""An adequacy metric guides a generator by picking, of each lane's proposals, the one to check."""

from collections.abc import Iterator

import torch
from torch import Tensor

from dlqa_core.harness.model_under_test import ModelUnderTest, Trace
from dlqa_core.metrics.coverage.criteria import Criterion


class Guide:
    """A guide keeps each run's coverage, and picks the proposals that add the most to it, or the least.

    Lanes under the run number `runs` belong to no run.
    """

    def __init__(
        self, model: ModelUnderTest, criterion: Criterion, runs: int, proposals: int, *, minimise: bool
    ) -> None:
        self.proposals = proposals
        self._coverage = criterion.coverage(runs + 1, model.device)
        self._model, self._criterion, self._minimise = model, criterion, minimise

    def adequacy(self) -> Tensor:
        return self._coverage.adequacy()[:-1]

    def choose(self, proposals: Tensor, run: Tensor) -> Tensor:
        """Return each lane's proposal that hits the most targets uncovered at the round's start; the first on a tie.

        `proposals` is shaped (lanes, proposals, columns). The chosen ones, alone, are added to the coverage.
        """
        count, choices, done = proposals.shape[1], [], 0
        for trace in self._traces(proposals):
            lanes = len(trace.logits) // count
            owners, done = run[done : done + lanes], done + lanes
            choice, hits = self._best(trace, owners, count)
            self._coverage.add(hits, owners)
            choices.append(choice)
        self._coverage.end_round()
        return torch.cat(choices)

    def _traces(self, proposals: Tensor) -> Iterator[Trace]:
        return self._model.traces(proposals.flatten(0, 1), together=proposals.shape[1])

    def _hits(self, trace: Trace) -> Tensor:
        return self._criterion.hits(trace)

    def _best(self, trace: Trace, run: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Return each lane's choice, and the hits of that proposal."""
        hits = self._hits(trace)
        if count == 1:
            return torch.zeros_like(run), hits
        gain = self._coverage.gain(hits.unflatten(0, (-1, count)), run)
        choice = gain.argmin(dim=1) if self._minimise else gain.argmax(dim=1)
        return choice, hits.index_select(0, torch.arange(0, len(hits), count, device=run.device) + choice)
