"""A criterion says which coverage targets an input hits, and a coverage records which each run has hit so far.

There are three forms, so that neither a few targets hit out of many nor an open-ended set needs a dense table.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.devices import is_host
from dlqa_core.base.rowwise import first_of_each
from dlqa_core.harness.model_under_test import Trace

NO_TARGET = -1

_ROUNDING = 1e-5

# Spreads run numbers over 64 bits, so that one sorted set can hold the keys of all runs.
_RUN_SALT = 0x61C8864680B583EB


def keys_by_run(keys: Tensor, run: Tensor) -> Tensor:
    """Mix each key with its run's number, so that equal keys of different runs differ."""
    return keys + run * _RUN_SALT


def section_targets(
    values: Tensor, low: Tensor | float, high: Tensor | float, count: int, first: Tensor | int
) -> Tensor:
    """Return the section that each value is in, of `count` equal parts of [low, high] numbered from `first`.

    A value gets `NO_TARGET` if it is outside the range, or if the range is empty. The ends are values that real rows
    reach, so rounding must not decide whether those rows are inside.
    """
    position = (values - low) / (high - low)
    inside = (position - 0.5).abs_() <= 0.5 + _ROUNDING
    return torch.where(inside, position.mul_(count).clamp_(0, count - 1).long().add_(first), NO_TARGET)


class Coverage(ABC):
    """A coverage records the targets hit in each of several runs. Additions count only from the next `end_round`."""

    @abstractmethod
    def gain(self, hits: Tensor, run: Tensor) -> Tensor:
        """Count the uncovered targets that each proposal hits. `hits` is (lanes, proposals, ...), `run` (lanes,)."""

    @abstractmethod
    def add(self, hits: Tensor, run: Tensor) -> None: ...

    @abstractmethod
    def first_to_cover(self, hits: Tensor) -> Tensor:
        """Return, in order, the positions of the rows that are the first to hit a target uncovered in the first run."""

    @abstractmethod
    def end_round(self) -> None: ...

    @abstractmethod
    def adequacy(self) -> Tensor: ...


@dataclass(frozen=True)
class Criterion(ABC):
    """A criterion is a metric fitted to one model. Its `hits` says which coverage targets each input hits."""

    hits: Callable[[Trace], Tensor]

    @abstractmethod
    def coverage(self, runs: int, device: torch.device) -> Coverage: ...

    @abstractmethod
    def fitness(self, trace: Trace) -> Tensor:
        """Return what each input is worth alone, in float64. For coverage, that is the share of the targets it hits."""


@dataclass(frozen=True)
class CellMask(Criterion):
    """A mask criterion has `cells` coverage targets, and its `hits` gives booleans shaped (rows, cells)."""

    cells: int

    def coverage(self, runs: int, device: torch.device) -> Coverage:
        return _MaskCoverage(runs, self.cells, device)

    def fitness(self, trace: Trace) -> Tensor:
        return self.hits(trace).sum(dim=1).double() / self.cells


@dataclass(frozen=True)
class CellIndex(Criterion):
    """An index criterion has `cells` coverage targets, and lists by number those that each input hits.

    `hits` gives numbers shaped (rows, any). Within a row they differ, except for `NO_TARGET`, which stands for none.
    """

    cells: int

    def coverage(self, runs: int, device: torch.device) -> Coverage:
        return _IndexCoverage(runs, self.cells, device)

    def fitness(self, trace: Trace) -> Tensor:
        return (self.hits(trace) != NO_TARGET).sum(dim=1).double() / self.cells


@dataclass(frozen=True)
class KeyCriterion(Criterion):
    """A key criterion has an open-ended set of coverage targets: every new key is one.

    `hits` gives one 64-bit key per row. Adequacy is the number of different keys over `cells`.
    """

    cells: float = 1

    def coverage(self, runs: int, device: torch.device) -> Coverage:
        return _KeyCoverage(runs, self.cells, device)

    def fitness(self, trace: Trace) -> Tensor:
        return trace.logits.new_ones(len(trace.logits), dtype=torch.float64)


