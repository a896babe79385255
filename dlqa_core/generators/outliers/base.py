"""Every outlier set implements the interface `Outliers`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.harness.subject import Subject


@dataclass(frozen=True, kw_only=True)
class Outliers(Method, ABC):
    """An outlier set supplies inputs that a detector should tell from the training data."""

    family = "outlier set"
    # True for the data's own test split, which a detector should flag no more than its references.
    is_familiar: ClassVar[bool] = False

    @classmethod
    def shorthand(cls, name: str) -> dict[str, Any] | None:
        is_source = name in IMAGE_SETS or "/" in name or name.lower().endswith((".npz", ".npy"))
        return {"name": "dataset", "path": name} if is_source and ":" not in name else None

    @abstractmethod
    def draw(self, subject: Subject, count: int) -> Tensor:
        """Return at most `count` inputs, which are the same on every call."""

    @property
    def origin(self) -> str:
        """Return the name that a detector would give these outliers, had it learnt from them."""
        return self.name
