"""Running studies in tests: through the real command, or in this process without Ray."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import torch

from analysis import load_results
from sweeps.planning.plan import plan_study
from sweeps.scheduling.scheduler import Scheduler
from sweeps.storage.folder import open_folder
from sweeps.storage.store import Store
from sweeps.studyfile.source import to_yaml
from sweeps.worker.worker import Worker

DLQA = str(Path(sys.executable).with_name("dlqa"))

SPACE = {"units": [8, 16], "layers": 2, "epochs": {"min": 3, "max": 9}, "batch_size": 256, "optimiser": "adam"}
SPACE |= {"learning_rate": {"min": 0.01, "max": 0.05}, "l2": 1e-5, "activation": ["relu", "tanh"]}
FAIRNESS = {"kind": "fairness", "alias": "fairness", "generators": ["adf"], "metrics": ["nc"], "budget": {"checks": 40}}
SMALL = {
    "runs": 2,
    "datasets": [{"name": "arrests", "max_rows": 1500, "alias": "arrests"}],
    "models": [{"name": "mlp", "hyperparameters": SPACE}],
    "tuning": {"trials": 5, "generation": 3},
    "contexts": {"baseline": {"settings": 2}, "hyperparameters": {"settings": 2}, "label_bias": {"settings": 2}},
    "experiments": [FAIRNESS],
}


def write_study(folder, **changes):
    path = Path(folder) / "small.yaml"
    path.write_text(to_yaml(SMALL | changes))
    return path


def dlqa(*arguments, cwd=None, **environment):
    command = [DLQA, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=300)


def work_through(plan, layout, *, stop_after=None, newest_first=False, device="cpu"):
    """Do a plan's jobs with the real agenda, store and worker. Returns the agenda, and the jobs that were done."""
    store, worker, ready, done = Store(layout), Worker(torch.device(device)), [], []
    scheduler, tables = Scheduler(plan, store), {grid.data.identity: grid.data for grid in plan.grids}
    while not scheduler.is_finished and len(done) != stop_after:
        ready += iter(scheduler.take, None)
        job = ready.pop(-1 if newest_first else 0)
        checkpoint = scheduler.checkpoints.resume(job)
        for report in worker.work(job, lambda key: tables.get(key) or store.content(key), checkpoint):
            scheduler.receive(job, report)
        done.append(job)
    return scheduler, done


def run_here(study, out, *, data=None, **how):
    plan = plan_study(study, data)
    with open_folder(Path(out), plan) as layout:
        return work_through(plan, layout, **how)[1]


def repeatable(out):
    """All rows but the durations."""
    results = load_results(out)
    return results[results["measure"] != "seconds"].reset_index(drop=True)


def assert_same_rows(out, other):
    pd.testing.assert_frame_equal(repeatable(out), repeatable(other), check_exact=True)


def started(*arguments, before=(), **environment):
    """The real command in the background, in a process group of its own. `before` is put in front of it."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [*before, DLQA, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | environment, start_new_session=True, **pipes)


def work_log(out):
    path = Path(out) / "logs" / "work.jsonl"
    return [json.loads(line) for line in (path.read_text() if path.exists() else "").split("\n")[:-1]]


def wait_for(condition, process):
    """The condition's first true value, while the process lives."""
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert process.poll() is None, process.communicate()
        if time.monotonic() > deadline:
            process.kill()
            raise TimeoutError(process.communicate())
        time.sleep(0.02)
    return value


def write_examples(folder):
    """The files that the manual shows for own methods, each in a block that begins with its name."""
    docs = Path(__file__).parents[1] / "docs"
    page = "".join((docs / each).read_text() for each in ("tutorials/own-method.md", "guides/own-methods.md"))
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (Path(folder) / name).write_text(content)
