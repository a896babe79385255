"""How much an attack may spend."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from dlqa_core.base.errors import InputError, require


@dataclass(frozen=True, kw_only=True)
class AttackBudget:
    """For one run, over all its inputs. Seconds do not carry from one machine to another."""

    queries: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if (self.queries is None) == (self.seconds is None):
            raise InputError("An attack's budget is either {queries: 100000} or {seconds: 60}.")
        require(self.queries is None or 1 <= self.queries <= 10**12, "queries", "from 1 to 10^12", self.queries)
        require(self.seconds is None or 0 < self.seconds <= 1e7, "seconds", "above 0 and at most 1e7", self.seconds)


class BudgetSpent(Exception):
    """Ends an attack, which keeps what it has reported."""


class BudgetMeter:
    def __init__(self, budget: AttackBudget | None) -> None:
        self.budget, self._started = budget, time.perf_counter()
        self.queries = 0
        self.ran_out = False
        # Of the budget, that may have been spent by now. Inputs that are attacked in several groups share it fairly.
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
        """A part of an attack that may spend only that much of what is left."""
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
