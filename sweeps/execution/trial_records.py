"""Describe each job as the config of a Tune trial, and its reports as that trial's metrics, all in plain values."""

import re
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from dlqa_core.contexts.base import flattened
from sweeps.planning.grid import PlannedProcedure
from sweeps.scheduling.scheduler import Scheduler
from sweeps.worker.jobs import BuildJob, Job, JobReport, ModelJob, StackJob


class TrialRecord:
    """A trial record has a job's `config`, and gathers the main measures of its reports."""

    def __init__(self, job: Job, scheduler: Scheduler) -> None:
        grid, models, procedures = scheduler.origin_of(job)
        self._procedures = {each.id: each for each in procedures}
        self._values: dict[str, list[float]] = defaultdict(list)
        of_models = [
            {"context": each.context.alias, "setting": each.number, "replica": each.replica}
            | {"setting_values": _keyed(flattened(each.setting))}
            for each in models
        ]
        self.config: dict[str, Any] = {"stage": job.stage, **grid.names}
        if isinstance(job, StackJob):
            self.config |= _as_lists(of_models) | {"hyperparameters": _as_lists([*map(_keyed, job.recipes.values())])}
        elif isinstance(job, ModelJob):
            self.config |= of_models[0] | {"hyperparameters": _keyed(job.config.recipe)}
        if isinstance(job, BuildJob):
            self.config["prerequisite"] = job.prerequisite.name
        self.config |= _as_lists([_names(each) for each in procedures])

    def metrics(self, report: JobReport) -> dict[str, float]:
        """Return the mean so far of each main measure, also by method where the trial has several."""
        for result in report.results:
            planned = self._procedures.get(result.procedure_id)
            shown = planned.procedure.experiment.shown if planned else ("accuracy", "auc", "mean_absolute_error")
            methods = _key("_".join(filter(None, (planned.names.generator, planned.names.metric)))) if planned else ""
            for row in result.outcome.rows:
                if row.measure in shown and row.step is None and row.value is not None:
                    self._values[row.measure].append(row.value)
                    if methods and len(self._procedures) > 1:
                        self._values[f"{row.measure}/{methods}"].append(row.value)
            self._values["usable"].append(result.status == "ok")
        self._values["accuracy"] += [each.accuracy for each in report.scores if each.accuracy is not None]
        means = {name: statistics.fmean(values) for name, values in self._values.items() if values}
        return means | ({"epoch": report.checkpoint.epoch} if report.checkpoint else {})


def _names(planned: PlannedProcedure) -> dict[str, str]:
    names = planned.names
    return {
        "experiment": planned.experiment,
        "variant": names.variant,
        "generator": names.generator,
        "metric": names.metric,
    }


def _key(name: str) -> str:
    """Return a name that MLflow accepts, such as `sex_Female` for `sex=Female`."""
    return re.sub(r"[^\w-]+", "_", name)[:200]


def _keyed(values: Mapping[str, Any]) -> dict[str, Any]:
    keyed: dict[str, Any] = {}
    for name, value in values.items():
        key = _key(name)
        while key in keyed:  # as `age=<25` and `age=>25` would be
            key += "_"
        keyed[key] = list(value) if isinstance(value, tuple) else value
    return keyed


def _as_lists(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Turn a list of mappings into a mapping of lists, with None where one lacks a key."""
    merged: dict[str, Any] = {}
    for key in dict.fromkeys(key for each in records for key in each):
        values = [each.get(key) for each in records]
        merged[key] = _as_lists(values) if all(isinstance(each, dict) for each in values) else values  # type: ignore[arg-type]
    return merged
