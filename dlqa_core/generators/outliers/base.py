"""What every set of outliers provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.harness.subject import Subject


@dataclass(frozen=True, kw_only=True)
class Outliers(Method, ABC):
    family = "outlier set"
    # True for the data's own test split, which a detector should flag no more than its references.
    is_familiar: ClassVar[bool] = False

    @classmethod
    def shorthand(cls, name: str) -> dict[str, Any] | None:
        is_source = name in IMAGE_SETS or "/" in name or name.lower().endswith((".npz", ".npy"))
        return {"name": "dataset", "path": name} if is_source and ":" not in name else None

    @abstractmethod
    def draw(self, subject: Subject, count: int) -> Tensor:
        """At most that many, and always the same."""

    @property
    def origin(self) -> str:
        """As a detector would name them, had it learnt from them."""
        return self.name
