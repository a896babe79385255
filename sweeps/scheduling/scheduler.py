"""The scheduler turns the pending work into jobs, in the order to start them. It knows nothing of Ray.

A cell needs its model and perhaps things that it shares with others, and a model may need the tuned recipe. Each result
that arrives is stored, and releases the jobs that waited for it. Once nothing is under way for a model, its values
decide what follows: more runs, or the next round of a search.
"""

import dataclasses
import logging
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any

from analysis.results.layout import TRAINING
from dlqa_core.data.images import Data
from dlqa_core.experiments.training import TUNING_SHARE, ModelConfig
from dlqa_core.models.space import Recipe
from sweeps.planning.estimate import GridEstimate, search_seconds, stacks
from sweeps.planning.grid import Grid, PlannedModel, PlannedProcedure
from sweeps.planning.plan import StudyPlan
from sweeps.scheduling.checkpoints import CheckpointTracker
from sweeps.scheduling.chunking import cells_jobs
from sweeps.scheduling.prerequisites import PrerequisiteTracker
from sweeps.scheduling.queue import JobQueue
from sweeps.scheduling.retries import Death, after_death
from sweeps.search.search_run import SearchRun
from sweeps.search.tuning import StoredTuning
from sweeps.storage.pending import PendingModel, PendingWork
from sweeps.storage.store import Store
from sweeps.worker.jobs import (
    BuildJob,
    CellsJob,
    Job,
    JobFailure,
    JobReport,
    ModelJob,
    RunBatch,
    TrainingJob,
    TuningJob,
)

log = logging.getLogger(__name__)

# Tuning holds up models, and models hold up cells.
_TUNING, _TRAINING = range(2)


