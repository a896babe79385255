"""AFT approximates the model with a decision tree, and checks where the tree discriminates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dlqa_core.base.errors import require
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.leaf_pairs import LeafPairs, leaf_pairs
from dlqa_core.generators.fairness.phase import Phase

_IDLE_PASSES = 5


@dataclass(frozen=True, kw_only=True)
class Aft(Generator):
    """AFT draws from pairs of a tree's leaves that a sensitive split parts, and refits the tree on its errors."""

    name = "aft"
    paper = "Zhao, Toda and Kitamura 2024"
    uses_seeds = False
    reads_tensors = True

    # The uniform inputs that are labelled at each start.
    samples: int = 5000
    # The most leaves of the tree.
    leaves: int = 1000
    # The fewest pairs of leaves in a pass.
    pairs: int = 100
    # The draws after which a pair is left.
    draws: int = 100
    # The wrong rows after which a pair is left.
    errors: int = 10

    def __post_init__(self) -> None:
        require(10 <= self.samples <= 1_000_000, "samples", "from 10 to 1,000,000", self.samples)
        require(2 <= self.leaves <= 10_000, "leaves", "from 2 to 10,000", self.leaves)
        for key in ("pairs", "draws", "errors"):
            require(getattr(self, key) >= 1, key, "at least 1", getattr(self, key))

    def explore(self, phase: Phase) -> None:
        surrogates = [_Surrogate(self, phase, run) for run in range(phase.shape[0])]
        for _ in phase.rounds():
            proposals, wanted = phase.uniform_inputs(), phase.active.sum(dim=1).tolist()
            for surrogate, own, count in zip(surrogates, proposals, wanted, strict=True):
                if count and (drawn := surrogate.draw(count)) is not None:
                    own[:count] = torch.where(phase.space.is_free, torch.from_numpy(drawn).to(own), own[:count])
            checked = phase.check(proposals)
            answers = (
                each.cpu().numpy() for each in (checked.inputs, checked.logits > 0, checked.is_idi, phase.active)
            )
            for surrogate, *own in zip(surrogates, *answers, strict=True):
                surrogate.learn(*own)


class _Surrogate:
    """A surrogate is one run's tree, with the rows that it is fitted on and the pairs of its current pass."""

    def __init__(self, settings: Aft, phase: Phase, run: int) -> None:
        self._settings, self._phase, self._run, self._random = settings, phase, run, phase.random(run)
        self._pairs: LeafPairs | None = None
        self._dealt: NDArray[np.int64] = np.zeros(0, np.int64)
        # In the current pass: each pair's draws and wrong rows, and whether any IDI was found.
        self._draws: NDArray[np.int64] = self._dealt
        self._errors: NDArray[np.int64] = self._dealt
        self._has_found: bool = False
        self._start()

    def _start(self) -> None:
        rows = self._phase.sample(self._run, self._settings.samples)
        self._rows, self._labels = [rows.cpu().numpy()], [(self._phase.label(self._run, rows) > 0).cpu().numpy()]
        self._idle_passes = 0

    def _begin_pass(self) -> LeafPairs:
        from sklearn.tree import DecisionTreeClassifier

        settings, table = self._settings, self._phase.table
        if self._pairs is not None:
            self._idle_passes = 0 if self._errors.any() else self._idle_passes + 1
            is_spent = not self._has_found or self._idle_passes == _IDLE_PASSES
            if is_spent and self._phase.can_afford(self._run, settings.samples):
                self._start()
        tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=settings.leaves)
        tree.set_params(random_state=int(self._random.integers(2**31)))
        pairs = leaf_pairs(
            tree.fit(np.concatenate(self._rows), np.concatenate(self._labels)), table.highest, table.sensitive
        )
        turns = self._random.permutation(tree.tree_.node_count)[pairs.first_leaf]
        is_taken = turns <= np.sort(turns)[: settings.pairs].max(initial=0)
        self._draws, self._errors = np.zeros((2, is_taken.sum()), np.int64)
        self._has_found = False
        return LeafPairs(*(each[is_taken] for each in pairs))

    def _open_pairs(self) -> NDArray[np.int64]:
        return np.flatnonzero((self._draws < self._settings.draws) & (self._errors < self._settings.errors))

    def draw(self, lanes: int) -> NDArray[Any] | None:
        """Deal the lanes to the open pairs, and return their proposals, or None if the tree has no pair."""
        if self._pairs is None or not len(self._open_pairs()):
            self._pairs = self._begin_pass()
        open_pairs = self._open_pairs()
        self._dealt = np.resize(
            open_pairs[self._draws[open_pairs].argsort(kind="stable")], lanes if len(open_pairs) else 0
        )
        if not len(open_pairs):
            return None
        low, high = (each[self._dealt, :1] for each in (self._pairs.low, self._pairs.high))
        uniform = self._random.random((lanes, self._phase.proposals, low.shape[2]), np.float32)
        return np.minimum(low + np.floor(uniform * (high - low + 1)), high)

    def learn(
        self,
        inputs: NDArray[Any],
        is_positive: NDArray[np.bool_],
        is_idi: NDArray[np.bool_],
        is_checked: NDArray[np.bool_],
    ) -> None:
        """Keep those of each checked input's two rows, one in each leaf, that the tree got wrong."""
        dealt, self._dealt, table = self._dealt[: is_checked.sum()], self._dealt[:0], self._phase.table
        if self._pairs is None or not len(dealt):
            return
        sensitive, rows = list(table.sensitive), inputs[: len(dealt), None].repeat(2, axis=1)
        low, high = (each[dealt, 1][:, sensitive] for each in (self._pairs.low, self._pairs.high))
        rows[:, 1, sensitive] = self._random.integers(low, high, endpoint=True)
        groups = table.groups_of(rows.reshape(-1, rows.shape[2]).astype(np.int16)).reshape(-1, 2)
        labels = np.take_along_axis(is_positive[: len(dealt)], groups, axis=1)
        is_wrong = labels != self._pairs.classes[dealt]
        self._rows.append(rows[is_wrong])
        self._labels.append(labels[is_wrong])
        np.add.at(self._draws, dealt, 1)
        np.add.at(self._errors, dealt, is_wrong.sum(axis=1))
        self._has_found |= bool(is_idi.any())
