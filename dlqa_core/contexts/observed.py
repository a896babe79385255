"""The observed context leaves the training data unchanged."""

from dataclasses import dataclass

import numpy as np

from dlqa_core.contexts.base import EVERY_MODALITY, SeedsOnly, Setting
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split


@dataclass(frozen=True, kw_only=True)
class Observed(SeedsOnly):
    """The observed context trains on the data as it is, and varies only the training seed."""

    name = "observed"
    modalities = EVERY_MODALITY
    default_settings = 1

    def training_data(self, table: Data, setting: Setting, random: np.random.Generator) -> Split:
        return table.train
