"""The baseline context shows how much models vary by training noise alone."""

from dataclasses import dataclass

import numpy as np

from dlqa_core.contexts.balancing import balanced
from dlqa_core.contexts.base import EVERY_MODALITY, SeedsOnly, Setting
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split


@dataclass(frozen=True, kw_only=True)
class Baseline(SeedsOnly):
    """The baseline removes selection bias and label bias, and varies only the training seed."""

    name = "baseline"
    modalities = EVERY_MODALITY
    paper = "Du and Chen 2024"

    def training_data(self, table: Data, setting: Setting, random: np.random.Generator) -> Split:
        return balanced(table)
