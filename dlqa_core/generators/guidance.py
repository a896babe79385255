"""How an adequacy metric guides a generator: of each lane's proposals, it picks the one to check."""

import torch
from torch import Tensor

from dlqa_core.metrics.coverage import Criterion
from dlqa_core.models.under_test import ModelUnderTest


class Guide:
    def __init__(
        self, model: ModelUnderTest, criterion: Criterion, runs: int, proposals: int, *, minimise: bool
    ) -> None:
        self.proposals = proposals
        self.coverage = criterion.coverage(runs, model.device)
        self._model, self._criterion, self._minimise = model, criterion, minimise

    def choose(self, proposals: Tensor, run: Tensor) -> Tensor:
        """The proposal that hits the most cells uncovered at the start of the round; the first on a tie.

        `proposals` is shaped (lanes, proposals, columns). The chosen ones, alone, are added to the coverage.
        """
        count, choices, done = proposals.shape[1], [], 0
        for trace in self._model.traces(proposals.flatten(0, 1), together=count):
            hits = self._criterion.hits(trace).unflatten(0, (-1, count))
            lanes = torch.arange(len(hits), device=hits.device)
            owners, done = run[done : done + len(hits)], done + len(hits)
            if count == 1:
                choices.append(torch.zeros_like(lanes))
            else:
                gain = self.coverage.gain(hits, owners)
                choices.append(gain.argmin(dim=1) if self._minimise else gain.argmax(dim=1))
            self.coverage.add(hits[lanes, choices[-1]], owners)
        self.coverage.end_round()
        return torch.cat(choices)
