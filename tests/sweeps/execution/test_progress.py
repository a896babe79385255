"""The line that shows a study's progress."""

from sweeps.execution import progress
from sweeps.planning.plan import plan_study
from sweeps.scheduling.scheduler import Scheduler
from sweeps.storage.folder import open_folder
from sweeps.storage.progress import ProgressCounts
from sweeps.storage.store import Store
from tests.studies import write_study


def test_a_study_is_working_from_its_first_job_however_long_that_takes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LOG_LINES", -1)
    plan = plan_study(str(write_study(tmp_path)))
    with open_folder(tmp_path / "out", plan) as layout:
        scheduler = Scheduler(plan, Store(layout))
        with progress.showing_progress(scheduler.progress):
            scheduler.take()
    assert capsys.readouterr().err.splitlines() == ["0/6 cells, starting", "0/6 cells, working"]


def test_no_time_is_promised_once_the_work_has_outrun_its_estimate(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LOG_LINES", -1)
    counts = ProgressCounts()
    counts.cells, counts.cells_left, counts.seconds_expected = 4, 1, 10
    with progress.showing_progress(counts) as update:
        for done in (2, 6, 12):
            counts.seconds_done = done
            update()
    *_, within, beyond, _ = capsys.readouterr().err.splitlines()
    assert (within.endswith(" s left"), beyond) == (True, "3/4 cells, working")
