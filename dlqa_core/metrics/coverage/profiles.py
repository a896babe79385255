"""An input's profile is the set of coverage targets that it hits.

Profiles serve a greedy cover, which goes step by step, and so they stay on the CPU.
"""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.metrics.coverage.criteria import NO_TARGET


def compact(hits: Tensor) -> Tensor:
    """Pack a criterion's hits into little memory: a mask as bits, and numbers in 32 bits. Keys stay as they are."""
    if hits.dtype == torch.bool:
        return torch.from_numpy(np.packbits(hits.cpu().numpy(), axis=1))
    return hits.int().cpu() if hits.ndim == 2 else hits.cpu()


class Profiles(ABC):
    """Profiles hold the coverage targets that each of many inputs hits. `sizes` counts them for each input."""

    sizes: NDArray[np.int32]

    @abstractmethod
    def _cover(self, row: int, gains: NDArray[np.int32]) -> None:
        """Take from each input's gain the targets that the input in `row` newly covers."""

    def greedy_order(self) -> NDArray[np.int64]:
        """Order the inputs by always taking the one that adds the most targets, and then the rest by size.

        It uses the profiles up.
        """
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


class _BitProfiles(Profiles):
    """Bit profiles store one bit for each input and target, in 64-bit words."""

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


class _IndexProfiles(Profiles):
    """Index profiles store the numbers of each input's targets, and the inputs that hit each target."""

    def __init__(self, targets: NDArray[np.int32]) -> None:
        from scipy.sparse import csr_array

        self._targets = targets - NO_TARGET  # so that 0 stands for none
        self.sizes = np.count_nonzero(self._targets, axis=1).astype(np.int32)
        starts = np.arange(len(targets) + 1) * targets.shape[1]
        by_target = csr_array((np.ones(targets.size, dtype=bool), self._targets.ravel(), starts)).tocsc()
        self._rows, self._starts = by_target.indices, by_target.indptr
        self._is_open = np.arange(by_target.shape[1]) > 0

    def _cover(self, row: int, gains: NDArray[np.int32]) -> None:
        new = self._targets[row][self._is_open[self._targets[row]]]
        self._is_open[new] = False
        first, lengths = self._starts[new], self._starts[new + 1] - self._starts[new]
        places = np.repeat(first - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
        np.subtract.at(gains, self._rows[places], np.int32(1))


def profiles_of(compacted: Tensor) -> Profiles:
    """Return the profiles of hits that `compact` has packed."""
    if compacted.dtype == torch.uint8:
        return _BitProfiles(compacted.numpy())
    targets = compacted if compacted.ndim == 2 else compacted.unique(return_inverse=True)[1].unsqueeze(1)
    return _IndexProfiles(targets.int().numpy())
