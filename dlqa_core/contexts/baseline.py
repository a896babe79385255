from dataclasses import dataclass

import numpy as np

from dlqa_core.contexts.base import SeedsOnly, Setting
from dlqa_core.contexts.dealing import balanced
from dlqa_core.data.table import Split, Table


@dataclass(frozen=True, kw_only=True)
class Baseline(SeedsOnly):
    """Both biases removed; settings are training seeds."""

    name = "baseline"
    paper = "Du and Chen 2024"

    def training_data(self, table: Table, setting: Setting, random: np.random.Generator) -> Split:
        return balanced(table)
