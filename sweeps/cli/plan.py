"""`dlqa plan` prints a study's counts and its estimated time."""

from pathlib import Path

from analysis.results.wording import counted
from sweeps.cli.output import print_table, say
from sweeps.execution.progress import duration
from sweeps.execution.resources import usable_cores
from sweeps.planning.forecast import GridForecast, busy_workers, elapsed_seconds, forecast_grids
from sweeps.planning.plan import Plan, plan_study


def counts(plan: Plan) -> str:
    """Return one line that names the study and counts its work."""
    if search := plan.study.search:
        searches = "a search" if len(plan.searches) == 1 else f"{len(plan.searches):,} searches"
        models = counted(sum(each.most_models for each in plan.searches), "model")
        return f"{plan.study.options.name}: {searches} of {counted(search.trials, 'trial')}, with up to {models}"
    runs = counted(plan.run_count, "run")
    if plan.study.stopping:
        runs = f"up to {runs}"
    return (
        f"{plan.study.options.name}: {counted(plan.model_count, 'model')}, {counted(plan.cell_count, 'cell')}, {runs}"
    )


def plan_command(study: str, data: Path | None, workers: int | None) -> None:
    plan = plan_study(study, data)
    forecasts = forecast_grids(plan)
    say(counts(plan), bold=True)
    say()
    headers = ["dataset", "model", "rows", "groups", "models", "dimensions" if plan.searches else "cells"]
    print_table([*headers, "tuning", "training", "testing"], map(_row, forecasts), text_columns=[0, 1])
    # Not limited to this machine's cores: the study may be meant for a cluster.
    workers = workers or usable_cores()
    busy = busy_workers(plan, workers)
    say()
    say("The times above are for one CPU core.")
    if busy < workers:
        say(f"This search keeps only about {counted(busy, 'worker')} busy. A larger `generation` would use more.")
    say(f"Estimated time on {counted(workers, 'CPU worker')}: {duration(elapsed_seconds(forecasts, busy))}")


def _row(forecast: GridForecast) -> list[str]:
    grid, search = forecast.grid, forecast.search
    if search:
        sizes = search.most_models, len(search.dimensions)
    else:
        sizes = len(grid.models), len(grid.models) * len(grid.procedures)
    numbers = (f"{each:,}" for each in (len(grid.data.train) + len(grid.data.test), grid.data.group_count, *sizes))
    return [*grid.names.values(), *numbers, *map(duration, (forecast.tuning, forecast.training, forecast.testing))]
