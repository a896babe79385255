"""The benchmarks share these helpers. Run each benchmark from the checkout, as `python -m benchmarks.NAME`."""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch

T = TypeVar("T")

# The variable that names the file in which the lines of several benchmarks are gathered.
COLLECTED = "DLQA_BENCHMARK_LINES"
DLQA = Path(sys.executable).with_name("dlqa")


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="the data folder, as for `dlqa run`")
    return parser.parse_args()


def use_one_core() -> None:
    """For dlqa and its peer alike, including any threads that the peer starts."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The shortest time of `repeats`, and the last result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def command_cost(*arguments: object) -> tuple[float, float]:
    """The seconds and peak megabytes of a `dlqa` command."""
    # Through a small process, since a child's peak memory starts from its parent's.
    launcher = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True)"
    launcher += "; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    seconds, peak = timed(lambda: subprocess.check_output([sys.executable, "-c", launcher, DLQA, *map(str, arguments)]))
    return seconds, int(peak) / 2**10


def report(what: str, figures: str, value: float = 0, *, at_least: float = 0, at_most: float = math.inf) -> None:
    """One line of the table that `python -m benchmarks` prints. With no bound, it has no target."""
    line, target, verdict = f"{what}: {figures}", "", ""
    if at_least or at_most < math.inf:
        target = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
        verdict = "met" if at_least <= value <= at_most else "MISSED"
        line += f" (target {target}: {verdict})"
    print(line, flush=True)
    if path := os.environ.get(COLLECTED):
        with Path(path).open("a") as file:
            print(json.dumps([what, figures, target, verdict]), file=file)
