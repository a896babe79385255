"""Plan and run a study from Python."""

import logging
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.results.folder import ResultFolder
from analysis.results.layout import MODEL_COLUMNS, PROCEDURE_COLUMNS, TRAINING
from analysis.results.wording import counted
from dlqa_core.base.errors import InputError, unknown
from sweeps.execution.compute import compute
from sweeps.execution.progress import duration
from sweeps.execution.resources import Placement, usable_cores
from sweeps.execution.settings import restoring_process
from sweeps.interface.errors import raising_input_errors
from sweeps.interface.results import Results
from sweeps.planning.forecast import GridForecast, busy_workers, disk_bytes, elapsed_seconds, forecast_grids
from sweeps.planning.plan import StudyPlan, plan_study
from sweeps.reporting.exports import export_all, has_search_exports
from sweeps.storage.folder import current_export, open_folder
from sweeps.storage.index import index_of

log = logging.getLogger(__name__)

_TRACKERS = ("tensorboard", "mlflow")

GivenStudy = str | Path | Mapping[Any, Any]


class Plan:
    """A plan counts the `models` and `runs` of a study, lists its `cells`, and estimates its time and disk space.

    A search chooses its cells as it goes, so its plan has none, and `models` is the most that it will train.
    """

    def __init__(self, planned: StudyPlan) -> None:
        self._planned, self.name = planned, planned.study.options.name
        self.models = planned.model_count + sum(each.most_models for each in planned.searches)
        self.runs, self.counts = planned.run_count, _counts(planned)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Return a row for each cell, with its names as in the long table and the most `runs` that it gets."""
        index = index_of(self._planned)
        procedures = pd.DataFrame(index["procedures"], columns=["dataset", "model", *PROCEDURE_COLUMNS, "runs"])
        return pd.DataFrame(index["models"], columns=MODEL_COLUMNS).merge(procedures[procedures["kind"] != TRAINING])

    @cached_property
    def _forecasts(self) -> list[GridForecast]:
        return forecast_grids(self._planned)

    def seconds(self, workers: int | None = None) -> float:
        """Estimate the time on that many CPU workers, which is by default one for each core."""
        return elapsed_seconds(self._forecasts, busy_workers(self._planned, workers or usable_cores()))

    @property
    def disk_bytes(self) -> int:
        """Estimate the size of the result folder, if every input that is tried is a finding to keep."""
        return round(sum(self._disk_bytes))

    @cached_property
    def _disk_bytes(self) -> tuple[float, float]:
        return disk_bytes(self._planned)

    def __repr__(self) -> str:
        return "\n".join([self.counts, *self.estimates()])

    def estimates(self, workers: int | None = None) -> list[str]:
        """Return the estimates of time and disk space in words."""
        # Not limited to this machine's cores: the study may be meant for a cluster.
        workers, (usual, findings) = workers or usable_cores(), self._disk_bytes
        lines = [
            f"Estimated disk space: {_size(usual)}"
            + (f", and up to {_size(findings)} of findings" if findings else ""),
            f"Estimated time on {counted(workers, 'CPU worker')}: {duration(self.seconds(workers))}",
        ]
        busy = busy_workers(self._planned, workers)
        if any(grid.tuning_id for grid in self._planned.grids):
            longest = elapsed_seconds(forecast_grids(self._planned, largest=True), busy)
            if longest > 2 * self.seconds(workers):
                lines.append(f"If tuning chooses the largest networks, it could take {duration(longest)}.")
        if busy < workers:
            advice = "A larger `generation` would use more."
            lines.insert(0, f"This search keeps only about {counted(busy, 'worker')} busy. {advice}")
        return lines

    @property
    def stages(self) -> pd.DataFrame:
        """Return the size of each dataset and model, and the seconds that each of its stages takes on one core."""
        records = []
        for each in self._forecasts:
            grid, data = each.grid, each.grid.data
            record = grid.names | {"rows": len(data.train) + len(data.test), "groups": data.group_count}
            if each.search:
                record |= {"models": each.search.most_models, "dimensions": len(each.search.dimensions)}
            else:
                record |= {"models": len(grid.models), "cells": len(grid.models) * len(grid.procedures)}
            records.append(record | {"tuning": each.tuning, "training": each.training, "testing": each.testing})
        return pd.DataFrame(records)


def plan(study: GivenStudy, *, data: str | Path | None = None) -> Plan:
    """Check a study and its data, and return its plan. Nothing is trained, and no Ray is started.

    `study` is a file, a bundled study's name or a mapping. `data` is the folder of the published datasets.
    """
    return Plan(plan_study(study, Path(data) if data else None))


@raising_input_errors()
@restoring_process()
def run(
    study: GivenStudy,
    out: str | Path | None = None,
    *,
    data: str | Path | None = None,
    workers: int | None = None,
    address: str | None = None,
    gpu_share: float | None = None,
    callbacks: Sequence[Any] = (),
    track: str | None = None,
) -> Results:
    """Compute what the result folder `out` lacks of a study, write its report, and return its results.

    `study` and `data` are as for `plan`, and `out` is by default dlqa-results/NAME. The work goes to the Ray that is
    already running, or to the cluster at `address`, or else to a Ray that lasts as long as this call.
    `callbacks` are Ray Tune's, and `track` adds its logger for "tensorboard" or "mlflow".

    A callback that cannot start ends the run before any work is done. One that raises an error later is reported and
    dropped, and the study goes on. The driver waits for each, so a slow callback slows the study. MLflow's requests get
    10 s and one retry.

    - A trial's config has its `stage` (such as `tuning`, `training` or `cells`), `dataset`, `model`, `context`,
      `setting`, `setting_values`, `replica`, `hyperparameters`, `experiment`, `variant`, `generator` and `metric`.
      Where a job has several models or cells, the values are lists. `worker` says where it ran. Tuning trains a recipe
      for only a part of its epochs at first, and `epochs` shows that part.
    - Its metrics are the means of the experiment's main measures, such as `idis`, and also by method, such as
      `idis/adf_nc`. `usable` is the share of its results whose model has learnt something.
    """
    if track not in (None, *_TRACKERS):
        raise unknown("tracker", track, _TRACKERS)
    if not isinstance(callbacks, Sequence | None):
        raise InputError("callbacks must be a list.")
    placement = Placement(address, workers, gpu_share)
    planned = plan_study(study, Path(data) if data else None)
    name = re.sub(r"[^\w-]+", "-", planned.study.options.name).strip("-") or "study"
    out = Path(out or Path("dlqa-results", name)).expanduser()
    with open_folder(out.absolute(), planned) as layout:
        log.info("%s", _counts(planned))
        progress = compute(planned, layout, placement, callbacks or (), track)
        folder = ResultFolder(out)
        if (exported := current_export(layout)) is None or not has_search_exports(folder):
            export_all(folder, planned)
        else:
            folder.results = folder.conventions.attach_to(exported)  # quicker to read than the store
    if progress.failed:
        log.warning(
            "%s failed. The first cause: %s", counted(len(progress.failed), "cell"), folder.failures["cause"][0]
        )
    return Results(folder, data)


def _counts(planned: StudyPlan) -> str:
    name = planned.study.options.name
    if search := planned.study.search:
        searches = "a search" if len(planned.searches) == 1 else f"{len(planned.searches):,} searches"
        models = counted(sum(each.most_models for each in planned.searches), "model")
        return f"{name}: {searches} of {counted(search.trials, 'trial')}, with up to {models}"
    runs = ("up to " if planned.study.stopping else "") + counted(planned.run_count, "run")
    return f"{name}: {counted(planned.model_count, 'model')}, {counted(planned.cell_count, 'cell')}, {runs}"


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(1, count / 1e6):.0f} MB"
