"""What every measure of a test's strength provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.harness.losses import Norm
from dlqa_core.harness.model_under_test import ModelUnderTest


@dataclass(frozen=True, kw_only=True)
class LossMetric(Method, ABC):
    family = "strength"
    paper = "Chen et al. 2023"

    @abstractmethod
    def of(
        self, model: ModelUnderTest, inputs: Tensor, labels: Tensor, seeds: Tensor, epsilon: float, norm: Norm
    ) -> Tensor:
        """Return one value per input. `epsilon` and `norm` are those of the attack that made the inputs."""
