"""A budget says how much a fairness generator may search, and how that is spread over lanes and rounds."""

import math
from dataclasses import dataclass

from dlqa_core.base.errors import InputError, require

_ROUNDS = 20
_MOST_DEFAULT_LANES = 1000
_MOST_LANES = 100_000
MOST_CHECKS = 10_000_000
_FEWEST_QUERIES = 2
BUDGET_UNITS = "checks, or seeds and local_steps"


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A budget is a number of `checks`, or the original papers' global `seeds` and `local_steps` per global IDI."""

    checks: int | None = None
    seeds: int | None = None
    local_steps: int | None = None

    def __post_init__(self) -> None:
        if self.checks is not None and self.seeds is None and self.local_steps is None:
            require(1 <= self.checks <= MOST_CHECKS, "checks", f"from 1 to {MOST_CHECKS:,}", self.checks)
        elif self.checks is None and self.seeds is not None and self.local_steps is not None:
            require(1 <= self.seeds <= _MOST_LANES, "seeds", f"from 1 to {_MOST_LANES:,}", self.seeds)
            most = MOST_CHECKS // self.seeds
            require(0 <= self.local_steps <= most, "local_steps", f"from 0 to {most:,}", self.local_steps)
        else:
            raise InputError(
                "A budget is either {checks: 1000} or {seeds: 1000, local_steps: 1000}, or {queries: 20000}."
            )

    @property
    def lanes(self) -> int:
        """Return how many searches go on side by side in one run."""
        return self.seeds or min(math.ceil(self.most_checks / _ROUNDS), _MOST_DEFAULT_LANES)

    @property
    def most_checks(self) -> int:
        """Return the most checks of one run, counting one check for each global seed."""
        return self.checks or (self.seeds or 0) * (1 + (self.local_steps or 0))

    @property
    def rounds(self) -> int:
        return math.ceil(self.most_checks / self.lanes)

    def estimate_seconds(self, groups: int, forward_seconds: float) -> float:
        """Estimate how long one unguided run takes on one core."""
        return 0.05 + (self.most_checks + 5 * self.lanes) * (groups + 3) * forward_seconds


@dataclass(frozen=True, kw_only=True)
class QueryBudget(Budget):
    """A query budget is a number of `queries` of any kind, including those for set-up, gradients and guidance."""

    queries: int = 0

    def __post_init__(self) -> None:
        if (self.checks, self.seeds, self.local_steps) != (None, None, None):
            raise InputError("A budget of queries has no checks, seeds or local_steps beside it.")
        require(
            _FEWEST_QUERIES <= self.queries <= MOST_CHECKS,
            "queries",
            f"from {_FEWEST_QUERIES} to {MOST_CHECKS:,}",
            self.queries,
        )

    @property
    def most_checks(self) -> int:
        # A check takes a query for each group.
        return self.queries // 2

    def lanes_at(self, queries_per_round: float) -> int:
        """Return the lanes with which it lasts for the usual number of rounds, if a lane's round takes so many."""
        return min(math.ceil(self.queries / queries_per_round / _ROUNDS), _MOST_DEFAULT_LANES)
