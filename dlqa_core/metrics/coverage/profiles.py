"""The cells that each of many inputs hits, for a greedy cover. It goes step by step, and so stays on the CPU."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.metrics.coverage.criteria import NO_TARGET


def compact(hits: Tensor) -> Tensor:
    """A criterion's hits in little memory: a mask as bits, and cell numbers in 32 bits. Keys stay as they are."""
    if hits.dtype == torch.bool:
        return torch.from_numpy(np.packbits(hits.cpu().numpy(), axis=1))
    return hits.int().cpu() if hits.ndim == 2 else hits.cpu()


class Profiles(ABC):
    sizes: NDArray[np.int32]

    @abstractmethod
    def _cover(self, row: int, gains: NDArray[np.int32]) -> None:
        """Take from each input's gain the cells that this one newly covers."""

    def greedy_order(self) -> NDArray[np.int64]:
        """It uses the profiles up."""
        gains, chosen = self.sizes.copy(), []
        while len(gains) and gains[best := int(gains.argmax())] > 0:
            chosen.append(best)
            self._cover(best, gains)
        keys = self.sizes.max(initial=0) - self.sizes + 1
        keys[chosen] = 0
        # NumPy sorts 16 bits by radix, which is several times as fast.
        order = np.argsort(keys.astype(np.uint16) if keys.max(initial=0) < 1 << 16 else keys, kind="stable")
        order[: len(chosen)] = chosen
        return order


class _Bits(Profiles):
    def __init__(self, packed: NDArray[np.uint8]) -> None:
        padded = np.zeros((len(packed), -(-packed.shape[1] // 8) * 8), dtype=np.uint8)
        padded[:, : packed.shape[1]] = packed
        self._words = np.ascontiguousarray(padded.view(np.uint64).T)
        self._open = np.full(len(self._words), np.iinfo(np.uint64).max, dtype=np.uint64)
        self.sizes = np.bitwise_count(self._words).sum(axis=0, dtype=np.int32)

    def _cover(self, row: int, gains: NDArray[np.int32]) -> None:
        new = self._words[:, row] & self._open
        self._open ^= new
        for word in np.flatnonzero(new):
            gains -= np.bitwise_count(self._words[word] & new[word])


class _Numbers(Profiles):
    def __init__(self, cells: NDArray[np.int32]) -> None:
        from scipy.sparse import csr_array

        self._cells = cells - NO_TARGET  # so that 0 stands for none
        self.sizes = np.count_nonzero(self._cells, axis=1).astype(np.int32)
        starts = np.arange(len(cells) + 1) * cells.shape[1]
        by_cell = csr_array((np.ones(cells.size, dtype=bool), self._cells.ravel(), starts)).tocsc()
        self._rows, self._starts = by_cell.indices, by_cell.indptr
        self._is_open = np.arange(by_cell.shape[1]) > 0

    def _cover(self, row: int, gains: NDArray[np.int32]) -> None:
        new = self._cells[row][self._is_open[self._cells[row]]]
        self._is_open[new] = False
        first, lengths = self._starts[new], self._starts[new + 1] - self._starts[new]
        places = np.repeat(first - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
        np.subtract.at(gains, self._rows[places], np.int32(1))


def profiles_of(compacted: Tensor) -> Profiles:
    if compacted.dtype == torch.uint8:
        return _Bits(compacted.numpy())
    cells = compacted if compacted.ndim == 2 else compacted.unique(return_inverse=True)[1].unsqueeze(1)
    return _Numbers(cells.int().numpy())
