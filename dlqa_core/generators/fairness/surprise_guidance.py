"""LSA and DSA have their own guide on a CPU, where one surprise costs more than several passes of a small network."""

from collections.abc import Iterator

import torch
from torch import Tensor

from dlqa_core.base.rowwise import fingerprints
from dlqa_core.generators.fairness.guidance import Guide
from dlqa_core.harness.model_under_test import ModelUnderTest, Trace, joined
from dlqa_core.metrics.coverage.criteria import Criterion

_MOST_VALUES_JOINED = 1 << 22
_REMEMBERED = 1 << 18
# With fewer, a call for each turn costs more than the surprises that it saves.
_FEWEST_LANES_IN_TURN = 300


class SurpriseGuide(Guide):
    """A surprise guide chooses as any guide does, but computes only about 40% of the surprises."""

    def __init__(
        self, model: ModelUnderTest, criterion: Criterion, runs: int, proposals: int, *, minimise: bool
    ) -> None:
        super().__init__(model, criterion, runs, proposals, minimise=minimise)
        # Lanes and runs keep meeting the same inputs. At first, no slot has a key that belongs in it.
        self._keys, self._buckets = torch.arange(_REMEMBERED) + 1, torch.zeros(_REMEMBERED, dtype=torch.long)

    def _traces(self, proposals: Tensor) -> Iterator[Trace]:
        """Join the traces of several passes, to share the cost of each call. Only the last layer is kept and read."""
        waiting: list[Trace] = []
        for trace in super()._traces(proposals):
            waiting.append(Trace(trace.logits, trace.layers[-1:]))
            if len(waiting) * trace.layers[-1].numel() >= _MOST_VALUES_JOINED:
                yield joined(waiting)
                waiting = []
        if waiting:
            yield joined(waiting)

    def _best(self, trace: Trace, run: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Try each lane's proposals in turn, and stop at the first with the wanted gain.

        An input hits one bucket, so no later proposal can do better.
        """
        if len(run) < _FEWEST_LANES_IN_TURN:
            return super()._best(trace, run, count)
        lanes, choice = torch.arange(len(run)), torch.zeros_like(run)
        best = self._hits(_taken(trace, lanes * count))
        for turn in range(count if count > 1 else 0):
            hits = self._hits(_taken(trace, lanes * count + turn)) if turn else best
            is_wanted = self._coverage.gain(hits.unsqueeze(1), run[lanes])[:, 0].bool() != self._minimise
            settled = lanes[is_wanted]
            choice[settled], best[settled] = turn, hits[is_wanted]
            if not len(lanes := lanes[~is_wanted]):
                break
        return choice, best

    def _hits(self, trace: Trace) -> Tensor:
        """Return each input's bucket, from a cache where the input was met before."""
        keys = fingerprints(trace.layers[0]) + trace.predicted
        buckets = self._buckets[slots := keys % _REMEMBERED]
        if len(unknown := (self._keys[slots] != keys).nonzero().squeeze(1)):
            new, position = keys[unknown].unique(return_inverse=True)
            found = self._criterion.hits(_taken(trace, torch.empty_like(new).scatter_(0, position, unknown)))[:, 0]
            buckets[unknown] = found[position]
            self._keys[slots := new % _REMEMBERED] = new
            has_slot = self._keys[slots] == new
            self._buckets[slots[has_slot]] = found[has_slot]
        return buckets.unsqueeze(1)


def _taken(trace: Trace, rows: Tensor) -> Trace:
    return Trace(trace.logits.index_select(0, rows), [trace.layers[0].index_select(0, rows)])
