"""Compute whatever a result folder lacks of a plan."""

import logging
import sys
import time
from collections.abc import Sequence
from typing import Any

import torch

from analysis.results.layout import Layout
from analysis.results.wording import mixed_devices
from sweeps.execution.interrupts import check_interrupts
from sweeps.execution.progress import showing_progress
from sweeps.execution.resources import Placement
from sweeps.execution.settings import configure_ray, is_ray_running, restoring_process
from sweeps.planning.plan import StudyPlan
from sweeps.scheduling.scheduler import Scheduler
from sweeps.storage.folder import record_environment
from sweeps.storage.progress import ProgressCounts
from sweeps.storage.store import Store, append_line
from sweeps.worker.environment import describe_environment
from sweeps.worker.jobs import Job, JobReport

log = logging.getLogger(__name__)


def compute(
    plan: StudyPlan, layout: Layout, placement: Placement, callbacks: Sequence[Any] = (), track: str | None = None
) -> ProgressCounts:
    """Run the jobs that the folder lacks, and return the final counts. Ray is started only if there are any."""
    store = Store(layout)
    scheduler = Scheduler(plan, store)
    # What a search will meet again is known only at its end.
    if (scheduler.is_finished or not plan.searches) and (leftovers := scheduler.pending.cells_of_earlier_studies()):
        log.warning(
            "%s stored cells are no longer part of this study. They are kept, but left out of its results.",
            f"{leftovers:,}",
        )
    if (repeats := plan.cell_count - scheduler.progress.cells) > 0:
        log.info("%s cells are the same as others, which leaves %s.", f"{repeats:,}", f"{scheduler.progress.cells:,}")
    if scheduler.progress.cells_done:
        log.info(
            "%s of %s cells are already stored.", f"{scheduler.progress.cells_done:,}", f"{scheduler.progress.cells:,}"
        )
    if scheduler.is_finished:
        return scheduler.progress

    was_running = is_ray_running()
    try:
        with restoring_process():
            configure_ray(embedded=not (placement.address or was_running))
            _drive(scheduler, store, placement, callbacks, track, plan.study.options.name)
    finally:
        if (
            "sweeps.execution.ray_internals" in sys.modules and not was_running
        ):  # so that the caller can start a Ray of their own
            from sweeps.execution.ray_internals import read_settings_again

            read_settings_again()
    return scheduler.progress


def _drive(
    scheduler: Scheduler, store: Store, placement: Placement, callbacks: Sequence[Any], track: str | None, name: str
) -> None:
    """Run the scheduler's jobs on Ray, which is imported only now that its settings are made."""
    from sweeps.execution.driver import Driver
    from sweeps.execution.logs import ray_logging_to
    from sweeps.execution.starting import running_ray
    from sweeps.execution.tracking import Listeners, logger_for
    from sweeps.execution.trials import Sweep

    layout, journal, was_running = store.layout, _Journal(store.layout), is_ray_running()
    listeners = Listeners([*callbacks, *([logger_for(track, layout, name)] if track else [])], layout.logs / "trials")
    with ray_logging_to(layout.logs / "ray.log"), showing_progress(scheduler.progress) as show_progress:

        def on_tick() -> None:
            check_interrupts()
            show_progress()

        with running_ray(placement) as cluster:
            cluster.prepare()
            Sweep(Driver(scheduler, store, cluster, journal.record, on_tick), listeners).run(frees_workers=was_running)


class _Journal:
    """The journal records who did what, and on which software and hardware."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._environments = [{"role": "driver", **describe_environment(torch.device("cpu"))}]
        self._notices: set[str] = set()
        record_environment(layout, self._environments[0])

    def record(self, job: Job, report: JobReport) -> None:
        """Log a report, and pass on its new notices."""
        if (environment := {"role": "worker", **report.environment}) not in self._environments:
            self._environments.append(environment)
            record_environment(self._layout, environment)
            if mixture := mixed_devices(self._layout.read_manifest()):
                report.notices.add(mixture)
            ours = self._environments[0]["versions"]
            if others := [
                f"{name} {version}" for name, version in environment["versions"].items() if version != ours[name]
            ]:
                log.warning("Unlike the driver, a worker has %s. Its rows may differ.", ", ".join(others))
        for notice in report.notices - self._notices:
            log.warning("%s", notice)
        self._notices |= report.notices
        entry = {"time": round(time.time(), 3), "stage": job.stage, "done": len(report.results) + len(report.scores)}
        append_line(self._layout.logs / "work.jsonl", entry | report.worker)
