import itertools
from pathlib import Path

from analysis.results.wording import counted
from sweeps.cli.output import print_table, say
from sweeps.execution.progress import duration
from sweeps.execution.resources import usable_cores
from sweeps.planning.estimate import GridEstimate, search_seconds
from sweeps.planning.plan import Plan, plan_study

# Starting Ray, and writing the report.
_START_UP_SECONDS = 25


def counts(plan: Plan) -> str:
    if search := plan.study.search:
        searches = "a search" if len(plan.searches) == 1 else f"{len(plan.searches):,} searches"
        models = counted(sum(each.most_models for each in plan.searches), "model")
        return f"{plan.study.options.name}: {searches} of {counted(search.trials, 'trial')}, with up to {models}"
    runs = "up to " * bool(plan.study.stopping) + counted(plan.run_count, "run")
    return (
        f"{plan.study.options.name}: {counted(plan.model_count, 'model')}, {counted(plan.cell_count, 'cell')}, {runs}"
    )


def plan_command(study: str, data: Path | None, workers: int | None) -> None:
    plan = plan_study(study, data)
    rows, total, longest_training = [], 0.0, 0.0
    for grid, space in itertools.zip_longest(plan.grids, plan.searches):
        estimate, table = GridEstimate(grid, plan.study), grid.table
        if space:
            (training, testing), sizes = search_seconds(space), (space.most_models, len(space.dimensions))
        else:
            training, testing = estimate.training_seconds(grid.models), sum(map(estimate.cells_seconds, grid.models))
            sizes = len(grid.models), len(grid.models) * len(grid.procedures)
        stages = estimate.tuning_seconds, training + estimate.shared_seconds, testing
        total += sum(stages)
        longest_training = max(
            [longest_training, *(estimate.stack_seconds(estimate.recipe(each)) for each in grid.models)]
        )
        numbers = (f"{each:,}" for each in (len(table.train) + len(table.test), table.group_count, *sizes))
        rows.append([grid.dataset.alias, grid.model.alias, *numbers, *map(duration, stages)])
    say(counts(plan), bold=True)
    say()
    headers = ["dataset", "model", "rows", "groups", "models", "dimensions" if plan.searches else "cells"]
    print_table([*headers, "tuning", "training", "testing"], rows, text_columns=[0, 1])
    # Not limited to this machine's cores: the study may be meant for a cluster.
    workers = workers or usable_cores()
    busy = min(workers, plan.study.search.generation * len(plan.searches)) if plan.study.search else workers
    elapsed = _START_UP_SECONDS + max(total / busy, longest_training)
    say()
    say("The times above are for one CPU core.")
    if busy < workers:
        say(f"This search keeps only about {counted(busy, 'worker')} busy. A larger `generation` would use more.")
    say(f"Estimated time on {counted(workers, 'CPU worker')}: {duration(elapsed)}")
