"""The jobs of a backlog, in the order to start them. It knows nothing of Ray.

A cell needs its model and perhaps things that it shares with others, and a model may need the tuned recipe.
Each result that arrives is stored, and releases the jobs that waited for it.
"""

import dataclasses
import heapq
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from dlqa_core.data.images import Data
from dlqa_core.experiments.training import TUNING_SHARE, Upbringing
from dlqa_core.models.space import Recipe
from dlqa_core.prerequisites import Prerequisite
from sweeps.backlog import Backlog, Unfinished
from sweeps.estimate import GridEstimate, stacks
from sweeps.jobs import BuildJob, CellsJob, Failure, Job, ModelJob, Report, RunBatch, TrainingJob, TuningJob
from sweeps.limits import GRACE_SECONDS, past_limit
from sweeps.plan import Grid, Plan, PlannedModel
from sweeps.progress import Tally
from sweeps.store import Store
from sweeps.supplies import Supplies
from sweeps.tuning import StoredSearch

# Tuning holds up models, and models hold up cells. Within a stage, the longest job starts first.
_TUNING, _TRAINING, _CELLS = range(3)

# A trial is about this long where its cells allow, so that a sweep has no long tail. Tune keeps some
# memory for each trial, so those of a very large study are longer.
_SECONDS_PER_TRIAL = 3.0
_MOST_TRIALS = 20_000

# How often a job's worker may die in a row before the job itself is blamed.
_MOST_ATTEMPTS = 4


