"""Where groups cannot be reassigned, contexts resample and relabel rows within strata."""

import dataclasses
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from dlqa_core.contexts.reassigning import largest_remainder
from dlqa_core.data.images import Data, Images
from dlqa_core.data.regression import BANDS, bands
from dlqa_core.data.table import Split, Table


def can_reassign_groups(data: Data) -> TypeGuard[Table]:
    """Return whether the data's groups can be reassigned, which takes a table with sensitive columns and classes."""
    return isinstance(data, Table) and bool(data.sensitive) and not data.regression


@dataclass(frozen=True)
class Strata:
    """Strata are the quantile bands of a regression's target, else a sensitive attribute's groups, else classes."""

    data: Data

    @property
    def are_groups(self) -> bool:
        return isinstance(self.data, Images) and self.data.attribute is not None and not self.data.regression

    @property
    def terms(self) -> list[str]:
        """Name the strata that the training rows have, such as `band=1`, `race=Indian` or `label=7`."""
        column = (isinstance(self.data, Images) and self.data.attribute) or self.data.label
        name, words = ("band", range(1, BANDS + 1)) if self.data.regression else (column.name, column.words)
        return [f"{name}={words[code]}" for code in self._present]

    @property
    def _present(self) -> NDArray[Any]:
        return np.unique(self._codes(self.data.train))

    def _codes(self, split: Split) -> NDArray[Any]:
        if self.data.regression:
            return bands(split.true_labels, self.data.train.labels)
        return split.true_labels if split.groups is None else split.groups

    def of(self, split: Split) -> NDArray[np.int64]:
        """Return each row's place in `terms`. A relabelled row stays where it really belongs."""
        return np.searchsorted(self._present, self._codes(split)).clip(max=len(self._present) - 1)

    def resampled(self, split: Split, shares: NDArray[np.float64], random: np.random.Generator) -> Split:
        """Return as many rows as the split has, drawn so that the strata have these shares.

        Groups are resampled within each class, so their labels stay alike. No row is repeated until every row of its
        stratum has been taken.
        """
        strata, chosen = self.of(split), []
        classes = split.labels if self.are_groups else np.zeros(len(split))
        for label in np.unique(classes):
            rows = np.flatnonzero(classes == label)
            possible = shares * (np.bincount(strata[rows], minlength=len(shares)) > 0)
            for stratum, count in enumerate(largest_remainder(possible, len(rows)) if possible.any() else []):
                chosen.append(np.resize(random.permutation(rows[strata[rows] == stratum]), count))
        return split.take(random.permutation(np.concatenate(chosen)))

    def relabelled(self, split: Split, amounts: NDArray[np.float64], random: np.random.Generator) -> Split:
        """Give that share of each stratum the next class's label or, in a regression, shift its targets that much."""
        strata, labels = self.of(split), split.labels.copy()
        if self.data.regression:
            labels += amounts[strata, None]
        else:
            classes = np.unique(self.data.train.labels)
            for stratum, share in enumerate(amounts):
                rows = np.flatnonzero(strata == stratum)
                changed = random.choice(rows, round(share * len(rows)), replace=False)
                labels[changed] = classes[np.searchsorted(classes, labels[changed], side="right") % len(classes)]
        return dataclasses.replace(split, labels=labels, former_labels=split.labels)
