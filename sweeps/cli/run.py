"""`dlqa run` computes what a study's folder lacks, writes the report and prints a summary."""

import time
from pathlib import Path
from typing import Any

from analysis.results.layout import TRAINING, Layout
from sweeps.cli.output import say
from sweeps.cli.results import print_failures, print_searches, print_summary
from sweeps.execution.progress import duration
from sweeps.interface.studies import run


def run_command(study: str, out: Path | None, **options: Any) -> int:
    """Run or resume a study, and return the exit status: 1 if any cell failed."""
    started = time.monotonic()
    folder = run(study, out, **options).folder
    if folder.searches:
        print_searches(folder, folder.path)
    else:
        print_summary(folder)
    print_failures(folder)
    # A cell that the study has under several names counts once.
    cells = folder.progress[folder.progress["kind"] != TRAINING].drop_duplicates(["model_id", "procedure_id"])
    elapsed = duration(time.monotonic() - started)
    say(f"{cells['done'].sum():,} of {len(cells):,} cells are done; this took {elapsed}. Results are in {folder.path}")
    say(f"Report: {Layout(folder.path).report}")
    return int(len(folder.failures) > 0)
