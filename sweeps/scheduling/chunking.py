"""Cut the runs that a model lacks into jobs."""

from collections.abc import Iterator

from dlqa_core.experiments.training import ModelConfig
from dlqa_core.harness.prerequisites import Prerequisite
from sweeps.storage.pending import PendingModel, PendingWork
from sweeps.worker.jobs import CellsJob, RunBatch

# A trial is about this long where its cells allow, so that a sweep has no long tail. Tune keeps some
# memory for each trial, so those of a very large study are longer.
_SECONDS_PER_TRIAL = 5.0
_MOST_TRIALS = 20_000


def cells_jobs(
    each: PendingModel, config: ModelConfig, pending: PendingWork, time_limit: float | None
) -> list[tuple[CellsJob, list[Prerequisite]]]:
    """Return the jobs for a model's missing runs, longest first, each with what it needs besides the model."""
    grid, model_id, status = each.grid, each.model.id, pending.status(each.model.id)
    assert status
    size = grid.model.architecture.size(grid.data, config.recipe)
    # Only batches with the same needs share a job, so that none waits for, or fails with, another's.
    by_needs: dict[tuple[Prerequisite, ...], list[RunBatch]] = {}
    # Cells of one metric stay together, so that it is fitted to the model as seldom as can be.
    for planned in sorted(each.procedures, key=lambda planned: planned.names.metric):
        for runs in pending.missing_batches(model_id, planned):
            needs = planned.procedure.prerequisites(grid.data, runs, grid.seed) if status != "diverged" else []
            seconds = planned.procedure.seconds(grid.data, size, len(runs))
            by_needs.setdefault(tuple(needs), []).append(RunBatch(planned.id, planned.procedure, runs, seconds))

    def job(batches: list[RunBatch]) -> CellsJob:
        return CellsJob(
            data_id=grid.data.identity,
            architecture=grid.model.architecture,
            seconds=sum(batch.seconds for batch in batches),
            model_id=model_id,
            config=config,
            status=status,
            seed=grid.seed,
            batches=batches,
            time_limit=time_limit,
            reports_each=time_limit is not None,
        )

    length = max(_SECONDS_PER_TRIAL, pending.progress.seconds_expected / _MOST_TRIALS)
    jobs = [(job(chunk), [*needs]) for needs, alike in by_needs.items() for chunk in _chunks(alike, length)]
    return sorted(jobs, key=lambda each: -each[0].seconds)


def _chunks(batches: list[RunBatch], seconds: float) -> Iterator[list[RunBatch]]:
    """Group the batches, in order, into chunks of at most `seconds`. A longer batch is a chunk by itself."""
    chunk: list[RunBatch] = []
    length = 0.0
    for batch in batches:
        if chunk and length + batch.seconds > seconds:
            yield chunk
            chunk, length = [], 0.0
        chunk.append(batch)
        length += batch.seconds
    yield chunk
