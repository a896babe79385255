import re
import time
from pathlib import Path

from analysis.folder import ResultFolder
from analysis.report.build import PAGE
from analysis.report.evidence import Evidence
from sweeps.commands.output import console, say
from sweeps.commands.plan import counts
from sweeps.commands.report import write_report
from sweeps.commands.results import print_failures, print_summary
from sweeps.folder import export_tables, open_folder
from sweeps.plan import plan_study
from sweeps.progress import duration
from sweeps.run import compute


def run_command(study: str, out: Path | None, data: Path | None, workers: int | None) -> int:
    started = time.monotonic()
    plan = plan_study(study, data)
    out = out or Path("dlqa-results") / (re.sub(r"[^\w-]+", "-", plan.study.options.name).strip("-") or "study")
    with open_folder(out.expanduser().absolute(), plan) as layout:
        say(counts(plan), stderr=True)
        tally = compute(plan, layout, console(stderr=True), workers=workers)
        folder = ResultFolder(layout.root)
        export_tables(folder)
        print_summary(folder)
        print_failures(folder)
        write_report(Evidence.of_folder(folder), layout.root)
    elapsed = duration(time.monotonic() - started)
    say(f"{tally.cells_done:,} of {tally.cells:,} cells are done; this took {elapsed}. Results are in {out}")
    say(f"Report: {out / PAGE}")
    return 1 if tally.failed else 0
