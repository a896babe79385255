"""Does the jobs. It imports no Ray, so it can be tested on any machine that has PyTorch."""

import json
import os
import resource
import socket
import sys
import time
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import safetensors.torch
import torch

from dlqa_core.data.table import Table
from dlqa_core.experiments.training import TRAINING, score_recipes, train_models
from dlqa_core.models.under_test import ModelUnderTest
from dlqa_core.subject import Subject
from sweeps.environment import describe_environment
from sweeps.jobs import CellResult, CellsJob, Failure, Job, Report, TrainingJob, TuningJob

_SECONDS_PER_REPORT = 1.0
_MOST_LOADED_MODELS = 4

# Gives a table, or the weights of a model, by its id. It is not asked for what is still loaded.
Fetch = Callable[[str], Any]


class Worker:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._table: Table | None = None
        self._subjects: OrderedDict[str, Subject] = OrderedDict()
        # One thread, since a parallel sum's order would make results depend on the machine's load.
        torch.set_num_threads(1)
        # Weight decay drives idle weights into subnormal numbers, which a CPU computes many times slower.
        torch.set_flush_denormal(True)

    def work(self, job: Job, fetch: Fetch) -> Iterator[Report]:
        started = time.perf_counter()
        for report in self._reports(job, fetch):
            report.environment = describe_environment(self.device)
            report.worker = {
                "worker": f"{socket.gethostname()}:{os.getpid()}",
                "seconds": round(time.perf_counter() - started, 4),
                "peak_megabytes": _peak_megabytes(),
            }
            yield report
            started = time.perf_counter()

    def _reports(self, job: Job, fetch: Fetch) -> Iterator[Report]:
        if self._table is None or self._table.identity != job.table_id:
            self._table = fetch(job.table_id)
        assert self._table is not None
        if isinstance(job, CellsJob):
            yield from self._run_cells(job, self._table, fetch)
            return
        try:
            if isinstance(job, TuningJob):
                report = self._tune(job, self._table)
            else:
                assert isinstance(job, TrainingJob)
                report = self._train(job, self._table)
        except Exception as error:
            report = Report(failures=[Failure(_cause(error), traceback.format_exc())])
        yield report

    def _tune(self, job: TuningJob, table: Table) -> Report:
        recipes, seeds = [each.recipe for each in job.candidates], [each.seed for each in job.candidates]
        return Report(scores=score_recipes(job.architecture, table, recipes, seeds, self.device))

    def _train(self, job: TrainingJob, table: Table) -> Report:
        report = Report()
        stack = train_models(job.architecture, table, list(job.models.values()), self.device)
        for (model_id, upbringing), trained in zip(job.models.items(), stack, strict=True):
            report.results.append(CellResult(model_id, TRAINING, (0,), trained.health.status, trained.outcome))
            about = {"model": job.architecture.name, **job.architecture.parameters(), **upbringing.recipe}
            report.weights[model_id] = safetensors.torch.save(
                trained.network.state_dict(), metadata={"recipe": json.dumps(about)}
            )
        return report

    def _run_cells(self, job: CellsJob, table: Table, fetch: Fetch) -> Iterator[Report]:
        report, due = Report(last=False), time.monotonic() + _SECONDS_PER_REPORT
        for batch in job.batches:
            if time.monotonic() > due:
                yield report
                report, due = Report(last=False), time.monotonic() + _SECONDS_PER_REPORT
            try:
                outcome = batch.procedure.run(self._subject(job, table, fetch), job.status, batch.runs, job.seed)
                report.results.append(CellResult(job.model_id, batch.procedure_id, batch.runs, job.status, outcome))
            except Exception as error:
                report.failures.append(Failure(_cause(error), traceback.format_exc(), batch))
                # The cell may have stopped half-way through changing what the model remembers.
                self._subjects.pop(job.model_id, None)
        report.last = True
        yield report

    def _subject(self, job: CellsJob, table: Table, fetch: Fetch) -> Subject:
        if job.model_id not in self._subjects:
            while len(self._subjects) >= _MOST_LOADED_MODELS:
                self._subjects.popitem(last=False)
            network = job.architecture.build(table, job.upbringing.recipe)
            network.load_state_dict(safetensors.torch.load(fetch(job.model_id)), assign=True)
            model = ModelUnderTest(network, len(table.columns), self.device)
            self._subjects[job.model_id] = Subject(model, table, job.upbringing.data(table))
        self._subjects.move_to_end(job.model_id)
        return self._subjects[job.model_id]


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _peak_megabytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // (2**20 if sys.platform == "darwin" else 2**10)
