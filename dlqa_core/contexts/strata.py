"""Contexts on data whose groups cannot be dealt: rows are resampled and relabelled within strata."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlqa_core.contexts.dealing import largest_remainder
from dlqa_core.data.images import Images
from dlqa_core.data.table import Split


@dataclass(frozen=True)
class Strata:
    """The groups of the sensitive attribute or, where there is none, the classes."""

    data: Images

    @property
    def are_groups(self) -> bool:
        return self.data.attribute is not None

    @property
    def terms(self) -> list[str]:
        """Those that the training rows have, such as `race=Indian` or `label=7`."""
        column = self.data.attribute or self.data.label
        return [f"{column.name}={column.words[code]}" for code in self._present]

    @property
    def _present(self) -> NDArray[Any]:
        return np.unique(self._codes(self.data.train))

    def _codes(self, split: Split) -> NDArray[Any]:
        return split.labels if split.groups is None else split.groups

    def of(self, split: Split) -> NDArray[np.int64]:
        """Each row's place in `terms`."""
        return np.searchsorted(self._present, self._codes(split))

    def resampled(self, split: Split, shares: NDArray[np.float64], random: np.random.Generator) -> Split:
        """As many rows as before. Groups are resampled within each class, so their labels stay alike.

        No row is repeated until every row of its stratum has been taken.
        """
        strata, chosen = self.of(split), []
        classes = split.labels if self.are_groups else np.zeros(len(split))
        for label in np.unique(classes):
            rows = np.flatnonzero(classes == label)
            possible = shares * (np.bincount(strata[rows], minlength=len(shares)) > 0)
            for stratum, count in enumerate(largest_remainder(possible, len(rows)) if possible.any() else []):
                chosen.append(np.resize(random.permutation(rows[strata[rows] == stratum]), count))
        return split.take(random.permutation(np.concatenate(chosen)))

    def relabelled(self, split: Split, shares: NDArray[np.float64], random: np.random.Generator) -> Split:
        """That share of each stratum gets the next class's label."""
        strata, labels, classes = self.of(split), split.labels.copy(), np.unique(self.data.train.labels)
        for stratum, share in enumerate(shares):
            rows = np.flatnonzero(strata == stratum)
            changed = random.choice(rows, round(share * len(rows)), replace=False)
            labels[changed] = classes[np.searchsorted(classes, labels[changed], side="right") % len(classes)]
        return Split(split.inputs, labels, split.groups, split.labels)
