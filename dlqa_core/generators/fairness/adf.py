"""ADF, the adversarial discrimination finder, follows the model's gradients to IDIs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.draws import weighted_choice
from dlqa_core.base.errors import require
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.generators.fairness.steps import either, furthest_twin, own_logit, signed_steps
from dlqa_core.harness.input_space import InputSpace

_SMALLEST_GRADIENT = 1e-6


@dataclass(frozen=True, kw_only=True)
class Adf(Generator):
    """ADF takes gradient steps from real rows to the decision boundary, then steps along the flattest columns.

    Its seeds come from four k-means clusters of the test rows in turn. A global step follows the gradient signs on
    which the input and its most different twin agree, and a step that would move nothing moves one random column. A
    local step draws a column in inverse proportion to its gradient, and returns to its start after a miss. The original
    wraps that step in a basin-hopping optimiser, which is left out because it spends hidden queries.
    """

    name = "adf"
    paper = "P. Zhang et al. 2020"
    needs = frozenset({"gradients"})

    # The most checks of the global phase on one seed.
    steps_per_seed: int = 10

    def __post_init__(self) -> None:
        require(1 <= self.steps_per_seed <= 100, "steps_per_seed", "from 1 to 100", self.steps_per_seed)

    @property
    def checks_per_seed(self) -> int:
        return self.steps_per_seed

    def queries_per_step(self, space: InputSpace, per_gradient: int) -> float:
        return 2 * per_gradient

    def explore(self, phase: Phase) -> None:
        needs_seed = torch.ones_like(phase.active)
        age = torch.zeros_like(needs_seed, dtype=torch.long)
        accumulated = phase.space.highest.new_zeros((), dtype=torch.float64)
        checked = None
        for _ in phase.rounds():
            proposals = phase.seed_inputs(needs_seed)
            if checked is not None:
                gradients = self._pair_gradients(phase, checked, furthest_twin(phase, checked), ~needs_seed)
                fresh = needs_seed[..., None, None]
                accumulated = self._accumulate(accumulated, gradients).masked_fill_(fresh, 0)
                own, other = accumulated.sign().float().unbind(2)
                proposals = torch.where(fresh, proposals, signed_steps(phase, checked.inputs, own * (own == other)))
            checked = phase.check(proposals)
            age = torch.where(needs_seed, 1, age + 1)
            needs_seed = checked.is_idi | (age == self.steps_per_seed)

    def exploit(self, phase: Phase, start: Checked) -> None:
        current = start
        for _ in phase.rounds():
            checked = self._step_flat_column(phase, current, self._flatness(phase, current, phase.active))
            current = either(checked.is_idi, checked, start)

    def _gradient_at_logit(self, logits: Tensor) -> Tensor:
        """Return p - c, the loss's gradient at the logit, against the model's own prediction."""
        # Written with the smaller of p and 1 - p, which does not round to 0 for a confident model.
        return torch.where(logits > 0, -1, 1) * torch.sigmoid(-logits.abs())

    def _accumulate(self, accumulated: Tensor, gradients: Tensor) -> Tensor:
        """Combine the earlier steps' gradients with the latest. ADF uses only the latest."""
        return gradients

    def _pair_gradients(self, phase: Phase, at: Checked, twin: Tensor, wanted: Tensor) -> Tensor:
        """Return the gradients at each input and at its `twin`, shaped (runs, lanes, 2, columns)."""
        return self._gradients_in(phase, at, torch.stack([phase.space.group_of(at.inputs), twin], dim=2), wanted)

    def _gradients_in(self, phase: Phase, at: Checked, groups: Tensor, wanted: Tensor) -> Tensor:
        """Return the gradients at each input's twins in two `groups`."""
        pair = phase.space.twin(at.inputs.unsqueeze(2), groups)
        return self._gradient_at_logit(at.logits.gather(2, groups).double()).unsqueeze(3) * phase.gradients(
            pair, wanted
        )

    def _flatness(self, phase: Phase, at: Checked, wanted: Tensor) -> Tensor:
        """Weigh each movable column by how small the gradients are at an IDI and a random twin of the other class."""
        return self._flatness_of(phase, self._pair_gradients(phase, at, self._other_class_twin(phase, at), wanted))

    @staticmethod
    def _other_class_twin(phase: Phase, at: Checked) -> Tensor:
        is_other_class = (at.logits > 0) != (own_logit(phase, at) > 0).unsqueeze(2)
        return weighted_choice(is_other_class, phase.uniform(1)).squeeze(2)

    @staticmethod
    def _flatness_of(phase: Phase, gradients: Tensor) -> Tensor:
        own, other = gradients.abs().unbind(2)
        return (own + other + _SMALLEST_GRADIENT).reciprocal_()[..., phase.space.movable]

    @staticmethod
    def _step_flat_column(phase: Phase, current: Checked, flatness: Tensor) -> Checked:
        """Check one step, up or down, along a column that is drawn with the weights `flatness`."""
        for_column, for_direction = phase.uniform(phase.proposals, 2).unbind(-1)
        column = phase.space.movable[weighted_choice(flatness, for_column)]
        return phase.check(phase.space.step(current.inputs.unsqueeze(2), column, for_direction < 0.5))
