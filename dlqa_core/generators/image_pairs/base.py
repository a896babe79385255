"""Every generator of image pairs implements the interface `PairGenerator`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Data, Images
from dlqa_core.data.table import Split
from dlqa_core.generators.base import FailureGenerator, FailureRequest
from dlqa_core.generators.fairness.budget import BUDGET_UNITS, Budget
from dlqa_core.generators.image_pairs.search import PairSearch
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Size


@dataclass(frozen=True, kw_only=True)
class PairGenerator(FailureGenerator, ABC):
    """A pair generator gives each seed image a partner, and then moves both by the same amounts."""

    family = "pair generator"
    budget_type = Budget
    budget_units = BUDGET_UNITS

    # From one seed, after the check of the pair as it is.
    steps: int = 10

    @abstractmethod
    def eligible(self, data: Images, split: Split) -> NDArray[np.int64]:
        """Return the rows of the split that can have a partner."""

    @abstractmethod
    def translator(self, subject: Subject[Images]) -> Callable[[Tensor, Tensor | None], Tensor]:
        """Return a function from images and their groups to their partners."""

    @abstractmethod
    def moves(self, model: ModelUnderTest, pairs: Tensor, rows: Tensor, proposals: int, rng: TorchRng) -> Tensor:
        """Propose changes, shaped (lanes, proposals, ...), for `pairs` shaped (lanes, 2, ...)."""

    def estimate_seconds(self, data: Data, size: Size, request: FailureRequest) -> float:
        budget = request.budget or Budget(seeds=request.inputs, local_steps=0)
        return budget.estimate_seconds(data.group_count, size.forward_seconds)

    def find_failures(self, subject: Subject, request: FailureRequest) -> FailureSet:
        split = request.starting_inputs(subject)
        # A seed that is taken twice would mostly give the same pair.
        seeds = max(1, min(request.inputs, len(self.eligible(subject.data, split))))
        budget = request.budget or Budget(seeds=seeds, local_steps=0)
        found = PairSearch(self, subject, split, request.seed, None, None).run(budget)
        labels = torch.tensor(split.labels, device=found.rows.device).long()[found.rows]
        return FailureSet.of_pairs(subject.model, found.images, labels, found.seed_share)
