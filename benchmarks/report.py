"""Measure `dlqa report` on a folder the size of the paper's study, with landscapes, and on one ten times as large.

The folder is written by the real store, but its values are random.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import command_cost, report
from dlqa_core.experiments.outcome import Outcome, Row
from sweeps.planning.grid import PlannedProcedure
from sweeps.planning.plan import plan_study
from sweeps.storage.folder import open_folder
from sweeps.storage.store import Store
from sweeps.studyfile.source import to_yaml
from sweeps.worker.jobs import CellResult

COLUMNS, RUNS = 25, 30
METRICS = ["nc", "nbc", "snac", "lsa", "dsa"]
random = np.random.default_rng(0)


def write_study(folder: Path, datasets: int) -> Path:
    table = pd.DataFrame(random.integers(0, 2, (400, COLUMNS + 1))).add_prefix("c")
    table.to_csv(folder / "data.csv", index=False)
    dataset = {"path": "data.csv", "label": "c0", "positive": 1, "sensitive": ["c1"]}
    study = {
        "runs": RUNS,
        "datasets": [dataset | {"name": f"data{number}", "max_rows": 200 + number} for number in range(datasets)],
        "contexts": ["baseline", "hyperparameters", "selection_bias", "label_bias"],
        "experiments": [
            {"kind": "fairness", "generators": ["aequitas", "adf", "eidig"], "metrics": METRICS},
            {"kind": "landscape", "metrics": METRICS},
        ],
    }
    (folder / "made-up.yaml").write_text(to_yaml(study))
    return folder / "made-up.yaml"


def made_up(planned: PlannedProcedure, level: float, codes: np.ndarray) -> Outcome:
    if planned.experiment == "fairness":
        measures = planned.procedure.measures()
        values = random.normal(level + random.normal(), 1, (RUNS, len(measures))).tolist()
        return Outcome(
            [
                Row(run, each.name, value)
                for run in range(RUNS)
                for each, value in zip(measures, values[run], strict=True)
            ]
        )
    # Coverage gives few different fitnesses, and so many inputs tie for the best.
    fitness = (
        random.normal(size=(RUNS, 2, 100))
        if "sa" in planned.names.metric
        else random.binomial(3, 0.2, (RUNS, 2, 100)) / 96
    )
    samples = [
        {
            "run": run,
            "points": codes[run, 0],
            "fitness": fitness[run, 0],
            "walk": codes[run, 1],
            "walk_fitness": fitness[run, 1],
        }
        for run in range(RUNS)
    ]
    return Outcome([Row(run, "seconds", 0.1) for run in range(RUNS)], {"landscapes": samples})


def fill(folder: Path, datasets: int) -> int:
    """Returns the number of fairness runs."""
    plan = plan_study(str(write_study(folder, datasets)))
    with open_folder(folder / "out", plan) as layout:
        store = Store(layout)
        for grid in plan.grids:
            codes = random.integers(0, 10, (RUNS, 2, 100 * COLUMNS), dtype=np.int16)
            for model in grid.models:
                level, status = random.normal(20, 3), "one_class" if random.random() < 0.1 else "ok"
                store.add([CellResult(model.id, "training", (0,), status, Outcome([Row(0, "accuracy", 0.8)]))], {})
                runs = tuple(range(RUNS))
                store.add(
                    [
                        CellResult(model.id, each.id, runs, status, made_up(each, level, codes))
                        for each in grid.procedures
                    ],
                    {},
                )
    return plan.model_count * 15 * RUNS


def measure(datasets: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs, scale = fill(Path(folder), datasets), datasets / 12
        seconds, megabytes = command_cost("report", f"{folder}/out")
    report(f"Report on {runs:,} runs", f"{seconds:.0f} s", seconds, at_most=60 * scale)
    report(f"Report on {runs:,} runs", f"{megabytes:,.0f} MB", megabytes, at_most=2000 * scale)


if __name__ == "__main__":
    measure(12)
    measure(120)
