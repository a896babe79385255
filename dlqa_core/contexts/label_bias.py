"""The label bias context changes the labels of the training rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dlqa_core.base.errors import InputError, require, unknown
from dlqa_core.contexts.balancing import balanced
from dlqa_core.contexts.base import Searchable, Setting, checked_share
from dlqa_core.contexts.strata import Strata, can_reassign_groups
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split
from dlqa_core.models.space import Choices, Dimension, Range, Space

# Well under half, so that the right label stays the commonest.
_RELABELLED_RANGE = (0.0, 0.3)
# Of scaled targets: up to the usual threshold of a fault.
_SHIFT_RANGE = (-0.25, 0.25)


@dataclass(frozen=True, kw_only=True)
class LabelBias(Searchable):
    """Label bias changes baseline labels to reach a positive rate per group, or relabels a share of the images.

    A setting gives a table's groups their rates, as in `{"colour=Black, sex=Female": 0.3, ...}`. For images it gives
    the share that is relabelled as the next class: of one group, or else of each class, as in `{"label=7": 0.2, ...}`.
    In a regression it gives the shift of each band's scaled targets.

    The paper gives one range of rates for a dataset, and does not say whether its groups share a rate. With
    `rates: shared` all groups get the same rate, so the labels are skewed but favour no group. A listed setting is then
    written as `{rate: 0.3}`.

    The fewest labels that reach a rate are flipped. Groups that a listed setting leaves out keep their labels.
    """

    name = "label_bias"
    paper = "Du and Chen 2024"

    # The lowest and highest sampled amount. By default it is a table's own range of rates, 0 to 0.3 of the images, or a
    # shift of -0.25 to 0.25.
    range: tuple[float, float] | None = None
    # Whether a setting has a rate for each group, or one for all.
    rates: Literal["per_group", "shared"] = "per_group"

    def __post_init__(self) -> None:
        if self.range:
            is_legal = -1 <= self.range[0] <= self.range[1] <= 1
            require(is_legal, "range", "[low, high] within 0 to 1 or, for regression, -1 to 1", [*self.range])

    def dimensions(self, data: Data, space: Space) -> dict[str, Dimension]:
        if self.range and not data.regression:
            require(self.range[0] >= 0, "range", "[low, high] within 0 to 1", [*self.range])
        if can_reassign_groups(data):
            amounts = self._range_or(data.label_bias_range)
        else:
            amounts = self._range_or(_SHIFT_RANGE if data.regression else _RELABELLED_RANGE)
        if self.rates == "shared":
            return {"rate": amounts}
        if Strata(data).are_groups:
            return {"group": Choices(tuple(_groups(data))), "share": amounts}
        return dict.fromkeys(_groups(data), amounts)

    def _range_or(self, usual: tuple[float, float]) -> Range:
        low, high = self.range or usual
        return Range(float(low), float(high))

    def setting_at(self, values: Mapping[str, Any], data: Data, space: Space) -> Setting:
        if self.rates == "shared":
            return dict.fromkeys(_groups(data), values["rate"])
        return {values["group"]: values["share"]} if Strata(data).are_groups else dict(values)

    def checked(self, setting: Mapping[str, Any], table: Data, space: Space) -> Setting:
        if self.rates == "per_group":
            return self._by_group(setting, table)
        groups = _groups(table)
        if set(setting) == {"rate"}:
            setting = dict.fromkeys(groups, checked_share("rate", setting["rate"], -1 if table.regression else 0))
        rates = self._by_group(setting, table)
        if len(rates) < len(groups) or len(set(rates.values())) > 1:
            raise InputError("With `rates: shared`, a setting gives one rate for all groups, as in {rate: 0.3}.")
        return rates

    @staticmethod
    def _by_group(setting: Mapping[str, Any], table: Data) -> Setting:
        """Check a listed setting, and expand a key such as `sex=Female` to all the groups that it covers.

        A group that is named in full keeps its own rate. Groups that no key covers keep their labels.
        """
        if not can_reassign_groups(table):
            terms = Strata(table).terms
            for key in setting:
                if key not in terms:
                    raise unknown("group", key, terms, key)
            return {
                term: checked_share(term, setting[term], -1 if table.regression else 0)
                for term in terms
                if term in setting
            }
        groups_by_term = {
            term: [name for name, codes in zip(table.group_names, table.group_codes, strict=True) if codes[at] == code]
            for at, terms in enumerate(table.group_terms)
            for code, term in enumerate(terms)
        }
        rates: Setting = {}
        for key in sorted(setting, key=table.group_names.__contains__):
            if key not in groups_by_term and key not in table.group_names:
                raise unknown("group", key, dict.fromkeys([*groups_by_term, *table.group_names]), key)
            rates |= dict.fromkeys(groups_by_term.get(key, [key]), checked_share(key, setting[key]))
        return rates

    def training_data(self, table: Data, setting: Setting, random: np.random.Generator) -> Split:
        return self.relabelled(table, balanced(table), setting, random)

    @staticmethod
    def relabelled(data: Data, split: Split, setting: Setting, random: np.random.Generator) -> Split:
        """Return the split with its labels changed as the setting says."""
        if not can_reassign_groups(data):
            strata = Strata(data)
            return strata.relabelled(split, np.array([setting.get(term, 0) for term in strata.terms]), random)
        groups, labels = data.groups_of(split.inputs), split.labels.copy()
        for group, name in enumerate(data.group_names):
            if name in setting:
                rows = np.flatnonzero(groups == group)
                shortfall = round(setting[name] * len(rows)) - int(labels[rows].sum())
                candidates = rows[labels[rows] == (shortfall < 0)]
                labels[random.choice(candidates, abs(shortfall), replace=False)] ^= 1
        return Split(split.inputs, labels)


def _groups(data: Data) -> list[str]:
    """Name the parts of the data whose labels a setting changes."""
    return data.group_names if can_reassign_groups(data) else Strata(data).terms
