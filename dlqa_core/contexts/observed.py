from dataclasses import dataclass

import numpy as np

from dlqa_core.contexts.base import SeedsOnly, Setting
from dlqa_core.data.table import Split, Table


@dataclass(frozen=True, kw_only=True)
class Observed(SeedsOnly):
    """The data as it is; settings are training seeds."""

    name = "observed"
    default_settings = 1

    def training_data(self, table: Table, setting: Setting, random: np.random.Generator) -> Split:
        return table.train
