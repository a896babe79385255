"""DICE looks for inputs whose twins' scores spread over many bins, and measures that spread in bits."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.draws import weighted_choice
from dlqa_core.base.errors import require
from dlqa_core.generators.fairness.adf import Adf
from dlqa_core.generators.fairness.phase import Checked, Phase
from dlqa_core.generators.fairness.steps import either, signed_steps


@dataclass(frozen=True, kw_only=True)
class Dice(Adf):
    """DICE takes ADF's steps to part twins whose scores share a bin, and then climbs the spread of their bins.

    It also records `mean_bits` and `most_bins` of its IDIs. The original's basin-hopping optimiser is left out.
    """

    name = "dice"
    paper = "Monjezi et al. 2023"
    stops_at_idi = False
    own_measures = (("mean_bits", "mean bits of discrimination"), ("most_bins", "most bins that twins fill"))

    steps_per_seed: int = 11
    # The number of bins of the twins' scores.
    bins: int = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        require(2 <= self.bins <= 1000, "bins", "from 2 to 1,000", self.bins)

    def bins_of(self, logits: Tensor) -> Tensor:
        return (logits.double().nan_to_num().sigmoid() * self.bins).long().clamp(max=self.bins - 1)

    def bins_used(self, logits: Tensor) -> Tensor:
        return 1 + (self.bins_of(logits).sort(dim=-1).values.diff(dim=-1) > 0).sum(dim=-1)

    def spread(self, logits: Tensor) -> Tensor:
        bins = self.bins_of(logits)
        return bins.amax(dim=-1) - bins.amin(dim=-1)

    def starts_locally(self, logits: Tensor) -> Tensor:
        return self.spread(logits) > 0

    def measured(self, logits: Tensor) -> tuple[float, ...]:
        used = self.bins_used(logits)
        return float(used.double().log2().mean()), int(used.max())

    def explore(self, phase: Phase) -> None:
        checked = None
        for number in phase.rounds():
            if checked is None or number % self.steps_per_seed == 0:
                proposals = phase.seed_inputs(phase.active)
            else:
                bins = self.bins_of(checked.logits)
                sizes = bins.new_zeros(*phase.shape, self.bins).scatter_add_(2, bins, torch.ones_like(bins))
                groups = weighted_choice(bins == sizes.argmax(dim=2, keepdim=True), phase.uniform(2))
                first, second = self._gradients_in(phase, checked, groups, phase.active).sign().float().unbind(2)
                proposals = signed_steps(phase, checked.inputs, first * (first == second))
            checked = phase.check(proposals)

    def exploit(self, phase: Phase, start: Checked) -> None:
        current = start
        for _ in phase.rounds():
            bins = self.bins_of(current.logits)
            ends = torch.stack([bins == end(dim=2, keepdim=True) for end in (bins.amin, bins.amax)], dim=2)
            groups = weighted_choice(ends, phase.uniform(2, 1)).squeeze(3)
            flatness = self._flatness_of(phase, self._gradients_in(phase, current, groups, phase.active))
            checked = self._step_flat_column(phase, current, flatness)
            gain = self.spread(checked.logits) - self.spread(current.logits)
            current = either(phase.uniform(1).squeeze(2) < gain.double().exp(), checked, current)
