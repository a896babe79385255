import shutil
import sys
from types import SimpleNamespace

import pytest

from sweeps.cli import main
from tests.studies import run_here, write_study


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The small study, done without disturbance. Read-only."""
    folder = tmp_path_factory.mktemp("finished")
    return SimpleNamespace(out=folder / "out", jobs=run_here(write_study(folder), folder / "out"))


@pytest.fixture
def out(finished, tmp_path):
    """A copy of the finished folder, to extend or damage."""
    return shutil.copytree(finished.out, tmp_path / "out")


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command line in this process, for commands that start no Ray."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["dlqa", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(returncode=end.value.code, stdout=printed.out, stderr=printed.err)

    return call
