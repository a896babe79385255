"""A fuzzing campaign runs the loop of DeepHunter (Xie et al. 2019) on many entries of its queue at once."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.errors import InputError, Undefined, require
from dlqa_core.base.identity import random_stream
from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import rank_within_group
from dlqa_core.data.images import Images
from dlqa_core.data.table import Split
from dlqa_core.generators.fuzzing.corpus import Corpus, Picking
from dlqa_core.generators.fuzzing.mutating import AllowedSteps, MutantGenerator, Mutants
from dlqa_core.harness.judge import is_wrong
from dlqa_core.harness.model_under_test import ModelUnderTest, Trace
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.novelty.base import Gate
from dlqa_core.models.fitting import as_bytes

MUTANTS_PER_PICK = 20
_MOST_PICKS_PER_ROUND, _VALUES_PER_ROUND = 50, 1 << 20
_MOST_CORPUS_BYTES = 4 << 30
# Of the images that could be seeds, this many for each that is wanted are looked at.
_CANDIDATES_PER_SEED = 10


@dataclass(frozen=True, kw_only=True)
class FuzzingBudget:
    """A fuzzing budget limits the number of mutants. A draw that gives no valid mutant in 50 tries counts too."""

    mutants: int

    def __post_init__(self) -> None:
        require(1 <= self.mutants <= 10**10, "mutants", "from 1 to 10^10", self.mutants)


@dataclass(frozen=True)
class FuzzingResult:
    """A fuzzing result holds a campaign's corpus, and says which of its entries fail.

    `rows` are the seeds' places in the split. `failures` and `benign` are places in the corpus.
    """

    corpus: Corpus
    rows: NDArray[np.int64]
    labels: Tensor
    failures: Tensor
    benign: Tensor
    # Both count mutants with repeats, and with those that there was no room for.
    checked: int
    wrong: int


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """A campaign mutates `inputs` seeds until it has that many `failures` and `benign` tests, or spends its budget."""

    inputs: int
    budget: FuzzingBudget
    failures: int
    benign: int
    picking: Picking = "cycle"

    def check(self, split: Split) -> None:
        """Raise `InputError` if the corpus would take too much memory."""
        size = 2 * split.inputs[0].size * (min(self.inputs, len(split)) + self.failures + self.benign)
        if size > _MOST_CORPUS_BYTES:
            raise InputError(
                f"So many tests would take {size / 2**30:.0f} GB; the limit is {_MOST_CORPUS_BYTES >> 30} GB."
            )

    def seconds(self, split: Split, forward_seconds: float) -> float:
        """Estimate how long the campaign takes on one core."""
        return self.budget.mutants * (1.3 * forward_seconds + 5e-6 + 4e-8 * split.inputs[0].size)

    def run(
        self, mutation: AllowedSteps, subject: Subject[Images], split: Split, seed: str, gate: Gate | None = None
    ) -> FuzzingResult:
        """Fuzz the subject's model from seeds in `split`. A `gate` decides which benign mutants are kept."""
        model, rng = subject.model, TorchRng(subject.model.device, "fuzzing", seed)
        rows, seeds, labels = balanced_seeds(model, split, self.inputs, seed)
        corpus = Corpus(seeds, self.failures + self.benign)
        generator = MutantGenerator(mutation, rng, model.device)
        if gate:
            gate.admit(model.trace(seeds), torch.ones_like(labels, dtype=torch.bool), len(labels))
        picks = int(np.clip(_VALUES_PER_ROUND // (MUTANTS_PER_PICK * seeds[0].numel()), 1, _MOST_PICKS_PER_ROUND))
        left, checked, wrong = self.budget.mutants, 0, 0
        failure_room, benign_room = self.failures, self.benign
        while left and (failure_room or benign_room):
            is_queued = ~corpus.is_failure & generator.can_go_on(corpus.entries.is_spent)
            queued = is_queued[: corpus.size].nonzero().squeeze(1)
            parents = corpus.pick(queued, picks, self.picking, rng).repeat_interleave(MUTANTS_PER_PICK)[:left]
            if not len(parents):
                continue
            # Shuffled, so that the last of the room does not all go to the first few entries.
            parents = parents[rng.permutation(len(parents))]
            mutants, made = generator.from_each(corpus.entries.take(parents))
            left, parents = left - len(parents), parents[made]
            trace = model.trace(mutants.images) if gate and benign_room else Trace(model.logits(mutants.images), [])
            expected = labels[corpus.seed[parents]]
            is_failure = is_wrong(trace.scores, expected)
            checked, wrong = checked + len(made), wrong + int(is_failure.sum())
            is_benign = (trace.predicted == expected) & trace.scores.isfinite().all(dim=1)
            first_new = corpus.size
            if failure_room and len(made):
                failure_room -= _keep(
                    corpus, mutants, parents, trace, is_failure, failure_room, None, are_failures=True
                )
            if benign_room and len(made):
                benign_room -= _keep(corpus, mutants, parents, trace, is_benign, benign_room, gate, are_failures=False)
            corpus.found_at[first_new : corpus.size] = checked
        return FuzzingResult(corpus, rows, labels, *_judged(model, corpus, labels), checked, wrong)


def _keep(
    corpus: Corpus,
    mutants: Mutants,
    parents: Tensor,
    trace: Trace,
    wanted: Tensor,
    room: int,
    gate: Gate | None,
    *,
    are_failures: bool,
) -> int:
    """Add at most `room` of the `wanted` mutants to the corpus, and return how many were added."""
    # A repeat covers nothing new, so with a gate there is no need to look for any.
    kept = gate.admit(trace, wanted, room) if gate else corpus.new_among(mutants.images, wanted).nonzero()[:room, 0]
    corpus.add(mutants.take(kept), parents[kept], trace.predicted[kept], are_failures=are_failures)
    return len(kept)


def _judged(model: ModelUnderTest, corpus: Corpus, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the places in the corpus of the failures that fail again when judged afresh, and of the benign tests."""
    tests = torch.arange(len(labels), corpus.size, device=model.device)
    failures = tests[corpus.is_failure[tests]]
    is_real = is_wrong(model.scores(corpus.entries.images[failures]), labels[corpus.seed[failures]])
    return failures[is_real], tests[~corpus.is_failure[tests]]


def balanced_seeds(
    model: ModelUnderTest, split: Split, count: int, seed: str
) -> tuple[NDArray[np.int64], Tensor, Tensor]:
    """Return the rows, images (as bytes) and labels of at most `count` seeds that the model gets right.

    The classes give one seed each in turn, for as long as they have any.
    """
    rows = random_stream("inputs", seed).permutation(len(split))
    labels = torch.tensor(split.labels[rows], device=model.device).long()
    candidates = rank_within_group(labels).argsort(stable=True)[: _CANDIDATES_PER_SEED * count]
    rows, labels = rows[candidates.cpu().numpy()], labels[candidates]
    images = as_bytes(model.stored(split.inputs[rows]))
    right = (model.scores(images).argmax(dim=1) == labels).nonzero().squeeze(1)
    if not len(right):
        raise Undefined("the model gets no seed right")
    chosen = right[rank_within_group(labels[right]).argsort(stable=True)[:count]]
    return rows[chosen.cpu().numpy()], images[chosen], labels[chosen]
