"""Every selector implements the interface `Selector`. Any prioritiser can serve as a selector too."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.base.rng import TorchRng
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.prioritisers.base import Prioritiser, order_of, prioritise


@dataclass(frozen=True, kw_only=True)
class Selector(Method, ABC):
    """A selector picks the failures of a pool on which a model is retrained."""

    family = "selector"

    @abstractmethod
    def select(self, subject: Subject, pool: FailureSet, count: int, rng: TorchRng) -> Tensor:
        """Return the positions of `count` different tests, of which the pool has enough. Only a band may give fewer."""


def select(method: Selector | Prioritiser, subject: Subject, pool: FailureSet, count: int, seed: str) -> Tensor:
    """Return the positions of at most `count` tests: a selector's choice, or the first in a prioritiser's order."""
    count = min(count, len(pool))
    if isinstance(method, Selector):
        return method.select(subject, pool, count, TorchRng(subject.model.device, "order", seed))
    (scores,) = prioritise(subject, pool.inputs, [method], seed)
    return order_of(scores)[:count]
