"""Decide when a cell has had enough runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from analysis.questions.intervals import estimate
from dlqa_core.base.errors import InputError, require
from dlqa_core.base.identity import digest
from dlqa_core.experiments.outcome import Measure

MOST_RUNS = 100_000
_FEWEST_RUNS = 3
_DEFAULT_PRECISION = 0.05


@dataclass(frozen=True, kw_only=True)
class StoppingRule:
    """A cell stops once the 95% interval of its mean is narrow enough.

    It is looked at in steps of `min` runs, which later grow to half of the runs so far: after 5, 10, 15, 20 and 30. A
    cell whose first runs happen to agree stops too soon, so the real precision is a little worse than asked. Raise
    `min` for rare events.
    """

    # The fewest runs, at least 3.
    min: int = 5
    # The most runs.
    max: int = 30
    # The t interval's half-width, as a share of the mean. By default 0.05.
    precision: float | None = None
    # In place of `precision`, the half-width in the unit of `measure`.
    margin: float | None = None
    # What must be that precise. By default all that the report ranks, but for naturalness. A cell that lacks it, such
    # as a landscape, gets `max` runs.
    measure: str | None = None

    def __post_init__(self) -> None:
        require(self.min >= _FEWEST_RUNS, "min", f"at least {_FEWEST_RUNS}", self.min)
        require(self.min <= self.max <= MOST_RUNS, "max", f"from min ({self.min}) to {MOST_RUNS:,}", self.max)
        require(self.precision is None or 0 < self.precision < 1, "precision", "above 0 and below 1", self.precision)
        require(self.margin is None or self.margin > 0, "margin", "above 0", self.margin)
        if self.margin is None:
            object.__setattr__(self, "precision", self.precision or _DEFAULT_PRECISION)
        elif self.precision or not self.measure:
            raise InputError("A margin stands in place of `precision`, and needs the `measure` whose unit it is in.")

    @property
    def id(self) -> str:
        return digest(vars(self))

    def stages(self) -> Iterator[int]:
        """Yield the counts of runs at which a cell may stop.

        They thin out, as each check is a chance to stop by luck.
        """
        runs = self.min
        while runs < self.max:
            yield runs
            runs += self.min * max(1, runs // (2 * self.min))
        yield self.max

    def watched(self, measures: Sequence[Measure]) -> tuple[str, ...]:
        """Return the names of those measures whose precision decides when a cell stops."""
        if self.measure:
            return tuple(each.name for each in measures if each.name == self.measure)
        return tuple(each.name for each in measures if each.ranked and each.is_watched)

    def is_precise(self, values: Sequence[float]) -> bool:
        """Return whether the mean of one measure is precise enough, from the runs that define it.

        A measure that no run defines counts as precise, since more runs would hardly change that.
        """
        if len(values) < _FEWEST_RUNS:
            return not values
        mean, margin = estimate([values])
        return margin <= (self.margin or (self.precision or 0) * abs(mean)) or math.isclose(min(values), max(values))
