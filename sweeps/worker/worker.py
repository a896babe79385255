"""The worker does the jobs. It imports no Ray, so it can be tested on any machine that has PyTorch."""

import functools
import os
import socket
import sys
import threading
import time
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from dlqa_core.base.devices import smaller_passes, use_float32
from dlqa_core.data.images import Data
from dlqa_core.experiments.outcome import Outcome
from dlqa_core.experiments.training import TRAINING, ModelConfig, TrainedModel, score_recipes, train_models
from dlqa_core.harness.health import Health
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.prerequisites import packed, unpacked
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Origin
from dlqa_core.models.checkpoints import Checkpoint, Checkpoints
from dlqa_core.models.weights import read_weights, weights_file
from sweeps.worker.environment import describe_environment
from sweeps.worker.gpus import require_working
from sweeps.worker.jobs import (
    BuildJob,
    Candidate,
    CellResult,
    CellsJob,
    Job,
    JobFailure,
    JobReport,
    ModelJob,
    RunBatch,
    StackJob,
    TrainingJob,
    TuningJob,
)
from sweeps.worker.limits import (
    ThreadLeftRunning,
    TimeLimitPassed,
    free_memory,
    in_halves,
    is_out_of_memory,
    time_limit,
)
from sweeps.worker.relay import relayed

T = TypeVar("T")
_SECONDS_PER_REPORT = 1.0
_MOST_LOADED_MODELS = 4

# Gives a dataset, the weights of a model or a prerequisite, by its id. It is not asked for what is still loaded.
Fetch = Callable[[str], Any]
# Gives the checkpoints for one attempt at a training.
NewCheckpoints = Callable[[], Checkpoints | None]


