"""Order the work that is ready, so that each model's jobs go to the worker that has it loaded."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Container, Sequence

from sweeps.storage.pending import PendingModel
from sweeps.worker.jobs import Job, ModelJob


class JobQueue:
    """A job queue holds jobs that any worker can do, jobs for the holder of a model, and models with no jobs yet.

    `open_model` makes a model's jobs and adds them. It is called as late as can be, so that a million cells are never
    in memory at once.
    """

    def __init__(self, open_model: Callable[[PendingModel], None]) -> None:
        self._open_model, self._turns = open_model, itertools.count()
        self._urgent: list[tuple[int, float, int, Job]] = []
        self._by_model: dict[str, deque[ModelJob]] = {}
        self._unopened: dict[str, PendingModel] = {}
        # The ids of the unopened models, the longest first. It may still list one that has been opened out of turn.
        self._order: list[tuple[float, int, str]] = []

    def __len__(self) -> int:
        """Return a lower bound on the number of jobs."""
        return len(self._urgent) + len(self._unopened) + sum(map(len, self._by_model.values()))

    def add_urgent(self, job: Job, stage: int) -> None:
        """Add a job that others wait for. An earlier stage goes first, and within it the longest job."""
        heapq.heappush(self._urgent, (stage, -job.seconds, next(self._turns), job))

    def add_for_model(self, job: ModelJob, *, first: bool = False) -> None:
        own = self._by_model.setdefault(job.model_id, deque())
        own.insert(0 if first else len(own), job)

    def add_model(self, model: PendingModel, seconds: float) -> None:
        self._unopened[model.model.id] = model
        heapq.heappush(self._order, (-seconds, next(self._turns), model.model.id))

    def has_work_on(self, model_ids: Sequence[str]) -> bool:
        return any(each in self._by_model or each in self._unopened for each in model_ids)

    def take(self, loaded: Sequence[str], elsewhere: Container[str]) -> Job | None:
        """Return the next job for a worker that has `loaded` some models, while others are loaded `elsewhere`.

        It gets a job on its own models, or else on one that nobody has. Only rather than idle does it share a model.
        """
        if self._urgent:
            return heapq.heappop(self._urgent)[-1]
        for model_id in reversed(loaded):
            if self._opened(model_id):
                return self._pop(model_id)
        for model_id in (each for each in self._by_model if each not in elsewhere):
            return self._pop(model_id)
        while self._order and not self._urgent:
            if self._opened(model_id := heapq.heappop(self._order)[-1]) and model_id not in elsewhere:
                return self._pop(model_id)
        if self._urgent:  # opening a model has called for something that all share
            return heapq.heappop(self._urgent)[-1]
        if not self._by_model:
            return None
        # From the far end, where the jobs need other metrics than those that the holder has fitted.
        return self._pop(max(self._by_model, key=lambda key: sum(each.seconds for each in self._by_model[key])), -1)

    def _opened(self, model_id: str) -> bool:
        """Make a model's jobs if it has none yet, and return whether any of them is ready."""
        if model_id in self._unopened:
            self._open_model(self._unopened.pop(model_id))
        return model_id in self._by_model

    def _pop(self, model_id: str, place: int = 0) -> ModelJob:
        own = self._by_model[model_id]
        job = own.pop() if place else own.popleft()
        if not own:
            del self._by_model[model_id]
        return job
