from pathlib import Path

from analysis.report.wording import counted
from sweeps.commands.output import print_table, say
from sweeps.estimate import GridEstimate
from sweeps.plan import Plan, plan_study
from sweeps.progress import duration
from sweeps.resources import usable_cores

# Starting Ray, and writing the report.
_START_UP_SECONDS = 25


def counts(plan: Plan) -> str:
    sizes = counted(plan.model_count, "model"), counted(plan.cell_count, "cell"), counted(plan.run_count, "run")
    return f"{plan.study.options.name}: {', '.join(sizes)}"


def plan_command(study: str, data: Path | None, workers: int | None) -> None:
    plan = plan_study(study, data)
    rows, total, longest_training = [], 0.0, 0.0
    for grid in plan.grids:
        estimate, table = GridEstimate(grid, plan.study), grid.table
        stages = (
            estimate.tuning_seconds,
            estimate.training_seconds(grid.models) + estimate.shared_seconds,
            sum(map(estimate.cells_seconds, grid.models)),
        )
        total += sum(stages)
        longest_training = max(
            longest_training, *(estimate.stack_seconds(estimate.recipe(model)) for model in grid.models)
        )
        sizes = (
            len(table.train) + len(table.test),
            table.group_count,
            len(grid.models),
            len(grid.models) * len(grid.procedures),
        )
        rows.append([grid.dataset.alias, grid.model.alias, *(f"{size:,}" for size in sizes), *map(duration, stages)])
    say(counts(plan), bold=True)
    say()
    headers = ["dataset", "model", "rows", "groups", "models", "cells", "tuning", "training", "testing"]
    print_table(headers, rows, text_columns=[0, 1])
    # Not limited to this machine's cores: the study may be meant for a cluster.
    workers = workers or usable_cores()
    elapsed = _START_UP_SECONDS + max(total / workers, longest_training)
    say()
    say("The times above are for one CPU core.")
    say(f"Estimated time on {workers} CPU worker{'s' * (workers > 1)}: {duration(elapsed)}")
