"""The driver gives the scheduler's jobs to the pool's workers, and their reports back to the scheduler."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import Any

import ray
from ray import cloudpickle

from dlqa_core.data.images import Data
from sweeps.execution.actor import ARCHITECTURE, CHECKPOINT, START, SharedObject
from sweeps.execution.cluster import Cluster
from sweeps.execution.pool import PooledWorker, WorkerPool
from sweeps.execution.trial_records import TrialRecord
from sweeps.scheduling.retries import Death
from sweeps.scheduling.scheduler import Scheduler
from sweeps.storage.store import Store
from sweeps.worker.environment import require_same_code
from sweeps.worker.jobs import Job, JobReport, ModelJob

log = logging.getLogger(__name__)

_MOST_FILES_SHARED = 64


class Driver:
    """The driver decides what each of Tune's trials is: the start of a worker, or a job for a chosen one.

    `joined` and `left` list the workers that Tune has yet to be told of.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        store: Store,
        cluster: Cluster,
        on_report: Callable[[Job, JobReport], None],
        on_tick: Callable[[], None],
    ) -> None:
        self._scheduler, self._store, self.cluster = scheduler, store, cluster
        self._on_report, self._on_tick = on_report, on_tick
        self.pool = WorkerPool(cluster, store.layout.logs / "workers.log", self._on_leave)
        self.joined: list[PooledWorker] = []
        self.left: list[PooledWorker] = []
        # By trial. One that is not here has ended or was given up, and what it reports is ignored.
        self._workers: dict[str, PooledWorker] = {}
        self._jobs: dict[str, tuple[Job, TrialRecord]] = {}
        self._unstored: list[tuple[Job, JobReport]] = []
        self._is_quiet = True
        # Each is put once, so it reaches each node once. Given weights are part of an architecture.
        self._datasets = {data.identity: SharedObject(ray.put(data), _megabytes(data)) for data in scheduler.datasets}
        self._architectures: dict[int, SharedObject] = {}
        self._file = functools.lru_cache(_MOST_FILES_SHARED)(lambda key: _shared(store.content(key)))

    @property
    def is_finished(self) -> bool:
        return self._scheduler.is_finished

    def tick(self) -> None:
        self._store_reports()
        self._on_tick()
        self.cluster.head.check()
        self.pool.watch(self._scheduler.ready, is_quiet=self._is_quiet)
        self._is_quiet = True

    def issue(self, trial_id: str) -> dict[str, Any] | None:
        """Return the config of the next trial, or None if none can start now."""
        if not self._workers:  # Tune's own ticks stop while no trial is live
            self.tick()
        if self._scheduler.ready and (idle := self.pool.idle):
            worker = next((each for each in idle if self._scheduler.has_work_on(each.loaded)), idle[0])
            elsewhere = {key for each in self.pool.workers.values() if each is not worker for key in each.loaded}
            if job := self._scheduler.take(worker.loaded, elsewhere):
                self._jobs[trial_id] = job, TrialRecord(job, self._scheduler)
                light = dataclasses.replace(job, architecture=None)  # type: ignore[arg-type]
                worker.actor.assign.remote(cloudpickle.dumps(light), self._objects(job))
                if isinstance(job, ModelJob):
                    worker.loaded = (*worker.loaded, job.model_id)
                return self._begin(trial_id, worker) | self._jobs[trial_id][1].config
        if new := self.pool.add(self._scheduler.ready):
            self.joined.append(new)
            return self._begin(trial_id, new) | {"stage": START, "folder": new.node.folder}
        return None

    def _begin(self, trial_id: str, worker: PooledWorker) -> dict[str, Any]:
        self._workers[trial_id], worker.trial_id, worker.since = worker, trial_id, self.pool.clock()
        return {"worker": worker.config}

    def _objects(self, job: Job) -> dict[str, SharedObject]:
        if id(job.architecture) not in self._architectures:
            weights = getattr(job.architecture, "weights", b"")
            self._architectures[id(job.architecture)] = SharedObject(ray.put(job.architecture), len(weights) / 1e6)
        objects = {job.data_id: self._datasets[job.data_id], ARCHITECTURE: self._architectures[id(job.architecture)]}
        if isinstance(job, ModelJob):
            objects |= {key: self._file(key) for key in (job.model_id, *job.shared.values())}
        if checkpoint := self._scheduler.checkpoints.resume(job):
            objects[CHECKPOINT] = _shared(checkpoint)
        return objects

    def hear_from(self, trial_id: str) -> None:
        self._is_quiet = False
        if trial_id in self._workers:
            self.pool.hear(self._workers[trial_id])

    def receive(self, trial_id: str, result: dict[str, Any]) -> None:
        """Take a trial's report out of its result, which Tune would keep, and put the main measures in."""
        report, actor = result.pop("report", None), result.pop("actor", None)
        if (worker := self._workers.get(trial_id)) is None:
            return
        if report is None:
            require_same_code(worker.node.host, result["code"])
            self.pool.started(worker, actor)
        else:
            job, record = self._jobs[trial_id]
            result |= record.metrics(report)
            self._unstored.append((job, report))
            # Tune tells a worker to go on only after this call, so any other report waits for the next tick.
            if report.last:
                self._store_reports()
        self.hear_from(trial_id)
        if report is None or report.last:
            del self._workers[trial_id]
            self._jobs.pop(trial_id, None)
            worker.trial_id, worker.since, worker.loaded = None, worker.heard, report.loaded if report else ()

    def _store_reports(self) -> None:
        while self._unstored:
            job, report = self._unstored.pop(0)
            self._on_report(job, report)
            self._scheduler.receive(job, report)

    def lose(self, trial_id: str, ray_error: str) -> None:
        self._is_quiet = False
        if trial_id in self._workers:
            self.pool.died(self._workers[trial_id], ray_error)

    def _on_leave(self, worker: PooledWorker, death: Death | None) -> None:
        self.left.append(worker)
        if death:
            self._store_reports()
        self._workers.pop(worker.trial_id or "", None)
        job, _ = self._jobs.pop(worker.trial_id or "", (None, None))
        if death:
            redone = " What it had not finished will be done again." if job else ""
            log.warning("A worker was lost (%s): %s.%s", worker, death.cause.rstrip("."), redone)
        if death and job:
            self._scheduler.lose(job, death)


def _shared(content: bytes) -> SharedObject:
    return SharedObject(ray.put(content), len(content) / 1e6)


def _megabytes(data: Data) -> float:
    return (data.train.inputs.nbytes + data.test.inputs.nbytes) / 1e6
