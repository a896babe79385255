"""The baseline context shows how much models vary by training noise alone."""

from dataclasses import dataclass

import numpy as np

from dlqa_core.contexts.balancing import balanced
from dlqa_core.contexts.base import EVERY_MODALITY, SeedsOnly, Setting
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split


@dataclass(frozen=True, kw_only=True)
class Baseline(SeedsOnly):
    """The baseline removes selection bias and label bias, and varies only the training seed.

    The sensitive columns of a table's training rows are rewritten at random, so that the groups are equally large
    within each label. They then have equal positive rates too. Images, and tables with no sensitive column, are
    resampled to classes of equal size or, with a sensitive attribute, to groups of equal size within each class. Models
    get the tuned recipe, and their spread shows how much variation is mere training noise.
    """

    name = "baseline"
    modalities = EVERY_MODALITY
    paper = "Du and Chen 2024"

    def training_data(self, table: Data, setting: Setting, random: np.random.Generator) -> Split:
        return balanced(table)
