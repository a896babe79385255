"""Weigh the training rows so that group and label are independent."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from dlqa_core.data.table import Split, Table
from dlqa_core.models.mitigations.base import Mitigation


@dataclass(frozen=True, kw_only=True)
class Reweighing(Mitigation):
    """Reweighing gives each row the expected count of its group and label over the observed one.

    Group and label are then independent. An estimator must take `sample_weight`.
    """

    name = "reweighing"
    paper = "Kamiran and Calders 2012"

    def training_data(self, table: Table, rows: Split, random: np.random.Generator) -> Split:
        groups, labels = table.groups_of(rows.inputs), rows.labels
        both = 2 * groups + labels
        expected = np.bincount(groups)[groups] * np.bincount(labels)[labels] / len(rows)
        return dataclasses.replace(rows, weights=expected / np.bincount(both)[both])
