"""Checking real rows alone is the control for a measure of naturalness."""

from dataclasses import dataclass

from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.phase import Phase


@dataclass(frozen=True, kw_only=True)
class RealRows(Generator):
    """The control `real_rows` checks the test rows as they are, and begins again when it has checked them all."""

    name = "real_rows"
    control = True

    @property
    def checks_per_seed(self) -> int:
        return 1

    def explore(self, phase: Phase) -> None:
        for _ in phase.rounds():
            phase.check(phase.seed_inputs(phase.active))
