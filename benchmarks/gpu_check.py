"""Check dlqa on a real GPU, in under nine minutes and with no network or datasets, and print a table.

With --rehearse, all of it runs on the CPU, behind the stand-in for a GPU that the tests use.
"""

import argparse
import collections
import contextlib
import functools
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import torch

from benchmarks.common import timed
from dlqa_core.base.devices import clock, fault_of, use_float32
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Architecture, TrainingSpec
from dlqa_core.models.mlp import Mlp
from tests.helpers import images_of, loans, loans_table, recipe_of, run_fairness
from tests.second_device import second_device

# By title: the tests, the packages that all of them need, and the seconds that they may take.
TESTS = {
    "The core's tests": ("tests/dlqa_core", ["pytest"], 300),
    "A study's rows against the CPU's, and the commands": (
        "tests/sweeps/devices",
        ["pytest", "pydantic", "optuna"],
        110,
    ),
}
# The stand-in is slow, and two cores share its work.
_TIMES_LONGER_IN_REHEARSAL = 4
_MOST_PROCESSES = 8


def tested(path: str, needs: list[str], seconds: float, environment: dict[str, str]) -> tuple[str, bool]:
    """Run pytest, and return its counts with the reasons for skipping, and whether nothing failed."""
    if missing := [each for each in needs if importlib.util.find_spec(each) is None]:
        return f"skipped, for want of {', '.join(missing)}", True
    processes = min(_MOST_PROCESSES, len(os.sched_getaffinity(0)))
    options = ["-q", "--tb=short"] + [f"--numprocesses={processes}"] * bool(importlib.util.find_spec("xdist"))
    with tempfile.TemporaryDirectory() as folder:
        # On SIGINT, pytest still writes what it has done.
        command = ["timeout", "--signal=INT", "--kill-after=10", str(seconds), sys.executable, "-m", "pytest", path]
        command += [*options, f"--junitxml={folder}/tests.xml"]
        status = subprocess.run(command, env=os.environ | environment, stdout=sys.stderr, check=False).returncode
        if not Path(folder, "tests.xml").exists():
            return "FAILED: pytest did not end properly", False
        cases = list(ElementTree.parse(f"{folder}/tests.xml").iter("testcase"))
    failed = sum(any(each.tag in ("failure", "error") for each in case) for case in cases)
    reasons = collections.Counter(_reason(each) for case in cases for each in case.iter("skipped"))
    parts = [f"{len(cases) - failed - reasons.total():,} passed", f"{failed:,} failed"]
    parts += [f"{count:,} skipped, as {reason}" for reason, count in reasons.most_common()]
    if status == 124:
        parts.append(f"NOT ALL RAN in {seconds:g} s")
    return "; ".join(parts), status == 0


def _reason(skipped: ElementTree.Element) -> str:
    """Return why a test, or a whole file of them, was skipped."""
    message = skipped.get("message", "")
    return (skipped.text or "").rpartition(", ")[2].strip("')") if message == "collection skipped" else message


def workloads(device: torch.device) -> Iterator[tuple[str, Callable[[], float]]]:
    """Yield the name of each rate, and a function that does some work and returns how much."""
    random = np.random.default_rng(0)
    further = pd.DataFrame(random.integers(0, 10, (6000, 8))).add_prefix("column")
    table = loans_table(loans(6000).join(further))

    def trained(hidden: tuple[int, ...], members: int, batch_size: int) -> list:
        recipe = recipe_of(Mlp(hidden=hidden), batch_size=batch_size, epochs=1)
        specs = [TrainingSpec(recipe, table.train, str(each)) for each in range(members)]
        return Mlp(hidden=hidden).train(table, specs, device)

    yield "Training 30 of 4 x 32, batch 32: rows/s", lambda: len(trained((32,) * 4, 30, 32)) * len(table.train)
    yield "Training 4 x 1,024, batch 128: rows/s", lambda: len(trained((1024,) * 4, 1, 128)) * len(table.train)
    for hidden in ((32,) * 3, (128,) * 6):
        subject = Subject(ModelUnderTest(trained(hidden, 1, 64)[0], table.input_shape, device), table, table.train)
        for metric in ("nc", "dsa"):

            def checks(subject: Subject = subject, metric: str = metric) -> float:
                rows = run_fairness(subject, "adf", metric, range(30), naturalness=False).rows
                return sum(row.value for row in rows if row.measure == "checks")

            yield f"ADF under {metric.upper()}, {len(hidden)} x {hidden[0]}: checks/s", checks

    images = images_of(random.integers(0, 256, (400, 3, 32, 32), np.uint8), np.arange(400) % 10)
    resnet = Architecture.named("resnet20")()
    spec = TrainingSpec(recipe_of(resnet, epochs=1, batch_size=128), images.train, "0")
    yield "Training a ResNet-20: images/s", lambda: len(resnet.train(images, [spec], device)) * len(images.train)


def rates(device: torch.device) -> dict[str, float]:
    measured = {}
    for name, work in workloads(device):
        work()  # loads the kernels and fits the metric
        started = clock(device)
        measured[name] = work() / (clock(device) - started)
    return measured


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="use the stand-in; its rates mean nothing")
    is_rehearsal = parser.parse_args().rehearse
    torch.set_num_threads(1)
    use_float32()
    with second_device() if is_rehearsal else contextlib.nullcontext():
        if fault := fault_of(torch.device("cuda")):
            sys.exit(f"PyTorch cannot use a GPU here: {fault}. `make gpu-check REHEARSE=1` needs none.")
        rows = {"Device": f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"}
        on_gpu = rates(torch.device("cuda"))
    for name, rate in rates(torch.device("cpu")).items():
        rows[name] = f"{on_gpu[name]:,.0f}, which is {on_gpu[name] / rate:.2g} times one core's {rate:,.0f}"
    environment, has_passed = {"DLQA_TEST_DEVICE": "cuda", "OMP_NUM_THREADS": "1"}, True
    environment |= {"DLQA_STAND_IN": "1"} if is_rehearsal else {}
    for title, (path, needs, limit) in TESTS.items():
        limit *= _TIMES_LONGER_IN_REHEARSAL if is_rehearsal else 1
        seconds, (counts, is_well) = timed(functools.partial(tested, path, needs, limit, environment))
        rows[title], has_passed = f"{counts} ({seconds:.0f} s)", has_passed and is_well
    print("\n".join(f"{name:{max(map(len, rows))}}  {text}" for name, text in rows.items()))
    return int(not has_passed)


if __name__ == "__main__":
    sys.exit(main())
