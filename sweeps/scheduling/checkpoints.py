"""Keep the latest checkpoint of each long training, and count its epochs as progress."""

import logging

from analysis.results.layout import Layout
from dlqa_core.base.files import write_atomically
from sweeps.storage.checkpoints import reached
from sweeps.storage.progress import ProgressCounts
from sweeps.worker.jobs import Job, JobReport, StackJob

log = logging.getLogger(__name__)


class CheckpointTracker:
    """The tracker stores the checkpoints that jobs report, and removes each once its job's result is stored."""

    def __init__(self, layout: Layout, progress: ProgressCounts) -> None:
        self._layout, self._progress = layout, progress
        # By training, the part of its job's seconds that already counts as done.
        self._counted: dict[str, float] = {}

    def resume(self, job: Job) -> bytes | None:
        """Note that the job starts, and return the checkpoint that it resumes from, if there is one."""
        if not isinstance(job, StackJob) or (key := job.checkpoint_id) is None:
            return None
        path = self._layout.checkpoint(key)
        if before := reached(path):
            log.info("A training resumes after epoch %s of %s.", f"{before.epoch:,}", f"{before.epochs:,}")
        if before or job.seconds > job.checkpoint_interval:
            self._progress.epochs[key] = before.epoch if before else 0, job.recipes[key]["epochs"]
        return path.read_bytes() if path.exists() else None

    def receive(self, job: Job, report: JobReport) -> None:
        """Take a report whose results are stored. A job that failed keeps its checkpoint, for the next attempt."""
        if not isinstance(job, StackJob) or (key := job.checkpoint_id) is None:
            return
        if checkpoint := report.checkpoint:
            write_atomically(self._layout.checkpoint(key), checkpoint.content)
            self._progress.epochs[key] = checkpoint.epoch, checkpoint.epochs
            self._count(key, job.seconds * checkpoint.epoch / checkpoint.epochs)
        if report.last:
            self._progress.epochs.pop(key, None)
        if report.results or report.scores:
            self._layout.checkpoint(key).unlink(missing_ok=True)
            self._count(key, 0)  # the scheduler has now counted the whole job

    def clear(self) -> None:
        for path in self._layout.checkpoints():
            path.unlink()

    def _count(self, key: str, seconds: float) -> None:
        self._progress.seconds_done += seconds - self._counted.pop(key, 0)
        if seconds:
            self._counted[key] = seconds
