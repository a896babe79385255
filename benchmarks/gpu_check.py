"""Check dlqa on a real GPU, in under nine minutes and with no network or datasets, and print a table.

With --rehearse, all of it runs on the CPU, behind the stand-in for a GPU that the tests use.
"""

import argparse
import collections
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import torch

# By title: the tests, the packages that all of them need, and the seconds that they may take.
TESTS = {
    "The core's tests": ("tests/dlqa_core", ["pytest"], 300),
    "A study's rows against the CPU's, and the commands": (
        "tests/sweeps/devices",
        ["pytest", "pydantic", "optuna"],
        110,
    ),
}
_CORE_PACKAGES = ("numpy", "pandas", "safetensors", "sklearn")
_SECONDS_FOR_RATES = 90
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


def measured_rates(seconds: float, environment: dict[str, str]) -> tuple[dict[str, str], bool]:
    """Return the table's rows of rates, and whether nothing failed. A fault of the GPU ends only their process."""
    if missing := [each for each in _CORE_PACKAGES if importlib.util.find_spec(each) is None]:
        return {"Rates": f"skipped, for want of {', '.join(missing)}"}, True
    command = ["timeout", "--kill-after=10", str(seconds), sys.executable, "-m", "benchmarks.gpu_rates"]
    ended = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=False)
    rows = {name: text for line in ended.stdout.splitlines() for name, text in json.loads(line).items()}
    if ended.returncode:
        rows["Rates"] = f"NOT ALL RAN in {seconds:g} s" if ended.returncode == 124 else "FAILED, as is printed above"
    return rows, ended.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="use the stand-in; its rates mean nothing")
    is_rehearsal = parser.parse_args().rehearse
    if not is_rehearsal and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU here. `make gpu-check REHEARSE=1` needs none.")
    environment = {"DLQA_TEST_DEVICE": "cuda", "OMP_NUM_THREADS": "1"}
    environment |= {"DLQA_STAND_IN": "1"} if is_rehearsal else {}
    stretch = _TIMES_LONGER_IN_REHEARSAL if is_rehearsal else 1
    rows, has_passed = measured_rates(stretch * _SECONDS_FOR_RATES, environment)
    for title, (path, needs, limit) in TESTS.items():
        started = time.monotonic()
        counts, is_well = tested(path, [*_CORE_PACKAGES, *needs], stretch * limit, environment)
        rows[title], has_passed = f"{counts} ({time.monotonic() - started:.0f} s)", has_passed and is_well
    print("\n".join(f"{name:{max(map(len, rows))}}  {text}" for name, text in rows.items()))
    return int(not has_passed)


if __name__ == "__main__":
    sys.exit(main())
