import contextlib
import gc
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

# These need root, and `make test-cluster` runs them.
collect_ignore = ["deploy"]

# A parallel run hands out whole files in turn, so a long one that came late would end with the other core idle.
# test_faults.py is third, so that test_cluster.py has made the `longer` study by the time it asks for it.
FIRST_FILES = [
    "test_cluster.py",
    "test_on_ray.py",
    "test_faults.py",
    "test_image_studies.py",
    "test_misbehaving_workers.py",
    "test_notebook.py",
    "test_audit.py",
    "test_user_code.py",
]


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        turns = {name: turn for turn, name in enumerate(FIRST_FILES)}
        items.sort(key=lambda item: (turns.get(item.path.name, len(turns)), "sweeps" not in item.path.parts))


def pytest_collection_finish():
    # Each full collection would walk all that the tests have imported.
    gc.freeze()


def skipping_for_missing_packages(report, error):
    """A machine with a GPU may have little more than PyTorch, and no network to get the rest."""
    missing = (
        re.search(r"(?:No module named '|comes with the Python package )(\w+)", error)
        if "DLQA_TEST_DEVICE" in os.environ
        else None
    )
    if missing and missing[1] not in ("dlqa", "dlqa_core", "sweeps", "analysis", "tests"):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"{missing[1]} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    return skipping_for_missing_packages(report, report.longreprtext) if report.failed else report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    return skipping_for_missing_packages(report, str(call.excinfo.value)) if report.failed and call.excinfo else report


@pytest.fixture(scope="session", autouse=True)
def rehearsal():
    """With DLQA_TEST_DEVICE=cuda, DLQA_STAND_IN=1 runs the core's tests where there is no GPU."""
    from tests.second_device import second_device

    with second_device() if os.environ.get("DLQA_STAND_IN") else contextlib.nullcontext():
        yield


@pytest.fixture
def gpu():
    """The stand-in for a GPU or, with DLQA_TEST_DEVICE=cuda, None beside a real one."""
    from tests.second_device import second_device

    with contextlib.nullcontext() if os.environ.get("DLQA_TEST_DEVICE") == "cuda" else second_device() as stand_in:
        yield stand_in


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference values that may lie beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("../shared, with the real data and reference values, is absent")
    return SHARED


@pytest.fixture
def without_ray(monkeypatch):
    """`dlqa.run` and the command do their jobs in this process."""
    from tests.studies import work_through

    monkeypatch.setattr(
        "sweeps.interface.studies.compute", lambda plan, layout, *_: work_through(plan, layout)[0].progress
    )


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command line in this process, for commands that start no Ray."""
    # Not at the top, so that the core's tests run where only PyTorch is installed.
    from sweeps.cli.app import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["dlqa", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(returncode=end.value.code, stdout=printed.out, stderr=printed.err)

    return call
