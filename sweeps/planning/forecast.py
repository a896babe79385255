"""A forecast adds up the estimates of a whole plan, as `dlqa plan` shows them."""

import itertools
from dataclasses import dataclass

from sweeps.planning.estimate import GridEstimate, search_seconds
from sweeps.planning.grid import Grid
from sweeps.planning.plan import Plan
from sweeps.planning.search_space import SearchSpace

# Starting Ray, and writing the report.
_START_UP_SECONDS = 25


@dataclass(frozen=True)
class GridForecast:
    """A grid's forecast has the seconds that each of its stages takes on one core."""

    grid: Grid
    search: SearchSpace | None
    tuning: float
    training: float
    testing: float
    # One network's training cannot be spread over workers.
    longest_training: float


def forecast_grids(plan: Plan) -> list[GridForecast]:
    forecasts = []
    for grid, search in itertools.zip_longest(plan.grids, plan.searches):
        estimate = GridEstimate(grid, plan.study)
        if search:
            training, testing = search_seconds(search)
        else:
            training, testing = estimate.training_seconds(grid.models), sum(map(estimate.cells_seconds, grid.models))
        longest = max((estimate.stack_seconds(estimate.recipe(each)) for each in grid.models), default=0.0)
        training += estimate.shared_seconds
        forecasts.append(GridForecast(grid, search, estimate.tuning_seconds, training, testing, longest))
    return forecasts


def busy_workers(plan: Plan, workers: int) -> int:
    """Return how many of the workers get work: a search has only one generation of trials under way."""
    if plan.study.search:
        return min(workers, plan.study.search.generation * len(plan.searches))
    return workers


def elapsed_seconds(forecasts: list[GridForecast], workers: int) -> float:
    """Return the wall-clock time that the whole study is expected to take on that many workers."""
    total = sum(each.tuning + each.training + each.testing for each in forecasts)
    return _START_UP_SECONDS + max([total / workers, *(each.longest_training for each in forecasts)])
