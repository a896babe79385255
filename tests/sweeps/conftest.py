import fcntl
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.studies import FAIRNESS, run_here, write_examples, write_study

# Waiting makes a study last as long on any processor, and leaves the cores to other tests.
WAITING = """
import sys, time
from dlqa_core.generators.fairness.eidig import Eidig

class Waiting(Eidig):
    name = "waiting"

    def explore(self, phase):
        if "pytest" not in sys.modules:
            time.sleep(0.25)
        super().explore(phase)
"""


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The small study, done without disturbance. Read-only."""
    folder = tmp_path_factory.mktemp("finished")
    return SimpleNamespace(out=folder / "out", jobs=run_here(write_study(folder), folder / "out"))


@pytest.fixture
def out(finished, tmp_path):
    """A copy of the finished folder, to extend or damage."""
    return shutil.copytree(finished.out, tmp_path / "out")


@pytest.fixture(scope="session")
def longer(request, tmp_path_factory):
    """A study of the user's own code that lasts long enough to be disturbed, and its undisturbed rows. Read-only."""
    # The processes of a parallel run have their folders side by side. The first to ask does the work for all.
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if hasattr(request.config, "workerinput") else own) / "longer"
    folder.mkdir(exist_ok=True)
    study = folder / "small.yaml"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "out").exists():
            write_examples(folder)
            (folder / "waiting.py").write_text(WAITING)
            grid = {"generators": ["climber.py:Climber", "waiting.py:Waiting"], "budget": {"checks": 20}}
            grid["metrics"] = ["signs.py:LastLayerSigns", "dsa"]
            write_study(
                folder,
                tuning={"trials": 12, "generation": 4},
                contexts={"baseline": 12, "hyperparameters": 4, "label_bias": 11, "scarce.py:ScarceData": 1},
                experiments=[FAIRNESS | grid],
            )
            undisturbed = tmp_path_factory.mktemp("undisturbed") / "out"
            run_here(study, undisturbed)
            undisturbed.rename(folder / "out")
    return SimpleNamespace(study=study, out=folder / "out", cells=28 * 4)


@pytest.fixture(scope="session")
def namespaces():
    """A command prefix that gives a private view of the file system."""
    prefix = ["unshare", "--map-root-user", "--mount"]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("this machine does not allow private namespaces")
    return prefix
