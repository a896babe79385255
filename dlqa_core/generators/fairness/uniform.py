"""Random testing is the control among the fairness generators."""

from dataclasses import dataclass

from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.phase import Phase


@dataclass(frozen=True, kw_only=True)
class Random(Generator):
    """Random testing draws uniformly; unguided, its IDI % estimates the discriminating share of the input space."""

    name = "random"
    paper = "Galhotra et al. 2017"
    control = True

    @property
    def checks_per_seed(self) -> int:
        return 1

    def explore(self, phase: Phase) -> None:
        for _ in phase.rounds():
            phase.check(phase.uniform_inputs())
