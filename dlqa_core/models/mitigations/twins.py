"""Train on every row in every group."""

from dataclasses import dataclass

import numpy as np

from dlqa_core.base.errors import InputError
from dlqa_core.data.table import Split, Table
from dlqa_core.models.mitigations.base import Mitigation

_MOST_CODES = 200_000_000


@dataclass(frozen=True, kw_only=True)
class Twins(Mitigation):
    """Twins join the training rows: each row is copied into every other group, with its own label.

    Training takes as many times as long as there are groups.
    """

    name = "twins"

    def check(self, data: Table) -> None:
        super().check(data)
        if (count := data.train.inputs.size * data.group_count) > _MOST_CODES:
            raise InputError(
                f"With twins in {data.group_count} groups, the training rows would hold {count:,} values; the limit "
                f"is {_MOST_CODES:,}. Give `max_rows`, or fewer `sensitive` columns."
            )

    def training_data(self, table: Table, rows: Split, random: np.random.Generator) -> Split:
        inputs = rows.inputs[:, None].repeat(table.group_count, axis=1)
        inputs[:, :, list(table.sensitive)] = table.group_codes
        return Split(inputs.reshape(-1, inputs.shape[2]), rows.labels.repeat(table.group_count))

    def cost(self, table: Table) -> float:
        return table.group_count
