"""Run the scheduler's jobs as the trials of one Ray Tune `fit()`."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sweeps.execution.actor import CHECKPOINT, Actor, JobPayload
from sweeps.execution.cluster import Cluster
from sweeps.execution.ray_internals import keep_idle_actors
from sweeps.scheduling.scheduler import Scheduler
from sweeps.worker.jobs import Job, JobReport, ModelJob

log = logging.getLogger(__name__)

_LONGEST_CAUSE = 400
_SECONDS_BEFORE_COMPLAINT = 90
# A new worker takes seconds to start, so idle ones are kept for this long after the latest job was issued.
_SECONDS_KEPT_IDLE = 60


class Driver:
    """The driver hands the scheduler's jobs to Tune, and their reports back."""

    def __init__(
        self,
        scheduler: Scheduler,
        cluster: Cluster,
        content: Callable[[str], bytes],
        on_report: Callable[[Job, JobReport], None],
        on_tick: Callable[[], None],
    ) -> None:
        self._scheduler, self._cluster, self._content = scheduler, cluster, content
        self._on_report, self.on_tick = on_report, on_tick
        # Each is put once, so it reaches each node once and is shared by the workers there.
        self._datasets = {data.identity: ray.put(data) for data in scheduler.datasets}
        self._payloads: dict[str, JobPayload] = {}
        self._last_heard: dict[str, float] = {}
        self._idle_since = self._last_issued = time.monotonic()
        self._most_running = 0
        self._error: Exception | None = None

    def run(self) -> None:
        resources = tune.PlacementGroupFactory([self._cluster.worker_resources])
        trial_scheduler = _FairTrialScheduler(self, resources)
        tuner = tune.Tuner(
            tune.with_resources(Actor, resources),
            tune_config=tune.TuneConfig(
                search_alg=_JobSearcher(self),
                scheduler=trial_scheduler,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=str(self._cluster.scratch),
                verbose=0,
                progress_reporter=tune.CLIReporter(),  # the default one clears a notebook's output
                callbacks=[_Receiver(self)],
                # Tune would restart a trial from its first cell. The scheduler issues only what is left.
                failure_config=tune.FailureConfig(max_failures=0),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except Exception:
            # Tune wraps what a callback raises, which would hide a cause such as a full disk.
            if self._error is None:
                raise
        finally:
            if self._cluster.outlives_study and (self._payloads or not self._scheduler.is_finished):
                trial_scheduler.end_actors()
        if self._error is not None:
            raise self._error

    def issue(self, trial_id: str) -> dict[str, Any] | str | None:
        """Return the config of the next trial, None if none can start now, or `FINISHED` when all is done."""
        if self._scheduler.is_finished:
            return Searcher.FINISHED
        self.on_tick()  # Tune's own ticks stop while no trial is live
        running = len(self._payloads)
        if self._last_heard or not running:
            self._idle_since = time.monotonic()
        elif time.monotonic() - self._idle_since > _SECONDS_BEFORE_COMPLAINT:
            log.warning("No worker has started for a while. Are the cluster's resources taken by other jobs?")
            self._idle_since = math.inf
        if running >= self._cluster.slots(running, self._scheduler.ready) or (job := self._scheduler.take()) is None:
            return None
        objects: dict[str, Any] = {job.data_id: self._datasets[job.data_id]}
        if isinstance(job, ModelJob):
            objects |= {key: ray.put(self._content(key)) for key in (job.model_id, *job.shared.values())}
        if checkpoint := self._scheduler.checkpoints.resume(job):
            objects[CHECKPOINT] = ray.put(checkpoint)
        self._payloads[trial_id] = JobPayload(job, objects)
        self._last_issued, self._most_running = time.monotonic(), max(self._most_running, running + 1)
        return {"payload": self._payloads[trial_id]}

    @property
    def spare_workers(self) -> int:
        """Return how many idle workers are worth keeping, for the jobs that wait on those still running."""
        is_soon = not self._scheduler.is_finished and time.monotonic() - self._last_issued < _SECONDS_KEPT_IDLE
        return self._most_running if is_soon else 0

    def receive(self, trial_id: str, report: JobReport) -> None:
        job = self._payloads[trial_id].job
        assert job is not None
        try:
            self._on_report(job, report)  # first, as it may refuse the worker
            self._scheduler.receive(job, report)
        except Exception as error:
            self._error = error
            raise
        self.hear_from(trial_id)
        if report.last:
            self._payloads.pop(trial_id).empty()
            del self._last_heard[trial_id]

    def hear_from(self, trial_id: str) -> None:
        self._last_heard[trial_id] = time.monotonic()

    def lose(self, trial: Trial) -> None:
        """Tell the scheduler that a trial's worker died."""
        if (payload := self._payloads.pop(trial.trial_id, None)) and payload.job:
            log.warning("A worker was lost. What it had not finished will be done again.")
            last_heard = self._last_heard.pop(trial.trial_id, None)
            self._scheduler.lose(payload.job, _cause_of_death(trial), last_heard and time.monotonic() - last_heard)
            payload.empty()

    def __getstate__(self) -> dict[str, Any]:
        # `Tuner` pickles its searcher and callbacks for a restore that is never used.
        return {}


def _cause_of_death(trial: Trial) -> str:
    # `Trial.get_error` looks in the storage folder, where the file is copied only later.
    try:
        text = Path(trial.error_file or "").read_text()
    except OSError:
        return "see logs/ray.log"
    text = " ".join(text.split())
    _, marker, detail = text.partition("Worker exit detail: ")
    return detail[:_LONGEST_CAUSE] if marker else text[-_LONGEST_CAUSE:]


class _JobSearcher(Searcher):
    """The searcher suggests the driver's next job to Tune as a trial."""

    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self._driver = driver

    def suggest(self, trial_id: str) -> Any:
        return self._driver.issue(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Receiver(tune.Callback):
    """The receiver passes Tune's events on to the driver."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        # Taken out of the result, which Tune would keep.
        self._driver.receive(trial.trial_id, result.pop("report"))

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._driver.hear_from(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._driver.lose(trial)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._driver.on_tick()


class _FairTrialScheduler(FIFOScheduler):
    """Keep every worker at work. Tune asks this scheduler before each step."""

    def __init__(self, driver: Driver, resources: tune.PlacementGroupFactory) -> None:
        super().__init__()
        self._driver, self._resources, self._spare = driver, resources, 0
        self._controller: Any = None

    def end_actors(self) -> None:
        """Free the workers of a sweep that was broken off, which Tune would leave to the end of the process."""
        if self._controller:
            keep_idle_actors(self._controller, self._resources, -self._spare)
            self._controller.cleanup()

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        self._controller = tune_controller
        spare = self._driver.spare_workers
        keep_idle_actors(tune_controller, self._resources, spare - self._spare)
        self._spare = spare
        # Its own choice hands each free actor the trial of one still starting, which then never gets to work.
        return None  # noqa: RET501
