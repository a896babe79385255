from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlqa_core.contexts.base import Context, Setting, checked_share
from dlqa_core.contexts.dealing import balanced
from dlqa_core.data.table import Split, Table
from dlqa_core.errors import require, unknown
from dlqa_core.hypercube import latin_hypercube
from dlqa_core.models.space import Range, Space


@dataclass(frozen=True, kw_only=True)
class LabelBias(Context):
    """Baseline data with labels flipped until each group has its own positive rate within `range`.

    A setting gives groups their rates, as in `{"colour=Black, sex=Female": 0.3, ...}`.
    """

    name = "label_bias"
    paper = "Du and Chen 2024"

    # By default the dataset's own range.
    range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.range:
            require(0 <= self.range[0] <= self.range[1] <= 1, "range", "[low, high] within 0 to 1", [*self.range])

    def sample(self, count: int, table: Table, space: Space, random: np.random.Generator) -> list[Setting]:
        rates = Range(*map(float, self.range or table.label_bias_range))  # type: ignore[arg-type]
        return [
            {group: rates.at(float(position)) for group, position in zip(table.group_names, point, strict=True)}
            for point in latin_hypercube(count, table.group_count, random)
        ]

    def checked(self, setting: Mapping[str, Any], table: Table, space: Space) -> Setting:
        """A key such as `sex=Female` sets all its groups, unless they are named. Others keep their labels."""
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

    def training_data(self, table: Table, setting: Setting, random: np.random.Generator) -> Split:
        data = balanced(table)
        groups, labels = table.groups_of(data.inputs), data.labels.copy()
        for group, name in enumerate(table.group_names):
            if name in setting:
                rows = np.flatnonzero(groups == group)
                shortfall = round(setting[name] * len(rows)) - int(labels[rows].sum())
                candidates = rows[labels[rows] == (shortfall < 0)]
                labels[random.choice(candidates, abs(shortfall), replace=False)] ^= 1
        return Split(data.inputs, labels)
