"""Draw random numbers for a batch of runs."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.devices import is_pinned_for
from dlqa_core.base.identity import random_stream


class Draws:
    """Draws come from a separate stream for each run, so a run gets the same numbers in any batch."""

    def __init__(self, seeds: Sequence[str], purpose: str, device: torch.device) -> None:
        self._streams = [random_stream(purpose, seed) for seed in seeds]
        self._device = device

    def uniform(self, *shape: int) -> Tensor:
        """Return numbers in [0, 1), shaped (runs, *shape)."""
        is_pinned = is_pinned_for(self._device)
        numbers = torch.empty(len(self._streams), math.prod(shape), dtype=torch.float32, pin_memory=is_pinned)
        for stream, row in zip(self._streams, numbers.numpy(), strict=True):
            stream.random(dtype=np.float32, out=row)
        return numbers.view(-1, *shape).to(self._device, non_blocking=is_pinned)


def seed_order(clusters: NDArray[np.int64], seed: str) -> NDArray[np.int64]:
    """Return every row once: a random one from each cluster in turn, passing over clusters that have run out."""
    random = random_stream("seeds", seed)
    members = [random.permutation(np.flatnonzero(clusters == cluster)) for cluster in range(clusters.max() + 1)]
    turns = np.full((max(map(len, members)), len(members)), -1)
    for cluster, rows in enumerate(members):
        turns[: len(rows), cluster] = rows
    return turns[turns >= 0]


def weighted_choice(weights: Tensor, uniform: Tensor) -> Tensor:
    """For each number in `uniform` (..., draws), draw an index in proportion to `weights` (..., choices)."""
    bounds = weights.cumsum(dim=-1, dtype=torch.float64)
    return torch.searchsorted(bounds, uniform * bounds[..., -1:], right=True).clamp_(max=weights.shape[-1] - 1)
