"""Jobs go to the worker that holds their model."""

import heapq
from types import SimpleNamespace

import pytest
import torch

from sweeps.planning.plan import plan_study
from sweeps.scheduling.scheduler import Scheduler
from sweeps.storage.folder import open_folder
from sweeps.storage.store import Store
from sweeps.worker.jobs import CellsJob
from sweeps.worker.worker import Worker
from tests.studies import FAIRNESS, write_study

MODELS, WORKERS = 24, 3


@pytest.fixture
def small_jobs(monkeypatch):
    """Each cell is a job of its own, as in a study whose cells are slow."""
    monkeypatch.setattr("sweeps.scheduling.chunking._SECONDS_PER_TRIAL", 0)


def test_each_model_is_loaded_and_fitted_about_once_and_no_worker_idles(tmp_path, small_jobs):
    grid = {"generators": ["random", "aequitas"], "metrics": ["nbc", "lsa"], "budget": {"checks": 5}}
    plan = plan_study(
        write_study(tmp_path, runs=1, tuning={}, contexts={"label_bias": MODELS}, experiments=[FAIRNESS | grid])
    )
    workers = [SimpleNamespace(own=Worker(torch.device("cpu")), loaded=()) for _ in range(WORKERS)]
    data, counts, jobs = plan.grids[0].data, {"loads": 0, "fits": 0}, 0
    with open_folder(tmp_path / "out", plan) as layout:
        store, idle, running, now = Store(layout), list(range(WORKERS)), [], 0
        scheduler = Scheduler(plan, store)
        while not scheduler.is_finished:
            while idle and scheduler.ready:
                worker = workers[number := idle.pop()]
                elsewhere = {key for each in workers if each is not worker for key in each.loaded}
                if not (job := scheduler.take(worker.loaded, elsewhere)):
                    assert not scheduler.ready
                    idle.append(number)
                    break
                reports = list(worker.own.work(job, lambda key: data if key == data.identity else store.content(key)))
                worker.loaded, jobs = reports[-1].loaded, jobs + isinstance(job, CellsJob)
                heapq.heappush(running, (now + 1 + number / 3, number, job, reports))  # at three speeds
            now, number, job, reports = heapq.heappop(running)
            idle.append(number)
            for report in reports:
                scheduler.receive(job, report)
                counts = {key: count + report.worker[key] for key, count in counts.items()}
    assert jobs == 4 * MODELS
    assert MODELS <= counts["loads"] <= 1.2 * MODELS
    assert 2 * MODELS <= counts["fits"] <= 1.2 * 2 * MODELS
