"""A budget limits how much an attack may spend, and a meter enforces it."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from dlqa_core.base.errors import InputError, require


@dataclass(frozen=True, kw_only=True)
class AttackBudget:
    """An attack's budget is the queries or the seconds of one run, over all its inputs.

    Seconds do not carry from one machine to another.
    """

    queries: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if (self.queries is None) == (self.seconds is None):
            raise InputError("An attack's budget is either {queries: 100000} or {seconds: 60}.")
        require(self.queries is None or 1 <= self.queries <= 10**12, "queries", "from 1 to 10^12", self.queries)
        require(self.seconds is None or 0 < self.seconds <= 1e7, "seconds", "above 0 and at most 1e7", self.seconds)


class BudgetSpent(Exception):
    """The meter raises this exception to end an attack, which keeps what it has reported."""


class BudgetMeter:
    """A budget meter counts an attack's queries and time, and raises `BudgetSpent` when they run out."""

    def __init__(self, budget: AttackBudget | None) -> None:
        self.budget, self._started = budget, time.perf_counter()
        self.queries = 0
        self.ran_out = False
        # The share of the budget that may be spent by now, so that several groups of inputs divide it fairly.
        self.share = 1.0

    def spend(self, queries: int) -> None:
        if self.budget and (
            self.queries + queries > (self.budget.queries or math.inf) * self.share
            or self._seconds > (self.budget.seconds or math.inf) * self.share
        ):
            self.ran_out = True
            raise BudgetSpent
        self.queries += queries

    @contextlib.contextmanager
    def portion(self, of_rest: float) -> Iterator[None]:
        """Let the block spend only that share of the remaining budget, and end the block when it has."""
        whole = self.share
        if self.budget:
            used = max(
                self.queries / (self.budget.queries or math.inf), self._seconds / (self.budget.seconds or math.inf)
            )
            self.share = used + (whole - used) * of_rest
        with contextlib.suppress(BudgetSpent):
            yield
        self.share = whole

    @property
    def _seconds(self) -> float:
        return time.perf_counter() - self._started
