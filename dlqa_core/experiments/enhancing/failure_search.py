"""A search for failures is a prerequisite, so that cells share what it finds in the original model."""

from dataclasses import dataclass

from dlqa_core.data.images import Data
from dlqa_core.generators.base import FailureGenerator, FailureRequest
from dlqa_core.harness.failures import FailureSet
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.models.base import Size
from dlqa_core.models.space import Recipe


@dataclass(frozen=True, kw_only=True)
class FailureSearch(FailureRequest, Prerequisite):
    """A failure search is a request for failures, together with the generator that is to find them."""

    name = "tests"

    generator: FailureGenerator

    def check(self, data: Data) -> None:
        self.generator.check_request(data, self)

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return self.generator.prerequisites(data)

    def seconds(self, data: Data, size: Size, recipe: Recipe) -> float:
        return self.generator.estimate_seconds(data, size, self)

    def build(self, subject: Subject) -> Tensors:
        return {name: each for name, each in vars(self._find(subject)).items() if each is not None}

    def against(self, subject: Subject) -> FailureSet:
        """Return the failures of this model: the shared ones for the original, and fresh ones after retraining."""
        return FailureSet(**subject.shared(self)) if subject is subject.original else self._find(subject)

    def _find(self, subject: Subject) -> FailureSet:
        subject.require(self.generator)
        return self.generator.find_failures(subject, self)
