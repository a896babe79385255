"""Every loss metric implements the interface `LossMetric`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from dlqa_core.base.methods import Method
from dlqa_core.harness.losses import Norm
from dlqa_core.harness.model_under_test import ModelUnderTest


@dataclass(frozen=True, kw_only=True)
class LossMetric(Method, ABC):
    """A loss metric gives each test a value that comes from the model's loss at that test."""

    family = "strength"
    paper = "Chen et al. 2023"

    @abstractmethod
    def of(
        self, model: ModelUnderTest, inputs: Tensor, labels: Tensor, seeds: Tensor, epsilon: float, norm: Norm
    ) -> Tensor:
        """Return one value per input. `epsilon` and `norm` are those of the attack that made the inputs."""
