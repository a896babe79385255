"""Decide what becomes of a job whose worker died."""

import dataclasses
from typing import Literal, NamedTuple

from sweeps.worker.jobs import CellsJob, Job, JobFailure, TrainingJob, TuningJob
from sweeps.worker.limits import past_limit

# How often a job's worker may die in a row before the job itself is blamed.
_MOST_ATTEMPTS = 4


class Death(NamedTuple):
    """A death says why a worker is gone. One from `outside`, as when its node is lost, says little of its job."""

    cause: str
    kind: Literal["crash", "time limit", "interrupted", "outside", "unknown"] = "unknown"
    traceback: str = ""


class RetryDecision(NamedTuple):
    """A retry decision says what has failed for good after a worker's death, and what is to be tried again."""

    # Of the job, or of the batch that it was on.
    failure: JobFailure | None
    # What is to be done in its place, and the deaths that count against that.
    jobs: list[Job]
    deaths: float = 0


def after_death(job: Job, reported: int, earlier_deaths: float, death: Death) -> RetryDecision:
    """Decide whether to repeat a job whose worker died, to split it, or to fail it or its current batch.

    The worker had `reported` that many batches or checkpoints.
    """
    deaths = (0 if reported else earlier_deaths) + (0.25 if death.kind == "outside" else 1)
    how_often = "again and again" if death.kind == "outside" else f"{_MOST_ATTEMPTS} times"
    verdict = f"its worker died {how_often}: {death.cause}" if deaths >= _MOST_ATTEMPTS else None
    if isinstance(job, CellsJob):
        # Only the second time, since a machine that sleeps for long enough ends its workers in the same way.
        is_stuck = death.kind == "time limit" and deaths >= 2
        if job.time_limit and (is_stuck or death.kind == "interrupted"):
            verdict = f"{past_limit(job.time_limit)}: {death.cause}"
        left = job.batches[reported + 1 :] if verdict else job.batches[reported:]
        again: list[Job] = [dataclasses.replace(job, batches=left, reports_each=True)] if left else []
        if verdict:
            return RetryDecision(JobFailure(verdict, death.traceback, job.batches[reported]), again)
        return RetryDecision(None, again, deaths)
    if not verdict:
        return RetryDecision(None, [job], deaths)
    if isinstance(job, TrainingJob) and len(job.models) > 1:
        # As when the system kills a worker for its memory: half the stack may fit.
        halves = (dict(list(job.models.items())[start::2]) for start in (0, 1))
        return RetryDecision(
            None, [dataclasses.replace(job, models=each, seconds=job.seconds / 2, is_part=True) for each in halves]
        )
    if isinstance(job, TuningJob) and len(job.candidates) > 1:
        parts = (job.candidates[start::2] for start in (0, 1))
        return RetryDecision(
            None, [dataclasses.replace(job, candidates=each, seconds=job.seconds / 2) for each in parts]
        )
    return RetryDecision(JobFailure(verdict, death.traceback), [])
