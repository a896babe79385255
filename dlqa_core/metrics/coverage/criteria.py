"""Which cells an input hits (a criterion), and which the inputs of each run have hit so far (coverage).

There are three forms, so that neither a few cells hit out of many nor an open-ended set needs a dense table.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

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
    return keys + run * _RUN_SALT


def section_cells(values: Tensor, low: Tensor | float, high: Tensor | float, count: int, first: Tensor | int) -> Tensor:
    """Number the `count` equal parts of [low, high] from `first`; `NO_TARGET` is outside it, or if it is empty.

    The ends are values that real rows reach, so rounding must not decide whether those rows are inside.
    """
    position = (values - low) / (high - low)
    inside = (position - 0.5).abs_() <= 0.5 + _ROUNDING
    return torch.where(inside, position.mul_(count).clamp_(0, count - 1).long().add_(first), NO_TARGET)


class Coverage(ABC):
    """The cells covered in each of several runs. What is added counts only from the next `end_round`."""

    @abstractmethod
    def gain(self, hits: Tensor, run: Tensor) -> Tensor:
        """The uncovered cells that each proposal hits. `hits` is (lanes, proposals, ...), `run` (lanes,)."""

    @abstractmethod
    def add(self, hits: Tensor, run: Tensor) -> None: ...

    @abstractmethod
    def first_to_cover(self, hits: Tensor) -> Tensor:
        """In the first run: the positions, in order, of the rows that are the first to hit some uncovered cell."""

    @abstractmethod
    def end_round(self) -> None: ...

    @abstractmethod
    def adequacy(self) -> Tensor: ...


@dataclass(frozen=True)
class Criterion(ABC):
    hits: Callable[[Trace], Tensor]

    @abstractmethod
    def coverage(self, runs: int, device: torch.device) -> Coverage: ...

    @abstractmethod
    def fitness(self, trace: Trace) -> Tensor:
        """What one input is worth alone, in float64: for coverage, the share of the cells that it hits."""


@dataclass(frozen=True)
class CellMask(Criterion):
    """`hits` gives booleans shaped (rows, cells)."""

    cells: int

    def coverage(self, runs: int, device: torch.device) -> Coverage:
        return _MaskCoverage(runs, self.cells, device)

    def fitness(self, trace: Trace) -> Tensor:
        return self.hits(trace).sum(dim=1).double() / self.cells


@dataclass(frozen=True)
class CellIndex(Criterion):
    """`hits` gives different cell numbers, or `NO_TARGET`, shaped (rows, any)."""

    cells: int

    def coverage(self, runs: int, device: torch.device) -> Coverage:
        return _IndexCoverage(runs, self.cells, device)

    def fitness(self, trace: Trace) -> Tensor:
        return (self.hits(trace) != NO_TARGET).sum(dim=1).double() / self.cells


@dataclass(frozen=True)
class KeyCriterion(Criterion):
    """`hits` gives one 64-bit key per row, and every new key is a cell. Adequacy is their number over `cells`."""

    cells: float = 1

    def coverage(self, runs: int, device: torch.device) -> Coverage:
        return _KeyCoverage(runs, self.cells, device)

    def fitness(self, trace: Trace) -> Tensor:
        return trace.logits.new_ones(len(trace.logits), dtype=torch.float64)


class _TableCoverage(Coverage):
    def __init__(self, runs: int, cells: int, device: torch.device) -> None:
        self._cells = cells
        # The last column is never open, and is where `NO_TARGET` points.
        self._open = torch.ones(runs, cells + 1, dtype=torch.bool, device=device)
        self._open[:, NO_TARGET] = False
        self._open_next_round = self._open.clone()

    def end_round(self) -> None:
        self._open.copy_(self._open_next_round)

    def adequacy(self) -> Tensor:
        return (self._cells - self._open.sum(dim=1)).double() / self._cells


class _MaskCoverage(_TableCoverage):
    def gain(self, hits: Tensor, run: Tensor) -> Tensor:
        return (hits & self._open_for(run).unsqueeze(1)).sum(dim=-1, dtype=torch.int32)

    def add(self, hits: Tensor, run: Tensor) -> None:
        if is_host(hits.device):
            lane, cell = (hits & self._open_for(run)).nonzero(as_tuple=True)
            self._open_next_round[run[lane], cell] = False
        else:
            counts = torch.zeros(len(self._open), self._cells, device=hits.device).index_add_(0, run, hits.float())
            self._open_next_round[:, :-1] &= counts == 0

    def _open_for(self, run: Tensor) -> Tensor:
        return self._open.index_select(0, run)[:, :-1]

    def first_to_cover(self, hits: Tensor) -> Tensor:
        row, cell = (hits & self._open[0, :-1]).nonzero(as_tuple=True)
        return row[first_of_each(cell)].unique()


class _IndexCoverage(_TableCoverage):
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
    def __init__(self, runs: int, cells: float, device: torch.device) -> None:
        self._cells = cells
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
        return self._counts.double() / self._cells
