"""`dlqa run` computes what a study's folder lacks, prints a summary and writes the report."""

import re
import time
from pathlib import Path

from analysis.results.folder import ResultFolder
from analysis.results.layout import Layout
from sweeps.cli.output import console, say
from sweeps.cli.plan import counts
from sweeps.cli.results import print_failures, print_searches, print_summary
from sweeps.execution.compute import compute
from sweeps.execution.interrupts import Interrupts
from sweeps.execution.progress import duration
from sweeps.execution.resources import Placement
from sweeps.planning.plan import plan_study
from sweeps.reporting.exports import export_all, has_search_exports
from sweeps.storage.folder import current_export, open_folder


def run_command(study: str, out: Path | None, data: Path | None, placement: Placement, interrupts: Interrupts) -> int:
    """Run or resume a study, and return the exit status: 1 if any cell failed."""
    started = time.monotonic()
    plan = plan_study(study, data)
    out = out or Path("dlqa-results") / (re.sub(r"[^\w-]+", "-", plan.study.options.name).strip("-") or "study")
    with open_folder(out.expanduser().absolute(), plan) as layout:
        say(counts(plan), stderr=True)
        progress = compute(plan, layout, placement, console(stderr=True), interrupts)
        folder = ResultFolder(layout.root)
        exported = current_export(layout)
        if folder.searches:
            print_searches(folder, out)
        else:
            print_summary(folder, exported)
        print_failures(folder)
        if exported is None or not has_search_exports(folder):
            export_all(folder, plan)
    elapsed = duration(time.monotonic() - started)
    say(f"{progress.cells_done:,} of {progress.cells:,} cells are done; this took {elapsed}. Results are in {out}")
    say(f"Report: {Layout(out).report}")
    return 1 if progress.failed else 0
