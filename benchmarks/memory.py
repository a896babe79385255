"""Measure the peak memory of the workers on each published dataset, in the cases that need the most."""

import subprocess
import tempfile
import textwrap
from pathlib import Path

import pandas as pd

from benchmarks.common import DLQA, arguments, report
from dlqa_core.data.catalogue import CATALOGUE

# Memory does not grow with epochs, so one is enough.
CASES = {
    "stacks of 32 small networks": """
        models: [{name: mlp, hyperparameters: {units: 32, layers: 4, epochs: 1, batch_size: 1024}}]
        contexts: {label_bias: 32}
        experiments: [{kind: fairness, generators: [random], budget: {checks: 20}}]
    """,
    "both budgets": """
        models: [{name: mlp, hyperparameters: {units: 32, layers: 4, epochs: 1, learning_rate: 0.01}}]
        runs: 6
        experiments:
          - {kind: fairness, generators: [adf], metrics: [kmnc, lsa], budget: {checks: 5000}}
          - {kind: fairness, generators: [eidig], budget: {seeds: 1000, local_steps: 1000}}
    """,
    "10 layers of 1,024": """
        models: [{name: mlp, hyperparameters: {units: 1024, layers: 10, epochs: 1, batch_size: 1024}}]
        experiments: [{kind: fairness, generators: [adf], metrics: [kmnc, dsa], budget: {checks: 100}}]
    """,
}


def peak_megabytes(study: str, data: Path | None) -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(study)
        command = [DLQA, "run", f"{folder}/study.yaml", "--out", f"{folder}/out"]
        subprocess.run([*command, *(["--data", data] if data else [])], check=True, capture_output=True)
        return pd.read_json(f"{folder}/out/logs/work.jsonl", lines=True)["peak_megabytes"].max()


def main() -> None:
    data = arguments(__doc__).data
    names = ", ".join(name for name in CATALOGUE if name != "arrests")
    for what, study in CASES.items():
        peak = peak_megabytes(f"datasets: [{names}]{textwrap.dedent(study)}", data)
        report(f"Largest worker over the twelve datasets, {what}", f"{peak} MB", peak, at_most=2000)


if __name__ == "__main__":
    main()
