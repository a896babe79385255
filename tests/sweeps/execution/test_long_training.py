"""A long training shows its epochs, and resumes from the latest after a kill."""

import os
import signal
import sys
import threading
from types import SimpleNamespace

import pytest
import torch

from analysis import load_results
from analysis.results.folder import ResultFolder
from analysis.results.layout import Layout
from dlqa_core import InputError
from sweeps.planning.plan import plan_study
from sweeps.scheduling.retries import Death
from sweeps.scheduling.scheduler import Scheduler
from sweeps.storage.checkpoints import reached
from sweeps.storage.folder import open_folder
from sweeps.storage.store import Store
from sweeps.worker import jobs
from sweeps.worker.worker import Worker
from tests.studies import assert_same_rows, run_here, started, wait_for, work_log, write_study

FACTORY = """
import os, time
from torch import nn

class Slow(nn.Sequential):
    def forward(self, images):
        time.sleep(float(os.environ.get("PAUSE", 0)) * self.training)
        return super().forward(images)

def make(classes):
    features = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.2)
    return Slow(*features, nn.Flatten(), nn.Linear(144, classes))
"""
RECIPE = {"epochs": 30, "learning_rate": 0.01, "augmentation": "crop", "schedule": "one_cycle", "patience": 20}
# The real command, with a checkpoint after every epoch and a line of progress at every turn.
EAGER = """
import sys, sweeps.cli, sweeps.execution.progress, sweeps.worker.jobs
sweeps.worker.jobs.SECONDS_BETWEEN_CHECKPOINTS, sweeps.execution.progress._SECONDS_BETWEEN_LOG_LINES = 0, 0.1
del sys.argv[0]
sweeps.cli.main()
"""


def write(folder, recipe=RECIPE, **changes):
    (folder / "net.py").write_text(FACTORY)
    study = {
        "runs": 1,
        "datasets": [{"name": "digits", "max_rows": 300, "alias": "digits"}],
        "models": [{"name": "net.py:make", "hyperparameters": recipe}],
        "tuning": {},
        "contexts": {"baseline": 1},
        "experiments": [{"kind": "prioritisation", "metrics": ["random"]}],
    }
    return write_study(folder, **study | changes)


def weights_in(out):
    return {path.name: path.read_bytes() for path in (out / "weights").iterdir()}


def stored_epoch(out):
    return max((found.epoch for path in Layout(out).checkpoints() if (found := reached(path))), default=0)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    run_here(study := write(folder), folder / "out")
    return SimpleNamespace(study=study, out=folder / "out")


@pytest.fixture
def every_epoch(monkeypatch):
    monkeypatch.setattr(jobs, "SECONDS_BETWEEN_CHECKPOINTS", 0)


def run_dying(study, out, *, attempts=None):
    """Run with a worker that dies after each checkpoint. Returns the stored epoch at each death."""
    plan, epochs = plan_study(str(study)), []
    with open_folder(out, plan) as layout:
        store, data = Store(layout), plan.grids[0].data
        scheduler = Scheduler(plan, store)
        while len(epochs) != attempts and (job := scheduler.take()):
            checkpoint = scheduler.checkpoints.resume(job)
            worker = Worker(torch.device("cpu"))
            for report in worker.work(
                job, lambda key: data if key == data.identity else store.content(key), checkpoint
            ):
                scheduler.receive(job, report)
                if report.checkpoint:
                    epochs.append(stored_epoch(out))
                    scheduler.lose(job, Death("killed"))
                    break
    return epochs


def test_killing_the_worker_and_then_the_driver_changes_no_weight(undisturbed, tmp_path, cli, every_epoch, caplog):
    out = tmp_path / "out"
    command = ["run", undisturbed.study, "--out", out, "--workers", 1]
    driver = started(*command, before=[sys.executable, "-P", "-c", EAGER], PAUSE="0.05")
    try:
        wait_for(lambda: stored_epoch(out) >= 3, driver)
        first = work_log(out)[0]["worker"]
        os.kill(int(first.rpartition(":")[2]), signal.SIGKILL)
        wait_for(lambda: sum(entry["worker"] != first for entry in work_log(out)) >= 3, driver)
    finally:
        driver.kill()
    printed, epoch = driver.communicate()[1], stored_epoch(out)
    # No epoch was done twice. The driver logs a checkpoint just before it stores it.
    assert len(work_log(out)) - epoch in (0, 1)
    assert "A training resumes after epoch" in printed
    assert "/30 epochs" in printed
    assert f"digits / make / baseline 0, replica 0: {epoch} of 30 epochs are done" in cli("status", out).stdout

    earlier = reached(*Layout(out).checkpoints()).seconds
    assert run_dying(undisturbed.study, out, attempts=1) == [epoch + 1]
    run_here(undisturbed.study, out)
    assert weights_in(out) == weights_in(undisturbed.out)
    assert_same_rows(out, undisturbed.out)
    assert load_results(out).query("kind == 'training' and measure == 'seconds'")["value"].item() > earlier
    assert Layout(out).checkpoints() == []


def test_a_short_training_stores_no_checkpoint_and_its_best_epoch(undisturbed):
    assert not (undisturbed.out / "store" / "checkpoints").exists()
    assert ResultFolder(undisturbed.out).samples("settings").query("parameter == 'best_epoch'")["number"].item() > 1


def test_a_tuning_resumes_too_and_deaths_between_checkpoints_do_not_add_up(tmp_path, every_epoch):
    study, threads = write(tmp_path, {"epochs": 7}, tuning={"trials": 1}), threading.active_count()
    assert run_dying(study, tmp_path / "out") == [1, 2, *range(1, 7), *range(1, 7)]
    assert threading.active_count() == threads
    run_here(study, tmp_path / "plain")
    assert weights_in(tmp_path / "out") == weights_in(tmp_path / "plain")
    assert Layout(tmp_path / "out").checkpoints() == []


def test_a_damaged_checkpoint_is_done_again_and_a_stale_one_is_removed(undisturbed, tmp_path, every_epoch, cli):
    run_dying(undisturbed.study, out := tmp_path / "out", attempts=2)
    (path,) = Layout(out).checkpoints()
    Layout(out).checkpoint("earlier").write_bytes(path.read_bytes())
    path.write_bytes(path.read_bytes()[:100])
    assert "epochs" not in cli("status", out).stdout
    run_here(undisturbed.study, out)
    assert weights_in(out) == weights_in(undisturbed.out)
    assert Layout(out).checkpoints() == []


ANGLES = [{"name": "digits", "rotate": 45, "max_rows": 100}]


@pytest.mark.parametrize(
    ("recipe", "changes", "message"),
    [
        ({"augmentation": ["crop", "flip"]}, {"datasets": ANGLES}, "reverses the angle"),
        ({}, {"datasets": ANGLES, "contexts": {"hyperparameters": {"settings": [{"augmentation": "flip"}]}}}, "angle"),
        ({"patience": 2}, {"datasets": [{"name": "digits", "max_rows": 40}]}, "leave none"),
        ({"patience": True}, {}, "whole number"),
        ({"schedule": "onecycle"}, {}, "one_cycle"),
        ({}, {"datasets": ["arrests"], "models": [{"name": "mlp", "hyperparameters": {"patience": 2}}]}, "patience"),
    ],
)
def test_options_that_cannot_work_are_refused_by_the_plan(tmp_path, recipe, changes, message):
    with pytest.raises(InputError, match=message):
        plan_study(str(write(tmp_path, recipe, **changes)))
