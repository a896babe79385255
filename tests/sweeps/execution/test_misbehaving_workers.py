"""Workers that freeze, pause, crash, print or are merely busy, in one study on a real embedded Ray."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.studies import FAIRNESS, assert_same_rows, run_here, work_log, write_study

METHODS = """
import ctypes, os, signal, subprocess, sys, threading, time
from pathlib import Path
from dlqa import Generator

def is_first(name):
    "Only under Ray, and only once, so that the same file gives the undisturbed rows."
    if "MARKS" not in os.environ or "ray" not in sys.modules or (mark := Path(os.environ["MARKS"], name)).exists():
        return False
    mark.touch()
    return True

class Plain(Generator):
    def explore(self, phase):
        assert "left" not in [each.name for each in threading.enumerate()]
        if is_first(type(self).__name__):
            self.misbehave()
        for _ in phase.rounds():
            phase.check(phase.seed_inputs(phase.active))

class Freezes(Plain):
    def misbehave(self):
        (child := subprocess.Popen(["sleep", "60"])).terminate()
        print("about to freeze; its child ended with", child.wait(5))
        os.kill(os.getpid(), signal.SIGSTOP)

class Pauses(Plain):
    def misbehave(self):
        subprocess.Popen(f"sleep 3; kill -CONT {os.getpid()}", shell=True)
        os.kill(os.getpid(), signal.SIGSTOP)

class Crashes(Plain):
    def misbehave(self):
        ctypes.string_at(0)

class Slow(Plain):
    def misbehave(self):
        time.sleep(60)

class Leaves(Plain):
    def misbehave(self):
        (thread := threading.Thread(target=time.sleep, args=[600], name="left")).start()
        thread.join()

def network(inputs):
    import torch
    if is_first("training"):
        ctypes.PyDLL(None).sleep(7)  # holds the interpreter's lock
    return torch.nn.Sequential(torch.nn.Linear(inputs, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1))
"""
# The real command, but less patient, and with a Ray whose first start times out.
COMMAND = """
import sys
from sweeps.execution import compute
from sweeps.cli import main

def drive(*arguments, drive=compute._drive):
    import ray
    from sweeps.execution import pool
    pool.SECONDS_OF_SILENCE, init = 6, ray.init
    def time_out(**options):
        ray.init = init
        raise TimeoutError("The current node timed out during startup.")
    ray.init = time_out
    drive(*arguments)

compute._drive = drive
main()
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("misbehaving")
    (folder / "own.py").write_text(METHODS)
    generators = [f"own.py:{name}" for name in ("Pauses", "Freezes", "Slow", "Leaves", "Crashes")]
    study = write_study(
        folder,
        runs=1,
        tuning={},
        models=[{"name": "own.py:network", "hyperparameters": {"epochs": 2}}],
        contexts=["observed"],
        time_limit_seconds=2,
        experiments=[FAIRNESS | {"generators": generators}],
    )
    command = ["env", f"MARKS={folder}", sys.executable, "-c", COMMAND, "run", study, "--out", folder / "out"]
    ended = subprocess.run([*command, "--workers", "1"], capture_output=True, text=True, timeout=300)
    assert "Traceback" not in ended.stderr
    return SimpleNamespace(study=study, out=folder / "out", ended=ended, errors=ended.stderr)


def test_a_start_that_times_out_is_tried_again(run):
    assert "Ray did not start, and is tried again: The current node timed out during startup." in run.errors


def test_a_frozen_worker_is_warned_of_and_replaced_but_a_busy_one_is_not(run):
    assert (run.out.parent / "training").exists()
    assert run.errors.index("is silent: its process is frozen") < run.errors.index("it was silent for")
    assert run.errors.count("A worker was lost") == 3, run.errors
    assert sum(entry["done"] for entry in work_log(run.out) if entry["stage"] == "cells") == 3


def test_only_the_slow_cells_pass_their_time_limit_and_no_later_one_meets_their_threads(run, cli):
    status = cli("status", run.out)
    assert (run.ended.returncode, status.returncode) == (1, 1), run.errors
    for text in (run.ended.stdout, status.stdout):
        assert "3 of 5 cells are done" in text
        unwrapped = " ".join(text.split())
        assert "Leaves / nc: it passed its time limit of 2 s: a method was interrupted, and left a thread" in unwrapped
        assert "fairness / Slow / nc: it passed its time limit of 2 s" in text


def test_prints_and_crashes_are_kept(run, cli):
    line = METHODS.splitlines().index("        ctypes.string_at(0)") + 1
    status = " ".join(cli("status", run.out).stdout.split())
    assert f"it crashed with SIGSEGV (segmentation fault) at own.py:{line}, in misbehave" in status
    output = (run.out / "logs" / "workers.log").read_text()
    assert "] about to freeze; its child ended with -15" in output
    assert f'own.py", line {line} in misbehave' in output


def test_the_next_run_retries_those_cells_and_gives_the_undisturbed_rows(run, tmp_path):
    assert sum(len(job.batches) for job in run_here(run.study, run.out)) == 2
    run_here(run.study, tmp_path / "undisturbed")
    assert_same_rows(run.out, tmp_path / "undisturbed")
