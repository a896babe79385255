"""The peak memory of the workers on each published dataset, with the paper's largest network and a full stack."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import arguments, report
from dlqa_core.data.catalogue import CATALOGUE

# Memory does not grow with epochs, so one is enough.
STUDY = """
datasets: [{dataset}]
runs: 30
models:
  - {{name: mlp, alias: stacked, hyperparameters: {{units: 32, layers: 4, epochs: 1, batch_size: 1024}}}}
contexts: {{label_bias: 32}}
experiments: [{{kind: fairness, generators: [random], budget: {{checks: 20}}}}]
"""
WIDEST = """
datasets: [{dataset}]
runs: 30
models: [{{name: mlp, hyperparameters: {{units: 1024, layers: 10, epochs: 1, batch_size: 1024}}}}]
experiments: [{{kind: fairness, generators: [adf], metrics: [kmnc, dsa], budget: {{checks: 100}}}}]
"""


def peak_megabytes(study: str, data: Path | None) -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(study)
        command = [Path(sys.executable).with_name("dlqa"), "run", f"{folder}/study.yaml", "--out", f"{folder}/out"]
        subprocess.run([*command, *(["--data", data] if data else [])], check=True, capture_output=True)
        return pd.read_json(f"{folder}/out/logs/work.jsonl", lines=True)["peak_megabytes"].max()


def main() -> None:
    data = arguments(__doc__).data
    names = ", ".join(name for name in CATALOGUE if name != "arrests")
    for what, study in (("stacks of 32", STUDY), ("10 layers of 1,024", WIDEST)):
        peak = peak_megabytes(study.format(dataset=names), data)
        report(f"Largest worker over the twelve datasets, {what}", f"{peak} MB", peak, at_most=2000)


if __name__ == "__main__":
    main()
