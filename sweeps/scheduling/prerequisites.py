"""Track the prerequisites that cells share: which are stored, and which jobs wait for the others."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from dlqa_core.base.identity import digest
from dlqa_core.data.images import Data
from dlqa_core.harness.prerequisites import Prerequisite
from sweeps.planning.grid import Grid
from sweeps.storage.store import Store
from sweeps.worker.jobs import BuildJob, JobFailure, ModelJob


class PrerequisiteTracker:
    """Give each job to `start` once all that it needs is stored, or to `abandon` if something cannot be built."""

    def __init__(
        self, store: Store, start: Callable[[ModelJob], None], abandon: Callable[[ModelJob, JobFailure], None]
    ) -> None:
        self._store, self._start, self._abandon = store, start, abandon
        # By the id of what is being built.
        self._waiting: dict[str, list[ModelJob]] = defaultdict(list)
        self._lacking: dict[ModelJob, set[str]] = {}
        self._failed: dict[str, JobFailure] = {}

    def admit(self, job: ModelJob, grid: Grid, prerequisites: Sequence[Prerequisite]) -> None:
        """Start the job, or hold it back and admit jobs that build what it lacks."""
        data, by_id = grid.data, {self._id(job, grid, each): each for each in prerequisites}
        job = dataclasses.replace(job, shared={each.key: key for key, each in by_id.items()})
        lacking = {key: each for key, each in by_id.items() if not self._store.has_shared(key)}
        if failure := next((self._failed[key] for key in lacking if key in self._failed), None):
            self._give_up(job, failure)
        elif not lacking:
            self._start(job)
        else:
            self._lacking[job] = set(lacking)
            new = [key for key in lacking if key not in self._waiting]
            for key in lacking:
                self._waiting[key].append(job)
            for key in new:
                self.admit(_build_job(job, data, lacking[key], key), grid, lacking[key].prerequisites(data))

    def add(self, job: BuildJob, content: bytes) -> None:
        """Store what the job built, and start the jobs that lacked only that."""
        self._store.add_shared(job.shared_id, content)
        for waiting in self._waiters(job):
            self._lacking[waiting].remove(job.shared_id)
            if not self._lacking[waiting]:
                del self._lacking[waiting]
                self._start(waiting)

    def fail(self, job: BuildJob, failure: JobFailure) -> None:
        """Give up on a prerequisite, and on every job that waits for it."""
        self._give_up(job, JobFailure(f"making its {job.prerequisite.name} failed: {failure.cause}", failure.traceback))

    def _give_up(self, job: ModelJob, failure: JobFailure) -> None:
        self._lacking.pop(job, None)
        if isinstance(job, BuildJob):
            self._failed[job.shared_id] = failure
            for waiting in self._waiters(job):
                self._give_up(waiting, failure)
        else:
            self._abandon(job, failure)

    def _waiters(self, job: BuildJob) -> Iterator[ModelJob]:
        return (each for each in self._waiting.pop(job.shared_id, []) if each in self._lacking)

    def _id(self, job: ModelJob, grid: Grid, prerequisite: Prerequisite) -> str:
        """Return the id under which a prerequisite is stored. One from a file is also lent to the store."""
        if file := grid.prerequisite_files.loaded.get(prerequisite.key):
            self._store.lend(*file)
            return file[0]
        # With the weights' checksum, so that nothing made for a lost model serves the one trained in its place.
        model = [job.model_id, self._store.weights_checksum(job.model_id)] if prerequisite.is_per_model else []
        needs = [self._id(job, grid, each) for each in prerequisite.prerequisites(grid.data)]
        return f"{prerequisite.name}-{digest(job.data_id, model, prerequisite.key, *needs)}"


def _build_job(job: ModelJob, data: Data, prerequisite: Prerequisite, shared_id: str) -> BuildJob:
    """Return the job that builds a prerequisite for `job`.

    A prerequisite that needs no model still goes with the first model that asks for it.
    """
    recipe = job.config.recipe
    return BuildJob(
        data_id=job.data_id,
        architecture=job.architecture,
        seconds=prerequisite.seconds(data, job.architecture.size(data, recipe), recipe),
        model_id=job.model_id,
        config=job.config,
        prerequisite=prerequisite,
        shared_id=shared_id,
    )
