"""`dlqa plan` prints a study's counts, and its estimated time and disk space."""

from pathlib import Path

from sweeps.cli.output import print_table, say
from sweeps.execution.progress import duration
from sweeps.interface.studies import plan


def plan_command(study: str, data: Path | None, workers: int | None) -> None:
    planned = plan(study, data=data)
    stages = planned.stages
    rows = [
        [dataset, model, *(f"{each:,}" for each in figures[:-3]), *map(duration, figures[-3:])]
        for dataset, model, *figures in stages.to_numpy(object)
    ]
    say(planned.counts, bold=True)
    say()
    print_table(list(stages), rows, text_columns=[0, 1])
    say()
    say("The times above are for one CPU core.")
    for line in planned.estimates(workers):
        say(line)
