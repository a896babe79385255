"""EIDIG is a variant of ADF that needs fewer gradients."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.generators.fairness.adf import Adf
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.generators.fairness.steps import either
from dlqa_core.harness.input_space import InputSpace


@dataclass(frozen=True, kw_only=True)
class Eidig(Adf):
    """EIDIG is ADF with output gradients, momentum, and local weights renewed after `refresh` IDIs in a row."""

    name = "eidig"
    paper = "L. Zhang et al. 2021"

    # The weight of the earlier gradients in the global phase.
    momentum: float = 0.5
    # With null, the weights are never renewed (EIDIG-INF).
    refresh: int | None = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.momentum <= 1, "momentum", "from 0 to 1", self.momentum)
        require(self.refresh is None or self.refresh >= 1, "refresh", "at least 1, or null", self.refresh)

    def queries_per_step(self, space: InputSpace, per_gradient: int) -> float:
        # The local phase needs few.
        return 1.2 * per_gradient

    def exploit(self, phase: Phase, start: Checked) -> None:
        current = start
        flatness = starting_flatness = self._flatness(phase, start, phase.active)
        streak = torch.zeros_like(start.choice)
        for _ in phase.rounds():
            if self.refresh is not None:
                due = streak == self.refresh
                flatness = torch.where(due.unsqueeze(2), self._flatness(phase, current, due), flatness)
                streak = streak.masked_fill(due, 0)
            checked = self._step_flat_column(phase, current, flatness)
            current = either(checked.is_idi, checked, start)
            flatness = torch.where(checked.is_idi.unsqueeze(2), flatness, starting_flatness)
            streak = (streak + 1) * checked.is_idi

    def _gradient_at_logit(self, logits: Tensor) -> Tensor:
        """Return (1 - 2c) p (1 - p), the gradient at the logit of the chance of the other class."""
        return super()._gradient_at_logit(logits) * torch.sigmoid(logits.abs())

    def _accumulate(self, accumulated: Tensor, gradients: Tensor) -> Tensor:
        return self.momentum * accumulated + gradients
