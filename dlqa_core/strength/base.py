"""What every measure of a test's strength provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from dlqa_core.attacks.base import Attack
from dlqa_core.methods import Method
from dlqa_core.models.under_test import ModelUnderTest


@dataclass(frozen=True, kw_only=True)
class Strength(Method, ABC):
    family = "strength"
    paper = "Chen et al. 2023"

    @abstractmethod
    def of(
        self, model: ModelUnderTest, inputs: Tensor, labels: Tensor, seeds: Tensor, attack: Attack, epsilon: float
    ) -> Tensor: ...
