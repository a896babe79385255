"""The worker and the agenda under strain, without Ray."""

import gc
import sys

import pytest
import torch

from analysis import load_results
from analysis.results.folder import ResultFolder
from dlqa_core.generators.fairness.eidig import Eidig
from dlqa_core.harness.subject import Subject
from dlqa_core.models.mlp import Mlp, MlpNetwork
from sweeps.planning.plan import plan_study
from sweeps.scheduling.retries import Death
from sweeps.scheduling.scheduler import Scheduler
from sweeps.storage.folder import open_folder
from sweeps.storage.store import Store
from sweeps.worker.jobs import CellsJob, TrainingJob
from sweeps.worker.worker import Worker
from tests.studies import FAIRNESS, SPACE, repeatable, run_here, write_study


def assert_same_values(out, other):
    assert repeatable(out)["value"].tolist() == pytest.approx(repeatable(other)["value"].tolist(), nan_ok=True)


def test_out_of_memory_halves_the_inference_batch_and_says_so(finished, out, tmp_path, monkeypatch):
    study, trace = write_study(tmp_path, runs=6), MlpNetwork.trace
    run_here(study, tmp_path / "roomy")

    def cramped(self, inputs):
        if len(inputs) > 24:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return trace(self, inputs)

    monkeypatch.setattr(MlpNetwork, "trace", cramped)
    monkeypatch.setattr(gc, "collect", lambda: 0)  # slow, with all that pytest has loaded
    run_here(study, out)
    assert_same_values(out, tmp_path / "roomy")
    results = load_results(out).dropna(subset="value")
    assert results.loc[results["run"] >= 2, "note"].str.fullmatch(r"out of memory, so inputs went \d\d at a time").all()
    assert results.loc[results["run"] < 2, "note"].isna().all()


def test_out_of_memory_halves_the_stack_but_never_the_minibatch(finished, tmp_path, monkeypatch):
    train, batch_sizes = Mlp.train, set()

    def cramped(self, table, specs, device):
        if len(specs) > 1:
            torch.empty(2**60, dtype=torch.uint8)  # the allocator's real refusal
        batch_sizes.add(specs[0].recipe["batch_size"])
        return train(self, table, specs, device)

    monkeypatch.setattr(Mlp, "train", cramped)
    run_here(write_study(tmp_path), tmp_path / "out")
    assert_same_values(tmp_path / "out", finished.out)
    notes = load_results(tmp_path / "out").query("kind == 'training' and context == 'baseline'")["note"]
    assert (set(notes), batch_sizes) == ({"out of memory, so it was trained in a smaller stack"}, {256})


def test_200_jobs_some_raising_leave_few_models_loaded_and_do_not_touch_each_other(tmp_path, monkeypatch):
    tiny = [{"name": "mlp", "hyperparameters": SPACE | {"epochs": 1}}]
    experiment = FAIRNESS | {"generators": ["eidig", "random"], "budget": {"checks": 2}}
    options = {"tuning": {}, "runs": 1, "models": tiny, "contexts": {"label_bias": 200}}
    run_here(
        write_study(tmp_path, **options, experiments=[experiment | {"generators": ["random"]}]),
        tmp_path / "calm",
        newest_first=True,
    )
    gc.collect()
    loaded, before = [], sum(type(each) is Subject for each in gc.get_objects())

    def sometimes_raising(self, phase):
        loaded.append(None)
        if len(loaded) == 199:
            gc.collect()
            loaded[0] = sum(type(each) is Subject for each in gc.get_objects()) - before
        if len(loaded) % 10 == 0:
            raise KeyError("now and then")
        for _ in phase.rounds():
            phase.check(phase.uniform_inputs())

    monkeypatch.setattr(Eidig, "explore", sometimes_raising)
    run_here(write_study(tmp_path, **options, experiments=[experiment]), tmp_path / "out")
    assert (len(ResultFolder(tmp_path / "out").failures), 0 < loaded[0] <= 4) == (20, True)
    stormy = repeatable(tmp_path / "out").query("generator != 'eidig'").reset_index(drop=True)
    assert stormy.equals(repeatable(tmp_path / "calm"))


def test_jobs_start_longest_first_and_a_slow_model_is_cut_into_several(tmp_path, monkeypatch):
    monkeypatch.setattr("sweeps.scheduling.chunking._SECONDS_PER_TRIAL", 0.2)
    contexts = {"hyperparameters": {"settings": [{"units": units} for units in (8, 512, 64)]}}
    metrics = ["nc", "nbc", "snac", "tknc"]
    study = write_study(
        tmp_path, tuning={}, contexts=contexts, experiments=[FAIRNESS | {"metrics": metrics, "budget": {"checks": 400}}]
    )
    jobs = run_here(study, tmp_path / "out")
    trainings = [next(iter(job.models.values())).recipe["units"] for job in jobs if isinstance(job, TrainingJob)]
    tests = [job.config.recipe["units"] for job in jobs if isinstance(job, CellsJob)]
    assert trainings == [512, 64, 8]
    assert (tests.count(512) > 1, tests[-2:]) == (True, [64, 8])


@pytest.mark.parametrize(
    ("limit", "kind", "cause"),
    [
        (None, "unknown", "its worker died 4 times: killed"),
        (5, "time limit", "it passed its time limit of 5 s: killed"),
    ],
)
def test_the_cell_that_kills_its_worker_is_blamed_and_not_its_neighbours(
    limit, kind, cause, out, tmp_path, monkeypatch
):
    class Killed(BaseException):
        pass

    def killed(self, phase):
        raise Killed

    monkeypatch.setattr(Eidig, "explore", killed)
    experiments = [FAIRNESS | {"generators": ["aequitas", "eidig", "random"]}]
    plan = plan_study(str(write_study(tmp_path, experiments=experiments, time_limit_seconds=limit)))
    with open_folder(out, plan) as layout:
        store = Store(layout)
        scheduler, table = Scheduler(plan, store), plan.grids[0].data
        for job in iter(scheduler.take, None):
            try:
                for report in Worker(torch.device("cpu")).work(
                    job, lambda key: table if key == table.identity else store.content(key)
                ):
                    scheduler.receive(job, report)
            except Killed:
                scheduler.lose(job, Death("killed", kind))
    assert ResultFolder(out).failures[["generator", "cause"]].astype(str).to_numpy().tolist() == [["eidig", cause]] * 6
    assert (scheduler.is_finished, scheduler.progress.cells_done) == (True, 12)


def test_a_method_that_exits_fails_its_cell_and_not_its_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(Eidig, "explore", lambda *_: sys.exit("no config file"))
    experiments = [FAIRNESS | {"generators": ["eidig", "adf"]}]
    run_here(write_study(tmp_path, tuning={}, contexts=["observed"], experiments=experiments), tmp_path / "out")
    failures = ResultFolder(tmp_path / "out").failures
    assert set(zip(failures["generator"], failures["cause"], strict=True)) == {("eidig", "SystemExit: no config file")}
