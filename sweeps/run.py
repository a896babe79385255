"""Computing whatever a result folder lacks of a plan."""

import logging
import time

import torch
from rich.console import Console

from analysis.layout import Layout
from sweeps.agenda import Agenda
from sweeps.environment import describe_environment
from sweeps.execution.settings import configure_ray
from sweeps.folder import record_environment
from sweeps.jobs import CellsJob, Job, Report, TuningJob
from sweeps.plan import Plan
from sweeps.progress import Tally, showing_progress
from sweeps.store import Store, append_line

log = logging.getLogger(__name__)


def compute(plan: Plan, layout: Layout, console: Console, *, workers: int | None) -> Tally:
    store = Store(layout)
    agenda = Agenda(plan, store)
    if leftovers := agenda.backlog.cells_of_earlier_studies():
        log.warning(
            "%s stored cells are no longer part of this study. They are kept, but left out of its results.",
            f"{leftovers:,}",
        )
    if repeats := plan.cell_count - agenda.tally.cells:
        log.info("%s cells are the same as others, which leaves %s.", f"{repeats:,}", f"{agenda.tally.cells:,}")
    if agenda.tally.cells_done:
        log.info("%s of %s cells are already stored.", f"{agenda.tally.cells_done:,}", f"{agenda.tally.cells:,}")
    if agenda.is_finished:
        return agenda.tally

    configure_ray(embedded=True)
    from sweeps.execution.cluster import embedded_ray
    from sweeps.execution.logs import ray_logging_to
    from sweeps.execution.trials import Driver

    recorded = [{"role": "driver", **describe_environment(torch.device("cpu"))}]
    record_environment(layout, recorded[0])

    def on_report(job: Job, report: Report) -> None:
        if (environment := {"role": "worker", **report.environment}) not in recorded:
            recorded.append(environment)
            record_environment(layout, environment)
        stage = "cells" if isinstance(job, CellsJob) else "tuning" if isinstance(job, TuningJob) else "training"
        done = len(report.results) + len(report.scores)
        append_line(
            layout.logs / "work.jsonl", {"time": round(time.time(), 3), "stage": stage, "done": done, **report.worker}
        )

    tables = {each.grid.table.identity: each.grid.table for each in agenda.backlog.models.values()}
    with (
        ray_logging_to(layout.logs / "ray.log"),
        showing_progress(agenda.tally, console) as show_progress,
        embedded_ray(workers) as cluster,
    ):
        Driver(agenda, cluster, tables, store.weights, on_report, show_progress).run()
    return agenda.tally
