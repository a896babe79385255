"""Time a tiny study, and the same once it is finished, against a bare Ray with one task that imports PyTorch.

In the tiny study, the driver's imports, Ray's start and the workers' imports follow each other.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import command_cost, report, timed
from sweeps.studyfile.source import to_yaml

BARE = """
import ray
ray.init(include_dashboard=False)
ray.get(ray.remote(lambda: __import__("torch").__version__.count(".")).remote())
"""
TINY = {
    "datasets": ["arrests"],
    "models": [{"name": "mlp", "hyperparameters": {"epochs": 5, "learning_rate": 0.01}}],
    "contexts": {"baseline": 2, "label_bias": 2},
    "runs": 2,
    "experiments": [{"kind": "fairness", "generators": ["aequitas", "adf"], "budget": {"checks": 100}}],
}


def main() -> None:
    bare, first, again = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        study, out = Path(folder, "tiny.yaml"), Path(folder, "out")
        study.write_text(to_yaml(TINY))
        for _ in range(3):
            bare.append(timed(lambda: subprocess.run([sys.executable, "-c", BARE], check=True, capture_output=True))[0])
            for times in (first, again):
                times.append(command_cost("run", study, "--out", out)[0])
            shutil.rmtree(out)
    floor = statistics.median(bare)
    for what, times, most in (("A tiny study with its report", first, 1.5), ("Running it again", again, 0.5)):
        seconds = statistics.median(times)
        report(
            what, f"{seconds:.1f} s against {floor:.1f} s, {seconds / floor:.2f} times", seconds / floor, at_most=most
        )


if __name__ == "__main__":
    main()