class Scheduler:
    """The scheduler hands out jobs with `take`, and learns their fate through `receive` and `lose`."""

    def __init__(self, plan: StudyPlan, store: Store) -> None:
        self._store, self._study = store, plan.study
        self.pending = PendingWork(store, plan.study.stopping)
        self.progress = self.pending.progress
        self.checkpoints = CheckpointTracker(store.layout, self.progress)
        self._estimates: dict[Grid, GridEstimate] = {}
        self._queue = JobQueue(self._open)
        # For each job that is out, how many of its batches or checkpoints have been reported.
        self._running: dict[Job, int] = {}
        self._deaths: dict[Job, float] = {}
        # By model.
        self._open_batches: Counter[str] = Counter()
        self._tunings: dict[str, StoredTuning] = {}
        self._waiting: dict[str, list[Grid]] = {}
        self._prerequisites = PrerequisiteTracker(store, self._start, self._abandon)
        self._search_runs = [SearchRun(space, self.pending, store) for space in plan.searches]
        self._search_seconds = {each: sum(search_seconds(each.space)) for each in self._search_runs}
        self._admit(plan.grids)
        self._advance_searches()
        self._tidy()

    @property
    def is_finished(self) -> bool:
        return not self._queue and not self._running

    @property
    def ready(self) -> int:
        """Return a lower bound on the number of jobs that could start now."""
        return len(self._queue)

    @property
    def datasets(self) -> list[Data]:
        """Return the data that the pending models need, once for each identity."""
        return list({each.grid.data.identity: each.grid.data for each in self.pending.models.values()}.values())

    def take(self, loaded: Sequence[str] = (), elsewhere: Container[str] = ()) -> Job | None:
        """Return the next job for a worker, or None if all that are left wait for others.

        The ids of the models that it has `loaded`, and of those that are loaded `elsewhere`, decide which.
        """
        if self._queue:
            self._store.begin_changes()
        if job := self._queue.take(loaded, elsewhere):
            self._running[job], self.progress.has_begun = 0, True
        return job

    def has_work_on(self, model_ids: Sequence[str]) -> bool:
        return self._queue.has_work_on(model_ids)

    def origin_of(self, job: Job) -> tuple[Grid, list[PlannedModel], list[PlannedProcedure]]:
        """Return the grid, the models and the procedures of the plan that a job is for."""
        if isinstance(job, TuningJob):
            return self._waiting[job.tuning_id][0], [], []
        assert isinstance(job, ModelJob | TrainingJob)
        ids = [job.model_id] if isinstance(job, ModelJob) else list(job.models)
        models = [self.pending.models[each] for each in ids]
        wanted = {batch.procedure_id for batch in job.batches} if isinstance(job, CellsJob) else set()
        return (
            models[0].grid,
            [each.model for each in models],
            [each for each in models[0].procedures if each.id in wanted],
        )

    def _open(self, each: PendingModel) -> None:
        jobs = cells_jobs(
            each, self._config(each.grid, each.model), self.pending, self._study.options.time_limit_seconds
        )
        self._open_batches[each.model.id] = sum(len(job.batches) for job, _ in jobs)
        for job, prerequisites in jobs:
            self._prerequisites.admit(job, each.grid, prerequisites)

    def receive(self, job: Job, report: JobReport) -> None:
        """Store a job's report, and release the work that waited for it."""
        if report.results:
            self._store.add(report.results, report.weights)
        for failure in report.failures:
            self._fail(job, failure)
        if isinstance(job, CellsJob):
            first = self._running[job]
            self._running[job] += len(report.results) + len(report.failures)
            self._close(job.model_id, job.batches[first : self._running[job]])
        elif isinstance(job, BuildJob) and report.built is not None:
            self.progress.seconds_done += job.seconds
            self._prerequisites.add(job, report.built)
        elif report.results or report.scores:
            self._release_after(job, report)
        self._running[job] += report.checkpoint is not None
        self.checkpoints.receive(job, report)
        if report.last:
            del self._running[job]
            self._deaths.pop(job, None)
        if report.results:
            self._tidy()

    def lose(self, job: Job, death: Death) -> None:
        """Handle the death of a job's worker, so that what is left is done again."""
        if death.kind == "crash":
            self._store.add_failure([], death.cause, death.traceback)
        decision = after_death(job, self._running[job], self._deaths.pop(job, 0), death)
        self.receive(job, JobReport(failures=[decision.failure] if decision.failure else []))
        for again in decision.jobs:
            self._deaths[again] = decision.deaths
            if isinstance(again, ModelJob):
                self._queue.add_for_model(again, first=True)
            else:
                self._queue.add_urgent(again, _TUNING)

    def _tidy(self) -> None:
        """Once the study is complete, remove the checkpoints that an earlier study or a crash has left behind."""
        if self.is_finished and not self.progress.failed:
            self.checkpoints.clear()

    def _admit(self, grids: list[Grid]) -> bool:
        """Queue the work that the grids lack, and return whether there is any."""
        needed = {each.grid for each in self.pending.add(grids)}
        for grid in filter(needed.__contains__, grids):
            self._estimates[grid] = GridEstimate(grid, self._study)
            self._expect(grid)
            self._release_models(grid, waits_for_tuning=False)
            if grid.tuning_id and any(each.model.waits_for_tuning for each in self._unfinished(grid)):
                self._await_tuning(grid, grid.tuning_id)
        return bool(needed)

    def _advance_searches(self) -> None:
        """Take each search on through the rounds that are stored, to one that lacks something."""
        for search in self._search_runs:
            while search.round and not any(model.id in self.pending.models for model in search.round.models):
                if not self._admit([search.round]):
                    search.advance()
            search.save()
            self.progress.expect(search, self._search_seconds[search] * search.share_left)

    def _start(self, job: ModelJob) -> None:
        """Queue a job whose prerequisites are stored."""
        if isinstance(job, BuildJob) and not job.prerequisite.is_per_model:
            self._queue.add_urgent(job, _TRAINING)
        else:
            self._queue.add_for_model(job, first=isinstance(job, BuildJob))

    def _abandon(self, job: ModelJob, failure: JobFailure) -> None:
        """Fail every batch of a job whose prerequisite could not be built."""
        assert isinstance(job, CellsJob)
        for batch in job.batches:
            self._fail(job, dataclasses.replace(failure, batch=batch))
        self._close(job.model_id, job.batches)

    def _unfinished(self, grid: Grid) -> list[PendingModel]:
        found = (self.pending.models.get(model.id) for model in grid.models)
        return list(dict.fromkeys(each for each in found if each and each.grid is grid))

    def _cells_seconds(self, each: PendingModel) -> float:
        share = len(each.procedures) / max(1, len(each.grid.procedures))
        return share * self._estimates[each.grid].cells_seconds(each.model)

    def _expect(self, grid: Grid) -> None:
        """Update the estimate of the seconds that a grid's pending work takes."""
        unfinished = self._unfinished(grid)
        untrained = [each.model for each in unfinished if self._store.status(each.model.id) is None]
        estimate = self._estimates[grid]
        before_cells = estimate.training_seconds(untrained) + (estimate.shared_seconds if untrained else 0.0)
        self.progress.expect(grid, before_cells + sum(map(self._cells_seconds, unfinished)))

    def _common(self, grid: Grid) -> dict[str, Any]:
        return {"data_id": grid.data.identity, "architecture": grid.model.architecture}

    def _config(self, grid: Grid, model: PlannedModel) -> ModelConfig:
        tuned = self._tunings[grid.tuning_id].recipe if grid.tuning_id and model.waits_for_tuning else None
        return model.config(tuned or grid.model.space.default_recipe)

    def _release_after(self, job: Job, report: JobReport) -> None:
        """Release the work that waited for a tuning or training job."""
        self.progress.seconds_done += job.seconds
        if isinstance(job, TuningJob):
            tuning = self._tunings[job.tuning_id]
            completes_rung = tuning.add(job.candidates, report.scores)
            self._store.save_record(self._store.layout.tuning(job.tuning_id), tuning.record)
            self.progress.spent[job.tuning_id] += job.seconds
            if completes_rung:
                self._release_rung(job.tuning_id)
        for result in report.results:
            self._release_cells(self.pending.models[result.model_id])

    def _await_tuning(self, grid: Grid, tuning_id: str) -> None:
        """Make the grid wait for its tuning, which is begun or resumed if no other grid has done so."""
        self._waiting.setdefault(tuning_id, []).append(grid)
        if is_new := tuning_id not in self._tunings:
            record = self._store.record(self._store.layout.tuning(tuning_id)) or {"recipe": None, "scores": []}
            record["recipe"] = record["recipe"] or self.pending.recipe_of_stored_models(grid)
            self._tunings[tuning_id] = StoredTuning(grid.model.space, self._study.tuning, tuning_id, record)
            self.progress.expect(tuning_id, self._estimates[grid].tuning_seconds)
        if is_new or self._tunings[tuning_id].recipe is not None:
            self._release_rung(tuning_id)

    def _release_rung(self, tuning_id: str) -> None:
        """Queue the unscored candidates of a tuning's rung or, once it has ended, the models that waited for it."""
        tuning, (first, *_) = self._tunings[tuning_id], self._waiting[tuning_id]
        for stack in stacks(first, [(candidate, candidate.recipe) for candidate in tuning.rung]):
            if candidates := [candidate for candidate, _ in stack if tuning.score(candidate) is None]:
                seconds = TUNING_SHARE * self._estimates[first].stack_seconds(stack[0][1], len(candidates))
                job = TuningJob(**self._common(first), seconds=seconds, tuning_id=tuning_id, candidates=candidates)
                self._queue.add_urgent(job, _TUNING)
        if tuning.recipe is not None:
            self._store.save_record(self._store.layout.tuning(tuning_id), tuning.record)
            self.progress.expect(tuning_id, self.progress.spent[tuning_id])
            if tuning.warning:
                log.warning("%s: %s", " / ".join(first.names.values()), tuning.warning)
                tuning.warning = None
            for grid in self._waiting.pop(tuning_id):
                self._estimates[grid].tuned = tuning.recipe
                self._expect(grid)
                self._release_models(grid, waits_for_tuning=True)

    def _release_models(self, grid: Grid, *, waits_for_tuning: bool) -> None:
        """Queue the training, or else the cells, of the grid's pending models that do or do not wait for tuning."""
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
            model.id: self._config(grid, model) for model in grid.models if model.waits_for_tuning == waits_for_tuning
        }
        members: list[tuple[str, Recipe]] = [(model_id, config.recipe) for model_id, config in alike.items()]
        for stack in stacks(grid, members):
            if models := {model_id: alike[model_id] for model_id, _ in stack if model_id in untrained}:
                seconds = self._estimates[grid].stack_seconds(stack[0][1], len(models))
                self._queue.add_urgent(TrainingJob(**self._common(grid), seconds=seconds, models=models), _TRAINING)

    def _release_cells(self, each: PendingModel) -> None:
        """Queue a trained model's cells, or retire it if they lack nothing."""
        if each.procedures:
            self._queue.add_model(each, self._cells_seconds(each))
        else:
            self._retire([each.model.id])

    def _close(self, model_id: str, batches: list[RunBatch]) -> None:
        """Count the batches as ended. After the model's last open one, queue its further runs or retire it."""
        if not batches:
            return
        self.progress.seconds_done += sum(batch.seconds for batch in batches)
        each, closed = self.pending.models[model_id], {batch.procedure_id for batch in batches}
        touched = [planned for planned in each.procedures if planned.id in closed]
        ended = closed - {planned.id for planned in self.pending.lacking(model_id, touched)}
        self.progress.cells_left -= sum(
            (model_id, planned.id) not in self.progress.failed for planned in touched if planned.id in ended
        )
        each.procedures = [planned for planned in each.procedures if planned.id not in ended]
        self._open_batches[model_id] -= len(batches)
        if not self._open_batches[model_id]:
            del self._open_batches[model_id]
            self._release_cells(each)

    def _retire(self, model_ids: Iterable[str]) -> None:
        """Drop the models from the pending work, which may let a search go on."""
        for model_id in model_ids:
            del self.pending.models[model_id]
        self._advance_searches()

    def _fail(self, job: Job, failure: JobFailure) -> None:
        """Record a job's failure. A failed training or tuning fails every cell that waits for it."""
        if isinstance(job, BuildJob):
            self._prerequisites.fail(job, failure)
        elif isinstance(job, CellsJob):
            assert failure.batch
            self._note_failed([(job.model_id, failure.batch.procedure_id)], failure.cause, failure)
        elif isinstance(job, TuningJob):
            waiting = (each.model for grid in self._waiting[job.tuning_id] for each in self._unfinished(grid))
            self._fail_models([model.id for model in waiting if model.waits_for_tuning], "tuning", failure)
        else:
            assert isinstance(job, TrainingJob)
            model_ids = [failure.model_id] if failure.model_id else list(job.models)
            self._fail_models(model_ids, "training", failure)
            self._retire(model_ids)

    def _fail_models(self, model_ids: list[str], stage: str, failure: JobFailure) -> None:
        self.progress.failed_models.update(model_ids)
        by_model = {key: [planned.id for planned in self.pending.models[key].procedures] for key in model_ids}
        cells = [(key, procedure_id) for key, own in by_model.items() for procedure_id in own or [TRAINING]]
        self._note_failed(cells, f"{stage} failed: {failure.cause}", failure)

    def _note_failed(self, cells: list[tuple[str, str]], cause: str, failure: JobFailure) -> None:
        self.progress.failed.update(cells)
        self._store.add_failure(cells, cause, failure.traceback)