class _DenseCoverage(Coverage):
    """A dense coverage keeps one flag for each run and target, which is set while the target is open (uncovered)."""

    def __init__(self, runs: int, target_count: int, device: torch.device) -> None:
        self._target_count = target_count
        # The last column is never open, and is where `NO_TARGET` points.
        self._open = torch.ones(runs, target_count + 1, dtype=torch.bool, device=device)
        self._open[:, NO_TARGET] = False
        self._open_next_round = self._open.clone()

    def end_round(self) -> None:
        self._open.copy_(self._open_next_round)

    def adequacy(self) -> Tensor:
        return (self._target_count - self._open.sum(dim=1)).double() / self._target_count


class _MaskCoverage(_DenseCoverage):
    """A mask coverage records the hits of a `CellMask`."""

    def gain(self, hits: Tensor, run: Tensor) -> Tensor:
        return (hits & self._open_for(run).unsqueeze(1)).sum(dim=-1, dtype=torch.int32)

    def add(self, hits: Tensor, run: Tensor) -> None:
        if is_host(hits.device):  # where NumPy's search is vectorised, and PyTorch's is not
            lane, target = np.divmod(np.flatnonzero((hits & self._open_for(run)).numpy()), self._target_count)
            self._open_next_round.numpy()[run.numpy()[lane], target] = False
        else:
            counts = torch.zeros(len(self._open), self._target_count, device=hits.device).index_add_(
                0, run, hits.float()
            )
            self._open_next_round[:, :-1] &= counts == 0

    def _open_for(self, run: Tensor) -> Tensor:
        return self._open.index_select(0, run)[:, :-1]

    def first_to_cover(self, hits: Tensor) -> Tensor:
        row, target = (hits & self._open[0, :-1]).nonzero(as_tuple=True)
        return row[first_of_each(target)].unique()


class _IndexCoverage(_DenseCoverage):
    """An index coverage records the hits of a `CellIndex`."""

    def gain(self, hits: Tensor, run: Tensor) -> Tensor:
        return self._open[run.view(-1, 1, 1), hits].sum(dim=-1, dtype=torch.int32)

    def add(self, hits: Tensor, run: Tensor) -> None:
        # A False that is on the device already.
        self._open_next_round.index_put_((run.view(-1, 1), hits), self._open[0, NO_TARGET])

    def first_to_cover(self, hits: Tensor) -> Tensor:
        row, column = self._open[0][hits].nonzero(as_tuple=True)
        firsts = torch.full_like(self._open[0], len(hits), dtype=torch.long).scatter_reduce_(
            0, hits[row, column], row, "amin"
        )
        return firsts.bincount(minlength=len(hits) + 1)[:-1].nonzero().squeeze(1)


class _KeyCoverage(Coverage):
    """A key coverage records the hits of a `KeyCriterion`, in one sorted set for all runs."""

    def __init__(self, runs: int, target_count: float, device: torch.device) -> None:
        self._target_count = target_count
        self._counts = torch.zeros(runs, dtype=torch.long, device=device)
        self._seen = torch.empty(0, dtype=torch.long, device=device)
        self._added: list[Tensor] = []

    def _is_new(self, keys: Tensor) -> Tensor:
        return torch.searchsorted(self._seen, keys) == torch.searchsorted(self._seen, keys, right=True)

    def gain(self, hits: Tensor, run: Tensor) -> Tensor:
        return self._is_new(keys_by_run(hits, run.unsqueeze(1))).int()

    def add(self, hits: Tensor, run: Tensor) -> None:
        keys = keys_by_run(hits, run)
        self._added.append(torch.stack([keys, run])[:, self._is_new(keys)])

    def first_to_cover(self, hits: Tensor) -> Tensor:
        first = first_of_each(hits)
        return first[self._is_new(hits[first])]

    def end_round(self) -> None:
        if not self._added:
            return
        keys, run = torch.cat(self._added, dim=1)
        self._added.clear()
        distinct, position = keys.unique(return_inverse=True)
        owners = torch.empty_like(distinct).scatter_(0, position, run)
        self._counts += owners.bincount(minlength=len(self._counts))
        self._seen = torch.cat([self._seen, distinct]).sort().values

    def adequacy(self) -> Tensor:
        return self._counts.double() / self._target_count
