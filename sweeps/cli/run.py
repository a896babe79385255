import gc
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
from sweeps.planning.plan import Plan, plan_study
from sweeps.search.exports import export_search
from sweeps.storage.folder import current_export, export_tables, open_folder


def run_command(study: str, out: Path | None, data: Path | None, placement: Placement, interrupts: Interrupts) -> int:
    started = time.monotonic()
    plan = plan_study(study, data)
    out = out or Path("dlqa-results") / (re.sub(r"[^\w-]+", "-", plan.study.options.name).strip("-") or "study")
    with open_folder(out.expanduser().absolute(), plan) as layout:
        say(counts(plan), stderr=True)
        tally = compute(plan, layout, placement, console(stderr=True), interrupts)
        folder = ResultFolder(layout.root)
        exported = current_export(layout)
        if folder.searches:
            print_searches(folder, out)
        else:
            print_summary(folder, exported)
        print_failures(folder)
        if exported is None or not all(
            (layout.search(each.name) / file).exists() for each in folder.searches for file in each.files
        ):
            _export(folder, plan)
    elapsed = duration(time.monotonic() - started)
    say(f"{tally.cells_done:,} of {tally.cells:,} cells are done; this took {elapsed}. Results are in {out}")
    say(f"Report: {Layout(out).report}")
    return 1 if tally.failed else 0


def _export(folder: ResultFolder, plan: Plan) -> None:
    from analysis.report.evidence import Evidence
    from sweeps.cli.report import write_report

    # The collector would walk all of PyTorch's and Ray's objects again and again while the figures are drawn.
    gc.freeze()
    write_report(Evidence.of_folder(folder), folder.layout.root)
    for space, search in zip(plan.searches, folder.searches, strict=True):
        export_search(space, search, folder.layout)
    # Last, since `dlqa report` may have left a report of the unfinished study, but never these.
    export_tables(folder)
