"""Build, store and read the things that cells need besides their model."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from dlqa_core.base.errors import Undefined
from dlqa_core.base.identity import digest
from dlqa_core.base.methods import identity_of
from dlqa_core.data.images import Data
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.models.base import Size
from dlqa_core.models.space import Recipe
from dlqa_core.models.weights import read_recipe, read_weights, weights_file

_UNDEFINED = "undefined"


@dataclass(frozen=True, kw_only=True)
class Prerequisite(ABC):
    """A prerequisite is a set of tensors that several cells share, such as the weights of a VAE.

    A cell gets it from `subject.shared`. In a study it is built once, stored, and delivered by the driver.
    """

    name: ClassVar[str]
    revision: ClassVar[int] = 1
    # False if it depends on the data alone, so that every model of a dataset shares it.
    is_per_model: ClassVar[bool] = True

    @abstractmethod
    def build(self, subject: Subject) -> Tensors:
        """Compute the tensors. Any `Undefined` that is raised reaches every cell that asks for them."""

    @abstractmethod
    def seconds(self, data: Any, size: Size, recipe: Recipe) -> float:
        """Estimate how long building takes on one core."""

    def prerequisites(self, data: Data) -> list["Prerequisite"]:
        """Return the prerequisites that building this one needs."""
        return []

    @property
    def key(self) -> str:
        values = {field.name: identity_of(getattr(self, field.name)) for field in dataclasses.fields(self)}
        return digest(self.name, self.revision, values)


def packed(prerequisite: Prerequisite, subject: Subject) -> bytes:
    """Build a prerequisite, and return it as a file's content, which holds the cause if it is undefined."""
    try:
        return weights_file(prerequisite.build(subject))
    except Undefined as cause:
        return weights_file({}, {_UNDEFINED: str(cause)})


def unpacked(content: bytes) -> Tensors:
    """Return the tensors in a file that `packed` made, or raise `Undefined` with the cause that it holds."""
    if cause := read_recipe(content).get(_UNDEFINED):
        raise Undefined(cause)
    return read_weights(content)


def with_dependencies(prerequisites: Iterable[Prerequisite], data: Data) -> set[Prerequisite]:
    """Return the prerequisites together with all that they need in turn."""
    found: set[Prerequisite] = set()
    latest = set(prerequisites)
    while latest:
        found |= latest
        latest = {needed for each in latest for needed in each.prerequisites(data)} - found
    return found
