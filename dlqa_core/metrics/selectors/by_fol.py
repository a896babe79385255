"""These selectors spread the tests over the range of their first-order loss (FOL)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import largest, rank_within_group
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.criteria import section_targets
from dlqa_core.metrics.selectors.base import Selector


@dataclass(frozen=True, kw_only=True)
class BothEnds(Selector):
    """BE-ST takes half of the tests from the lowest FOL and half from the highest."""

    name = "be_st"
    paper = "Chen et al. 2023"
    needs = frozenset({"backpropagation"})

    def select(self, subject: Subject, pool: FailureSet, count: int, rng: TorchRng) -> Tensor:
        lowest = largest(-pool.fol, count // 2)
        return torch.cat([lowest, largest(pool.fol.index_fill(0, lowest, -torch.inf), count - count // 2)])


@dataclass(frozen=True, kw_only=True)
class Multisection(Selector):
    """KM-ST takes equally many tests from `sections` equal parts of the range of FOL, and the rest at random.

    The authors' code cuts the range from 0, and can take a test twice. This follows the paper.
    """

    name = "km_st"
    paper = "Chen et al. 2023"
    needs = frozenset({"backpropagation"})

    # The parts of the range.
    sections: int = 100

    def __post_init__(self) -> None:
        require(self.sections >= 1, "sections", "at least 1", self.sections)

    def select(self, subject: Subject, pool: FailureSet, count: int, rng: TorchRng) -> Tensor:
        sections, shuffled = max(1, min(self.sections, count)), rng.permutation(len(pool))
        section = section_targets(pool.fol[shuffled], pool.fol.min(), pool.fol.max(), sections, 0)
        is_drawn = rank_within_group(section) < count // sections
        rest = shuffled[~is_drawn]
        # Shuffled again, or the refill would favour the tests that just missed a crowded section's draw.
        return torch.cat([shuffled[is_drawn], rest[rng.permutation(len(rest))]])[:count]
