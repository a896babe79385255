"""The selection bias context changes how much of the training data each group makes up."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError, require, unknown
from dlqa_core.base.hypercube import latin_hypercube
from dlqa_core.contexts.base import Searchable, Setting, checked_share
from dlqa_core.contexts.reassigning import equal_shares, reassign_groups
from dlqa_core.contexts.strata import Strata, can_reassign_groups
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split
from dlqa_core.models.space import Dimension, Range, Space

_SMALLEST_SHARE = 0.1
# Wide enough that one value among ten can take nearly all that there is to share.
_WEIGHTS = Range(0.01, 1.0, log=True)


@dataclass(frozen=True, kw_only=True)
class SelectionBias(Searchable):
    """Selection bias makes groups unequal in size or, with no sensitive attribute, classes or bands.

    A setting gives each value of each sensitive column its share, as in `{"sex=Female": 0.2, ...}`. A table's groups
    are reassigned within both labels or, as in the paper, within the positives. Images are resampled.

    Without a sensitive attribute, a setting gives shares to the classes, as in `{label=3: 0.4}`, or in a regression to
    five quantile bands of the target, as in `{band=5: 0.4}`. Resampling keeps the total, and repeats no row until all
    of its class or group have been taken. A sampled share is at least 10% or, with k values above five, 50% / k. In a
    listed setting, the values that are left out share the rest equally.
    """

    name = "selection_bias"
    paper = "Du and Chen 2024"

    # With `positives`, as in the paper's procedure, the groups' positive rates become unequal too. That is label bias,
    # so the two can no longer be told apart.
    within: Literal["both", "positives"] = "both"

    def sample(self, count: int, table: Data, space: Space, random: np.random.Generator) -> list[Setting]:
        dimensions = np.cumsum([len(terms) - 1 for terms in self._terms(table)])
        return [
            {
                term: round(float(share), 12)
                for terms, coordinates in zip(self._terms(table), np.split(point, dimensions[:-1]), strict=True)
                for term, share in zip(terms, _shares(coordinates), strict=True)
            }
            for point in latin_hypercube(count, int(dimensions[-1]), random)
        ]

    def dimensions(self, data: Data, space: Space) -> dict[str, Dimension]:
        """Return the first value's share for a column of two values, or else a weight for each, so none is special."""
        dimensions: dict[str, Dimension] = {}
        for terms in self._terms(data):
            if len(terms) == 2:
                dimensions[terms[0]] = Range(_SMALLEST_SHARE, 1 - _SMALLEST_SHARE)
            else:
                dimensions |= {f"{term} weight": _WEIGHTS for term in terms}
        return dimensions

    def setting_at(self, values: Mapping[str, Any], data: Data, space: Space) -> Setting:
        setting: Setting = {}
        for terms in self._terms(data):
            if len(terms) == 2:
                shares = np.array([values[terms[0]], 1 - values[terms[0]]])
            else:
                weights = np.array([values[f"{term} weight"] for term in terms])
                shares = _above_smallest(weights / weights.sum())
            setting |= {term: round(float(share), 12) for term, share in zip(terms, shares, strict=True)}
        return setting

    def checked(self, setting: Mapping[str, Any], table: Data, space: Space) -> Setting:
        """Check a listed setting. Values that it leaves out share the rest equally."""
        every_term = [term for terms in self._terms(table) for term in terms]
        for key in setting:
            if key not in every_term:
                raise unknown("sensitive value", key, every_term, key)
        shares = {key: checked_share(key, value) for key, value in setting.items()}
        for terms in self._terms(table):
            left = 1 - sum(shares.get(term, 0) for term in terms)
            others = [term for term in terms if term not in shares]
            if left < -1e-6 or (left > 1e-6 and not others):
                raise InputError(f"The shares of {', '.join(terms)} must add up to 1, not {1 - left:g}.")
            shares |= {term: round(max(left, 0) / len(others), 12) for term in others}
        return {term: shares[term] for term in every_term}

    def training_data(self, table: Data, setting: Setting, random: np.random.Generator) -> Split:
        by_column = [np.array([setting[term] for term in terms]) for terms in self._terms(table)]
        shares = functools.reduce(np.multiply.outer, by_column).ravel()
        if not can_reassign_groups(table):
            return Strata(table).resampled(table.train, shares, random)
        return reassign_groups(table, shares if self.within == "both" else equal_shares(table), shares, random)

    def _terms(self, data: Data) -> list[list[str]]:
        """Return the names that get shares, such as `sex=Female`: a list per sensitive column, or one of strata."""
        if can_reassign_groups(data):
            return data.group_terms
        require(
            self.within == "both",
            "within",
            "`both` for images, and for any data with no sensitive columns",
            self.within,
        )
        return [Strata(data).terms]


def _shares(coordinates: NDArray[np.float64]) -> NDArray[np.float64]:
    """Map k - 1 uniform coordinates evenly onto all ways to give k values at least the smallest share."""
    values = len(coordinates) + 1
    left = np.cumprod([1, *coordinates ** (1 / np.arange(values - 1, 0, -1)), 0])
    return _above_smallest(-np.diff(left))


def _above_smallest(parts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rescale shares that add up to 1, so that each is at least the smallest share allowed."""
    # Past five values, a tenth each would leave little or nothing to vary.
    smallest = min(_SMALLEST_SHARE, 0.5 / len(parts))
    return smallest + (1 - len(parts) * smallest) * parts
