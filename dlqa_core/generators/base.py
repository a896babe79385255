"""Fairness generators, attacks, image pair generators and mutators share one interface for finding failures."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dlqa_core.base.errors import InputError
from dlqa_core.base.methods import Method
from dlqa_core.data.images import Data
from dlqa_core.data.table import Split
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Size


@dataclass(frozen=True, kw_only=True)
class FailureRequest:
    """A request asks a generator for failures that start from `inputs` training or test inputs."""

    from_training: bool
    inputs: int
    seed: str
    # Of the generator's `budget_type`. With None, the family chooses one that suits `inputs`.
    budget: Any = None
    # Only for generators that set `takes_epsilon`.
    epsilon: float = 0.0
    failures_per_input: int = 10

    def split_of(self, data: Data) -> Split:
        return data.train if self.from_training else data.test

    def starting_inputs(self, subject: Subject) -> Split:
        """Return the test split, or the rows that the model learnt before any retraining."""
        return subject.original.training if self.from_training else subject.data.test


@dataclass(frozen=True, kw_only=True)
class FailureGenerator(Method, ABC):
    """A failure generator searches a model for failures. Each family defines its budget, its cost and its search."""

    budget_type: ClassVar[type]
    # The units of its budget, as an error message names them.
    budget_units: ClassVar[str]
    takes_epsilon: ClassVar[bool] = False

    def check_request(self, data: Data, request: FailureRequest) -> None:
        """Raise `InputError` if the request cannot be met on this data."""
        self.check(data)
        if request.budget and not isinstance(request.budget, self.budget_type):
            raise InputError(f"The budget of {self.name} is in {self.budget_units}.", "generator_budget")

    @abstractmethod
    def estimate_seconds(self, data: Data, size: Size, request: FailureRequest) -> float:
        """Estimate how long `find_failures` takes on one core."""

    @abstractmethod
    def find_failures(self, subject: Subject, request: FailureRequest) -> FailureSet:
        """Search the subject's model, and return the failures that the judge confirms."""

    def default_validators(self) -> Sequence["FailureGenerator"]:
        """Return the generators that measure a model's quality after retraining on this one's failures."""
        return (self,)