class Worker:
    """Each worker does one job at a time on its device, and keeps its latest dataset and a few models loaded."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._data: Data | None = None
        self._subjects: OrderedDict[str, Subject] = OrderedDict()
        # Since the latest report, how often a model was loaded and a metric was fitted to one.
        self._loads = self._fits = 0
        # Now, so that it describes the code that was imported even if the files are later replaced.
        self._environment = describe_environment(device)
        # Those that ran before any user's code. Another one may be left over from an interrupted cell.
        self._own_threads = set(threading.enumerate())
        _configure_thread()

    def work(self, job: Job, fetch: Fetch, checkpoint: bytes | None = None) -> Iterator[JobReport]:
        """Do a job, and yield its reports. An error in the work is reported as a failure.

        It raises `BrokenGpu` or `ThreadLeftRunning` instead where the worker must be replaced.
        A training resumes from `checkpoint`, which is the content of the latest one that the job reported.
        """
        started = time.perf_counter()
        use_float32()  # unpickling the job may have loaded the user's code
        for report in self._reports(job, fetch, checkpoint):
            report.environment = self._environment
            report.worker = {
                "worker": f"{socket.gethostname()}:{os.getpid()}",
                "seconds": round(time.perf_counter() - started, 4),
                "peak_megabytes": _peak_megabytes(),
                "loads": self._loads,
                "fits": self._fits,
            }
            report.loaded, self._loads, self._fits = tuple(self._subjects), 0, 0
            yield report
            started = time.perf_counter()

    def _reports(self, job: Job, fetch: Fetch, checkpoint: bytes | None) -> Iterator[JobReport]:
        if self._data is None or self._data.identity != job.data_id:
            self._data = fetch(job.data_id)
        assert self._data is not None
        if isinstance(job, CellsJob):
            yield from self._run_cells(job, self._loader(job, self._data, fetch))
        elif isinstance(job, StackJob) and job.checkpoint_id:
            yield from relayed(functools.partial(self._resumable, job, self._data, fetch, checkpoint))
        else:
            yield self._only_report(job, self._data, fetch, lambda: None)

    def _resumable(
        self, job: StackJob, data: Data, fetch: Fetch, latest: bytes | None, send: Callable[[JobReport], None]
    ) -> JobReport:
        """Train from the latest checkpoint, `send` a report with each new one, and return the last report."""

        def keep(checkpoint: Checkpoint) -> None:
            nonlocal latest
            latest = checkpoint.content
            send(JobReport(last=False, checkpoint=checkpoint))

        def new_checkpoints() -> Checkpoints:
            checkpoints = Checkpoints(latest, keep, job.checkpoint_interval)
            if checkpoints.is_damaged:
                send(JobReport(last=False, notices={"A checkpoint is damaged, so its training starts again."}))
            return checkpoints

        _configure_thread()
        return self._only_report(job, data, fetch, new_checkpoints)

    def _only_report(self, job: Job, data: Data, fetch: Fetch, checkpoints: NewCheckpoints) -> JobReport:
        """Do a job whose results all come at its end."""
        report, load = JobReport(), self._loader(job, data, fetch) if isinstance(job, BuildJob) else None
        try:
            if isinstance(job, BuildJob) and load:
                subject = load()
                report.built = self._within_memory(job, subject, report, lambda: packed(job.prerequisite, subject))
            elif isinstance(job, TuningJob):
                self._tune(job, data, report, checkpoints)
            elif isinstance(job, TrainingJob):
                self._train(job, data, report, checkpoints)
        except (Exception, SystemExit) as error:
            require_working(self.device, error)
            report = JobReport(failures=[JobFailure(_cause(error), traceback.format_exc())])
        return report

    def _halving_stack(self, report: JobReport) -> None:
        """Unload the models to make room, and tell the user that stacks have become smaller."""
        self._subjects.clear()
        report.notices.add("A worker ran out of memory, and trains its models in smaller stacks.")

    def _tune(self, job: TuningJob, data: Data, report: JobReport, checkpoints: NewCheckpoints) -> None:
        def score(candidates: Sequence[Candidate]) -> list[Health]:
            recipes, seeds = [each.recipe for each in candidates], [each.seed for each in candidates]
            try:
                return score_recipes(job.architecture.plain, data, recipes, seeds, self.device, checkpoints())
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                require_working(self.device, error)
                if len(candidates) == 1:
                    report.notices.add(f"A recipe failed in tuning, and was passed over: {_cause(error)}")
                    return [Health("diverged", None, None, _cause(error))]
            # A recipe that raises must not fail the others in its stack.
            return [score([each])[0] for each in candidates]

        report.scores = in_halves(job.candidates, score, lambda: self._halving_stack(report))

    def _train(self, job: TrainingJob, data: Data, report: JobReport, checkpoints: NewCheckpoints) -> None:
        def train(model_ids: Sequence[str]) -> list[tuple[str, TrainedModel]]:
            """Train the models. One that raises is narrowed down by halves, so that it does not fail its stack."""
            try:
                configs = [job.models[model_id] for model_id in model_ids]
                trained = train_models(job.architecture, data, configs, self.device, checkpoints())
                return list(zip(model_ids, trained, strict=True))
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                require_working(self.device, error)
                if len(model_ids) == 1:
                    report.failures.append(JobFailure(_cause(error), traceback.format_exc(), model_id=model_ids[0]))
                    return []
            return train(model_ids[: len(model_ids) // 2]) + train(model_ids[len(model_ids) // 2 :])

        for model_id, trained in in_halves(list(job.models), train, lambda: self._halving_stack(report)):
            outcome = trained.outcome
            if job.is_part or (len(job.models) > 1 and (report.notices or report.failures)):
                cause = "out of memory" if report.notices else "its stack failed"
                outcome = outcome.noted(f"{cause}, so it was trained in a smaller stack")
            report.results.append(CellResult(model_id, TRAINING, (0,), trained.health.status, outcome))
            report.weights[model_id] = weights_file(
                trained.network.weights(), _origin(job, job.models[model_id]).written(data)
            )

    def _loader(self, job: ModelJob, data: Data, fetch: Fetch) -> Callable[[], Subject]:
        """Return a function that loads the job's model with its prerequisites.

        They are fetched now, outside any `try`: what does not arrive is the cluster's fault, and worth a retry.
        """
        weights = functools.cache(lambda: fetch(job.model_id))
        if job.model_id not in self._subjects:
            weights()
        delivered = {key: functools.partial(unpacked, fetch(shared_id)) for key, shared_id in job.shared.items()}

        def load() -> Subject:
            subject = self._subject(job, data, weights)
            subject.delivered = delivered
            return subject

        return load

    def _run_cells(self, job: CellsJob, load: Callable[[], Subject]) -> Iterator[JobReport]:
        report, due = JobReport(last=False), time.monotonic() + _SECONDS_PER_REPORT
        for number, batch in enumerate(job.batches):
            if number and (job.reports_each or time.monotonic() > due):
                yield report
                report, due = JobReport(last=False), time.monotonic() + _SECONDS_PER_REPORT
            try:
                outcome = self._run_batch(job, batch, load(), report)
                report.results.append(CellResult(job.model_id, batch.procedure_id, batch.runs, job.status, outcome))
            except (Exception, TimeLimitPassed, SystemExit) as error:
                require_working(self.device, error)
                if isinstance(error, TimeLimitPassed) and set(threading.enumerate()) - self._own_threads:
                    raise ThreadLeftRunning from error
                report.failures.append(JobFailure(_cause(error), traceback.format_exc(), batch))
                # The cell may have stopped half-way through changing what the model remembers.
                self._subjects.pop(job.model_id, None)
        report.last = True
        yield report

    def _run_batch(self, job: CellsJob, batch: RunBatch, subject: Subject, report: JobReport) -> Outcome:
        def run() -> Outcome:
            with time_limit(job.time_limit):
                return batch.procedure.run(subject, job.status, batch.runs, job.seed)

        earlier_fits = subject.fits
        outcome, model = self._within_memory(job, subject, report, run), subject.model
        self._fits += subject.fits - earlier_fits
        if model.batch_size < model.planned_batch_size:
            return outcome.noted(f"out of memory, so inputs went {model.batch_size} at a time")
        return outcome

    def _within_memory(self, job: ModelJob, subject: Subject, report: JobReport, work: Callable[[], T]) -> T:
        """Call `work`, and halve the model's batch size and try again for as long as memory runs out."""
        model = subject.model
        while True:
            try:
                with smaller_passes(model.planned_batch_size // model.batch_size):
                    return work()
            except Exception as error:
                if model.batch_size == 1 or not is_out_of_memory(error):
                    raise
            model.batch_size //= 2
            report.notices.add("A worker ran out of memory, and sends fewer inputs through its model at a time.")
            self._subjects = OrderedDict({job.model_id: subject})
            free_memory()

    def _subject(self, job: ModelJob, data: Data, weights: Callable[[], bytes]) -> Subject:
        """Return the job's model as a subject. Loading one may unload the least recently used."""
        if job.model_id not in self._subjects:
            while len(self._subjects) >= _MOST_LOADED_MODELS:
                self._subjects.popitem(last=False)
            self._loads += 1
            network = job.architecture.build(data, job.config.recipe)
            use_float32()
            network.load_weights(read_weights(weights()))
            (model,) = in_halves(
                [network], lambda one: [ModelUnderTest(one[0], data.input_shape, self.device)], self._subjects.clear
            )
            self._subjects[job.model_id] = Subject(model, data, job.config.data(data), _origin(job, job.config))
        self._subjects.move_to_end(job.model_id)
        return self._subjects[job.model_id]


def _configure_thread() -> None:
    """Make the settings that PyTorch keeps for each thread."""
    # One thread, since a parallel sum's order would make results depend on the machine's load.
    torch.set_num_threads(1)
    # Weight decay drives idle weights into subnormal numbers, which a CPU computes many times slower.
    torch.set_flush_denormal(True)


def _origin(job: Job, config: ModelConfig) -> Origin:
    return Origin(job.architecture, config.recipe, config.seed)


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, TimeLimitPassed) else f"{type(error).__name__}: {error}"


def _peak_megabytes() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset // 2**20
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // 2**20 if sys.platform == "darwin" else peak // 2**10  # macOS counts bytes, and Linux kilobytes
