"""A search moves pairs of images within a budget, and has the judge check each."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.errors import Undefined
from dlqa_core.base.identity import random_stream
from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import choose, fingerprints, first_of_each
from dlqa_core.data.images import Images
from dlqa_core.data.table import Split
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.generators.fairness.guidance import Guide
from dlqa_core.harness.judge import judge_pairs
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject

_LOCAL_STEP = 1 / 255


class PairMoves(Protocol):
    """A search needs these members of a `PairGenerator`, which documents them."""

    @property
    def steps(self) -> int: ...

    def eligible(self, data: Images, split: Split) -> NDArray[np.int64]: ...

    def translator(self, subject: Subject[Images]) -> Callable[[Tensor, Tensor | None], Tensor]: ...

    def moves(self, model: ModelUnderTest, pairs: Tensor, rows: Tensor, proposals: int, rng: TorchRng) -> Tensor: ...


class Pairs(NamedTuple):
    """Pairs are the distinct discriminated pairs of images that one search found, with what finding them took."""

    # Shaped (pairs, 2, ...).
    images: Tensor
    predicted: Tensor
    rows: Tensor
    # The queries that had been spent when each was found.
    found_at: Tensor
    checks: int
    distinct_checks: int
    # Of the seeds whose search came to an end, the share that led to a pair.
    seed_share: float


class PairSearch:
    """A pair search is one run of a pair generator, in which each lane works on one pair at a time."""

    def __init__(
        self,
        generator: PairMoves,
        subject: Subject[Images],
        split: Split,
        seed: str,
        inputs: int | None,
        guide: Guide | None,
    ) -> None:
        self._generator, self._model, self._split, self._guide = generator, subject.model, split, guide
        self._translate, self._rng = generator.translator(subject), TorchRng(subject.model.device, "pairs", seed)
        self._order = random_stream("inputs", seed).permutation(generator.eligible(subject.data, split)[:inputs])
        if not len(self._order):
            raise Undefined("no image is in one of the two groups")
        self._taken, self._proposals = 0, guide.proposals if guide else 1
        self._keys: list[Tensor] = []
        self._found: list[tuple[Tensor, Tensor, Tensor, Tensor]] = []
        self._earlier_queries = self._model.queries

    def run(self, budget: Budget) -> Pairs:
        """Search until the budget is spent, and return the discriminated pairs."""
        pairs, rows = self._seeds(budget.lanes)
        is_found, age = self._check(pairs, rows), torch.zeros_like(rows)
        left = budget.most_checks - len(rows) if budget.checks else budget.lanes * self._generator.steps
        broken = ended = 0
        while True:
            is_over = is_found | (age == self._generator.steps)
            broken, ended = broken + int(is_found.sum()), ended + int(is_over.sum())
            # Under a budget of checks, a lane whose seed is over takes the next.
            going = (~is_over if budget.seeds else torch.ones_like(is_over)).nonzero()[:left, 0]
            if not len(going):
                break
            pairs, rows, age, is_over = pairs[going], rows[going], age[going] + 1, is_over[going]
            options = pairs.unsqueeze(1).repeat_interleave(self._proposals, dim=1)
            moves = self._generator.moves(self._model, pairs[~is_over], rows[~is_over], self._proposals, self._rng)
            options[~is_over] = (options[~is_over] + moves.unsqueeze(2)).clamp_(0, 1)
            if count := int(is_over.sum()):
                fresh, rows[is_over] = self._seeds(count)
                options[is_over], age[is_over] = fresh.unsqueeze(1), 0
            pairs = self._chosen(options)
            is_found, left = self._check(pairs, rows, is_chosen=True), left - len(rows)
        self._walk_from_findings(budget.local_steps or 0)
        images, predicted, rows, found_at = map(torch.cat, zip(*self._found, strict=True))
        first, keys = first_of_each(fingerprints(images[:, 0])), torch.cat(self._keys)
        counts = len(keys), len(keys.unique())
        return Pairs(images[first], predicted[first], rows[first], found_at[first], *counts, broken / max(ended, 1))

    def _walk_from_findings(self, steps: int) -> None:
        """Run the local phase: a random walk from each pair found, which goes back to its start after a miss."""
        starts, _, rows, _ = map(torch.cat, zip(*self._found, strict=True))
        pairs = starts
        for _ in range(steps if len(rows) else 0):
            moves = _LOCAL_STEP * self._rng.whole((len(rows), self._proposals, 1, *pairs.shape[2:]), -1, 1)
            moved = self._chosen((pairs.unsqueeze(1) + moves).clamp_(0, 1))
            pairs = choose(self._check(moved, rows, is_chosen=True), moved, starts)

    def _seeds(self, count: int) -> tuple[Tensor, Tensor]:
        """Return the next `count` seeds, each paired with its partner, and their rows."""
        rows = self._order.take(range(self._taken, self._taken + count), mode="wrap")
        self._taken += count
        images, device = self._model.as_inputs(self._split.inputs[rows]), self._model.device
        groups = None if self._split.groups is None else torch.tensor(self._split.groups[rows], device=device)
        return torch.stack([images, self._translate(images, groups)], dim=1), torch.tensor(rows, device=device)

    def _chosen(self, options: Tensor) -> Tensor:
        """Return each lane's chosen pair, from `options` shaped (lanes, proposals, 2, ...)."""
        lanes = torch.arange(len(options), device=options.device)
        return options[lanes, self._guide.choose(options[:, :, 0], torch.zeros_like(lanes)) if self._guide else 0]

    def _check(self, pairs: Tensor, rows: Tensor, *, is_chosen: bool = False) -> Tensor:
        """Judge and record the pairs, and return a mask of the discriminated ones."""
        if not is_chosen:  # so that the metric sees it too
            self._chosen(pairs.unsqueeze(1))
        is_found, predicted = judge_pairs(self._model, pairs[:, 0], pairs[:, 1])
        self._keys.append(fingerprints(pairs[:, 0]))
        found_at = torch.full_like(rows, self._model.queries - self._earlier_queries)
        self._found.append((pairs[is_found], predicted[is_found], rows[is_found], found_at[is_found]))
        return is_found