class Agenda:
    def __init__(self, plan: Plan, store: Store) -> None:
        self._store, self._options = store, plan.study.options
        self.backlog = Backlog(plan, store)
        self.tally = Tally(self.backlog.cells, self.backlog.cells_stored)
        self._estimates = {grid: GridEstimate(grid, plan.study) for grid in plan.grids}
        self._queue: list[tuple[int, float, int, Job | Unfinished]] = []
        self._turns = itertools.count()
        # For each job that is out, how many of its batches have been reported.
        self._running: dict[Job, int] = {}
        self._deaths: dict[Job, float] = {}
        self._open_batches: Counter[tuple[str, str]] = Counter()
        self._searches: dict[str, StoredSearch] = {}
        self._waiting: dict[str, list[Grid]] = {}
        self._supplies = Supplies(store, self._start, self._abandon)

        for grid in plan.grids:
            self._expect(grid)
            self._release_models(grid, waits_for_tuning=False)
            if grid.tuning_id and any(each.model.waits_for_tuning for each in self._unfinished(grid)):
                self._waiting.setdefault(grid.tuning_id, []).append(grid)
        for tuning_id, (grid, *_) in self._waiting.items():
            record = store.tuning(tuning_id)
            record["recipe"] = record["recipe"] or self.backlog.recipe_of_stored_models(grid)
            self._searches[tuning_id] = StoredSearch(grid.model.space, plan.study.tuning, tuning_id, record)
            self.tally.expect(tuning_id, self._estimates[grid].tuning_seconds)
            self._release_rung(tuning_id)

    @property
    def is_finished(self) -> bool:
        return not self._queue and not self._running

    @property
    def ready(self) -> int:
        """At least this many jobs could start now."""
        return len(self._queue)

    @property
    def tables(self) -> list[Data]:
        return list({each.grid.table.identity: each.grid.table for each in self.backlog.models.values()}.values())

    def take(self) -> Job | None:
        """The next job, or None if all that are left wait for others."""
        while self._queue:
            self._store.begin_changes()
            *_, item = heapq.heappop(self._queue)
            if isinstance(item, Job):
                self._running[item] = 0
                return item
            # A model's jobs are made only now, so that a million cells are never in memory at once.
            for job, prerequisites in self._cells_jobs(item):
                self._supplies.admit(job, item.grid, prerequisites)
        return None

    def receive(self, job: Job, report: Report) -> None:
        if report.results:
            self._store.add(report.results, report.weights)
        for failure in report.failures:
            self._fail(job, failure)
        if isinstance(job, CellsJob):
            first = self._running[job]
            self._running[job] += len(report.results) + len(report.failures)
            for batch in job.batches[first : self._running[job]]:
                self._close(job, batch)
        elif isinstance(job, BuildJob) and report.built is not None:
            self.tally.seconds_done += job.seconds
            self._supplies.add(job, report.built)
        elif report.results or report.scores:
            self._release_after(job, report)
        if report.last:
            del self._running[job]
            self._deaths.pop(job, None)

    def lose(self, job: Job, cause: str, silent_seconds: float | None = 0) -> None:
        """The job's worker died this long after its last word, or (None) never started. What is left is done again."""
        reported = self._running[job]
        # A worker that cannot start says more about its node than about the job.
        deaths = (0 if reported else self._deaths.get(job, 0)) + (0.25 if silent_seconds is None else 1)
        suspect, verdict = job.batches[reported] if isinstance(job, CellsJob) else None, None
        limit = job.time_limit if isinstance(job, CellsJob) else None
        # Only the second time, since a node that vanishes is silent for about as long.
        if limit and deaths >= 2 and (silent_seconds or 0) > limit + GRACE_SECONDS:
            verdict = past_limit(limit)
        elif deaths >= _MOST_ATTEMPTS and isinstance(job, TrainingJob) and len(job.models) > 1:
            # As when the system kills a worker for its memory: half the stack may fit.
            for models in (list(job.models.items())[start::2] for start in (0, 1)):
                half = dataclasses.replace(job, models=dict(models), seconds=job.seconds / 2, is_part=True)
                self._push(_TUNING, half.seconds, half)
            reported = 1
        elif deaths >= _MOST_ATTEMPTS:
            verdict = f"its worker died {_MOST_ATTEMPTS} times: {cause}"
        if verdict:
            self.receive(job, Report(last=False, failures=[Failure(verdict, batch=suspect)]))
            reported, deaths = reported + 1, 0
        del self._running[job]
        self._deaths.pop(job, None)
        if isinstance(job, CellsJob) and job.batches[reported:]:
            job = dataclasses.replace(job, batches=job.batches[reported:], reports_each=True)
        elif reported:
            return
        self._deaths[job] = deaths
        self._push(_TUNING, job.seconds, job)

    def _push(self, stage: int, seconds: float, item: Job | Unfinished) -> None:
        heapq.heappush(self._queue, (stage, -seconds, next(self._turns), item))

    def _start(self, job: ModelJob) -> None:
        """A model's cells keep their model's place, so they are done before the next one's are made."""
        if isinstance(job, BuildJob):
            self._push(_TRAINING, job.seconds, job)
        else:
            self._push(_CELLS, self._cells_seconds(self.backlog.models[job.model_id]), job)

    def _abandon(self, job: ModelJob, failure: Failure) -> None:
        assert isinstance(job, CellsJob)
        for batch in job.batches:
            self._fail(job, dataclasses.replace(failure, batch=batch))
            self._close(job, batch)

    def _unfinished(self, grid: Grid) -> list[Unfinished]:
        found = (self.backlog.models.get(model.id) for model in grid.models)
        return list(dict.fromkeys(each for each in found if each and each.grid is grid))

    def _cells_seconds(self, each: Unfinished) -> float:
        return self._estimates[each.grid].cells_seconds(each.model) * len(each.procedures) / len(each.grid.procedures)

    def _expect(self, grid: Grid) -> None:
        unfinished = self._unfinished(grid)
        untrained = [each.model for each in unfinished if self._store.status(each.model.id) is None]
        estimate = self._estimates[grid]
        before_cells = estimate.training_seconds(untrained) + estimate.shared_seconds * bool(untrained)
        self.tally.expect(grid, before_cells + sum(map(self._cells_seconds, unfinished)))

    def _common(self, grid: Grid) -> dict[str, Any]:
        return {"table_id": grid.table.identity, "architecture": grid.model.architecture}

    def _upbringing(self, grid: Grid, model: PlannedModel) -> Upbringing:
        tuned = self._searches[grid.tuning_id].recipe if grid.tuning_id and model.waits_for_tuning else None
        return model.upbringing(tuned or grid.model.space.default_recipe)

    def _release_after(self, job: Job, report: Report) -> None:
        self.tally.seconds_done += job.seconds
        if isinstance(job, TuningJob):
            search = self._searches[job.tuning_id]
            completes_rung = search.add(job.candidates, report.scores)
            self._store.save_tuning(job.tuning_id, search.record)
            self.tally.spent[job.tuning_id] += job.seconds
            if completes_rung:
                self._release_rung(job.tuning_id)
        for result in report.results:
            self._release_cells(self.backlog.models[result.model_id])

    def _release_rung(self, tuning_id: str) -> None:
        search, grids = self._searches[tuning_id], self._waiting[tuning_id]
        for stack in stacks(grids[0], [(candidate, candidate.recipe) for candidate in search.rung]):
            if candidates := [candidate for candidate, _ in stack if search.score(candidate) is None]:
                seconds = TUNING_SHARE * self._estimates[grids[0]].stack_seconds(stack[0][1], len(candidates))
                job = TuningJob(**self._common(grids[0]), seconds=seconds, tuning_id=tuning_id, candidates=candidates)
                self._push(_TUNING, seconds, job)
        if search.recipe is not None:
            self._store.save_tuning(tuning_id, search.record)
            self.tally.expect(tuning_id, self.tally.spent[tuning_id])
            for grid in grids:
                self._estimates[grid].tuned = search.recipe
                self._expect(grid)
                self._release_models(grid, waits_for_tuning=True)

    def _release_models(self, grid: Grid, *, waits_for_tuning: bool) -> None:
        unfinished = {
            each.model.id: each for each in self._unfinished(grid) if each.model.waits_for_tuning == waits_for_tuning
        }
        if not unfinished:
            return
        untrained = {model_id for model_id in unfinished if self._store.status(model_id) is None}
        for model_id, each in unfinished.items():
            if model_id not in untrained:
                self._release_cells(each)
        # Stacks are cut from all the grid's models, so that an interruption does not change who shares one.
        alike = {
            model.id: self._upbringing(grid, model)
            for model in grid.models
            if model.waits_for_tuning == waits_for_tuning
        }
        members: list[tuple[str, Recipe]] = [(model_id, upbringing.recipe) for model_id, upbringing in alike.items()]
        for stack in stacks(grid, members):
            if models := {model_id: alike[model_id] for model_id, _ in stack if model_id in untrained}:
                seconds = self._estimates[grid].stack_seconds(stack[0][1], len(models))
                self._push(_TRAINING, seconds, TrainingJob(**self._common(grid), seconds=seconds, models=models))

    def _release_cells(self, each: Unfinished) -> None:
        if each.procedures:
            self._push(_CELLS, self._cells_seconds(each), each)

    def _cells_jobs(self, each: Unfinished) -> list[tuple[CellsJob, list[Prerequisite]]]:
        grid, model_id, upbringing = each.grid, each.model.id, self._upbringing(each.grid, each.model)
        size = grid.model.architecture.size(grid.table, upbringing.recipe)
        batches = [
            RunBatch(planned.id, planned.procedure, runs, planned.procedure.seconds(grid.table, size, len(runs)))
            # Cells of one metric stay together, so that it is fitted to the model as seldom as can be.
            for planned in sorted(each.procedures, key=lambda planned: planned.names.metric)
            for runs in self.backlog.missing_batches(model_id, planned)
        ]
        self._open_batches.update((model_id, batch.procedure_id) for batch in batches)
        # Only batches with the same needs share a job, so that none waits for, or fails with, another's.
        by_needs: dict[tuple[Prerequisite, ...], list[RunBatch]] = {}
        is_testable = self._store.status(model_id) != "diverged"
        for batch in batches:
            needs = batch.procedure.prerequisites(grid.table, batch.runs, self._options.seed) if is_testable else []
            by_needs.setdefault(tuple(needs), []).append(batch)
        length = max(_SECONDS_PER_TRIAL, self.tally.seconds_expected / _MOST_TRIALS)
        about = {
            "model_id": model_id,
            "upbringing": upbringing,
            "status": self._store.status(model_id),
            "seed": self._options.seed,
            "time_limit": self._options.time_limit_seconds,
            "reports_each": self._options.time_limit_seconds is not None,
        }
        jobs = [
            (
                CellsJob(**self._common(grid), **about, seconds=sum(batch.seconds for batch in chunk), batches=chunk),
                [*needs],
            )
            for needs, alike in by_needs.items()
            for chunk in _chunks(alike, length)
        ]
        return sorted(jobs, key=lambda each: -each[0].seconds)

    def _close(self, job: CellsJob, batch: RunBatch) -> None:
        cell = job.model_id, batch.procedure_id
        self.tally.seconds_done += batch.seconds
        self._open_batches[cell] -= 1
        if not self._open_batches[cell]:
            del self._open_batches[cell]
            self.tally.cells_done += cell not in self.tally.failed

    def _fail(self, job: Job, failure: Failure) -> None:
        """A failed training or tuning fails every cell that waits for it."""
        if isinstance(job, BuildJob):
            self._supplies.fail(job, failure)
            return
        if isinstance(job, CellsJob) and failure.batch:
            cells, cause = [(job.model_id, failure.batch.procedure_id)], failure.cause
        else:
            if isinstance(job, TuningJob):
                waiting = (each.model for grid in self._waiting[job.tuning_id] for each in self._unfinished(grid))
                model_ids, cause = (
                    [model.id for model in waiting if model.waits_for_tuning],
                    f"tuning failed: {failure.cause}",
                )
            else:
                assert isinstance(job, TrainingJob)
                model_ids = [failure.model_id] if failure.model_id else list(job.models)
                cause = f"training failed: {failure.cause}"
            cells = [(key, planned.id) for key in model_ids for planned in self.backlog.models[key].procedures]
        self.tally.failed.update(cells)
        self._store.add_failure(cells, cause, failure.traceback)


def _chunks(batches: list[RunBatch], seconds: float) -> Iterator[list[RunBatch]]:
    chunk: list[RunBatch] = []
    length = 0.0
    for batch in batches:
        if chunk and length + batch.seconds > seconds:
            yield chunk
            chunk, length = [], 0.0
        chunk.append(batch)
        length += batch.seconds
    yield chunk
