"""A forecast adds up the estimates of a whole plan, as `dlqa plan` shows them."""

import itertools
import statistics
from dataclasses import dataclass

from dlqa_core.experiments.base import FailureExperiment
from sweeps.planning.estimate import GridEstimate, search_seconds
from sweeps.planning.grid import Grid
from sweeps.planning.plan import StudyPlan
from sweeps.planning.search_space import SearchSpace
from sweeps.studyfile.study import Study

# Starting Ray, and writing the report.
_START_UP_SECONDS = 25
# Measured on result folders. A cell has files of its own and examples, and a value is stored twice.
_REPORT_BYTES, _MODEL_BYTES, _CELL_BYTES, _VALUE_BYTES = 2e6, 5e3, 4e3, 10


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


def forecast_grids(plan: StudyPlan, *, largest: bool = False) -> list[GridForecast]:
    """Forecast each grid. With `largest`, tuning is taken to choose the largest network."""
    forecasts = []
    for grid, search in itertools.zip_longest(plan.grids, plan.searches):
        estimate = GridEstimate(grid, plan.study, largest=largest)
        if search:
            training, testing = search_seconds(search)
        else:
            training, testing = estimate.training_seconds(grid.models), sum(map(estimate.cells_seconds, grid.models))
        longest = max((estimate.stack_seconds(estimate.recipe(each)) for each in grid.models), default=0.0)
        training += estimate.shared_seconds
        forecasts.append(GridForecast(grid, search, estimate.tuning_seconds, training, testing, longest))
    return forecasts


def disk_bytes(plan: StudyPlan) -> tuple[float, float]:
    """Estimate the size of the result folder, and the most that `findings: all` may add to that."""
    usual, findings = _REPORT_BYTES, 0.0
    for grid, search in itertools.zip_longest(plan.grids, plan.searches):
        models = search.most_models if search else len(grid.models)
        usual += models * (_MODEL_BYTES + _weight_bytes(grid, plan.study)) + _data_bytes(grid)
        for each in grid.procedures:
            experiment, generator = each.procedure.experiment, each.procedure.generator
            usual += models * (_CELL_BYTES + _VALUE_BYTES * each.runs * len(each.procedure.measures()))
            if isinstance(experiment, FailureExperiment) and experiment.findings == "all":
                findings += models * each.runs * experiment.findings_bytes(grid.data, generator)
    return usual, findings


def _weight_bytes(grid: Grid, study: Study) -> float:
    """Estimate the mean size of a model's weights."""
    architecture, recipe = grid.model.architecture, grid.model.space.default_recipe
    if grid.data.modality == "images":  # a size counts a convolution's weights once for each place of use
        return sum(each.nbytes for each in architecture.build(grid.data, recipe).weights().values())
    estimate = GridEstimate(grid, study)
    sizes = [estimate.size(estimate.recipe(each)).weights for each in grid.models[:: 1 + len(grid.models) // 100]]
    return 4 * statistics.mean(sizes or [estimate.size(recipe).weights])


def _data_bytes(grid: Grid) -> int:
    return grid.data.train.inputs.nbytes + grid.data.test.inputs.nbytes if grid.data.modality == "tables" else 0


def busy_workers(plan: StudyPlan, workers: int) -> int:
    """Return how many of the workers get work: a search has only one generation of trials under way."""
    if plan.study.search:
        return min(workers, plan.study.search.generation * len(plan.searches))
    return workers


def elapsed_seconds(forecasts: list[GridForecast], workers: int) -> float:
    """Return the wall-clock time that the whole study is expected to take on that many workers."""
    total = sum(each.tuning + each.training + each.testing for each in forecasts)
    return _START_UP_SECONDS + max([total / workers, *(each.longest_training for each in forecasts)])
