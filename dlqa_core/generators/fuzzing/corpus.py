"""A corpus holds the tests that a fuzzer keeps. Its size is fixed, so memory does not grow with the mutants tried."""

from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import fingerprints, first_of_each
from dlqa_core.generators.fuzzing.mutating import Mutants

Picking = Literal["cycle", "uniform", "recent"]
NO_PARENT = -1
_RECENT = 5


class Corpus:
    """A corpus stores the seeds, followed by the mutants that were kept.

    Each mutant's entry has the places of its `parent` and of its chain's `seed`.
    """

    def __init__(self, seeds: Tensor, room: int) -> None:
        count, total = len(seeds), len(seeds) + room
        zeros = torch.zeros(total, dtype=torch.long, device=seeds.device)
        images, references = (seeds.new_empty(total, *seeds.shape[1:]) for _ in range(2))
        self.entries = Mutants(images, references, zeros.bool(), zeros.clone(), zeros.float())
        self.parent, self.seed = zeros + NO_PARENT, torch.arange(total, device=seeds.device)
        self.predicted, self.is_failure = zeros.clone(), zeros.bool()
        # How many mutants had been checked when each was kept.
        self.found_at = zeros.clone()
        self._keys, self._picks, self._cursor = zeros.clone(), zeros.float(), 0
        images[:count], references[:count], self._keys[:count] = seeds, seeds, fingerprints(seeds)
        self.size = count

    def new_among(self, images: Tensor, wanted: Tensor) -> Tensor:
        """Return a mask of the `wanted` images that repeat neither an entry nor an earlier one of these."""
        rows = wanted.nonzero().squeeze(1)
        keys = fingerprints(images[rows])
        first = first_of_each(keys)
        return torch.zeros_like(wanted).index_fill_(
            0, rows[first[~torch.isin(keys[first], self._keys[: self.size])]], True
        )

    def add(self, mutants: Mutants, parents: Tensor, predicted: Tensor, *, are_failures: bool) -> None:
        places = slice(self.size, self.size + len(parents))
        for column, values in zip(self.entries, mutants, strict=True):
            column[places] = values
        self.parent[places], self.seed[places] = parents, self.seed[parents]
        self._keys[places] = fingerprints(mutants.images)
        self.predicted[places], self.is_failure[places] = predicted, are_failures
        self.size = places.stop

    def pick(self, queued: Tensor, count: int, picking: Picking, rng: TorchRng) -> Tensor:
        """Pick up to `count` of the `queued` entries to mutate next."""
        anywhere = rng.whole((count,), 0, len(queued) - 1)
        if picking == "uniform":
            return queued[anywhere]
        if picking == "recent":
            newest = rng.whole((count,), 0, min(_RECENT, len(queued)))
            return queued[torch.where(newest == 0, anywhere, len(queued) - newest)]
        # With the least chance, this many entries nearly always give enough.
        ahead = queued.roll(-int((queued < self._cursor).sum()))[: 5 * count]
        picked = ahead[rng.uniform(ahead.shape) < (0.8 - self._picks[ahead] / 5).clamp(min=0.3)][:count]
        self._cursor = int(picked[-1] if len(picked) == count else ahead[-1]) + 1
        self._picks[picked] += 1
        return picked

    def chains(self) -> list[tuple[tuple[int, float], ...]]:
        """Return, for each entry, the mutator and the parameter of each step from its seed."""
        chains: list[tuple[tuple[int, float], ...]] = []
        columns = (each[: self.size].tolist() for each in (self.parent, self.entries.mutator, self.entries.parameter))
        for parent, mutator, parameter in zip(*columns, strict=True):
            chains.append(() if parent == NO_PARENT else (*chains[parent], (mutator, parameter)))
        return chains
