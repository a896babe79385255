"""Measure `dlqa report` on a folder the size of the paper's study, and `status` and `run` on ten times the cells.

The folders are written by the real store, but their values are random. The report's time is spread over many pandas
calls and the figures.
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
STEPS = [10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000]
# Those of the first release, which had no measures of findings.
PLAIN_MEASURES = {"adequacy", "idis", "checks", "distinct_checks", "idi_percent", "idi_percent_of_checks", "queries"}
random = np.random.default_rng(0)


def write_study(folder: Path, datasets: int, settings: int, is_plain: bool) -> Path:
    table = pd.DataFrame(random.integers(0, 2, (400, COLUMNS + 1))).add_prefix("c")
    table.to_csv(folder / "data.csv", index=False)
    dataset = {"path": "data.csv", "label": "c0", "positive": 1, "sensitive": ["c1"]}
    study = {
        "runs": RUNS,
        "datasets": [dataset | {"name": f"data{number}", "max_rows": 200 + number} for number in range(datasets)],
        "contexts": dict.fromkeys(["baseline", "hyperparameters", "selection_bias", "label_bias"], settings),
        "experiments": [
            {"kind": "fairness", "generators": ["aequitas", "adf", "eidig"], "metrics": METRICS},
            *([] if is_plain else [{"kind": "landscape", "metrics": METRICS}]),
        ],
    }
    (folder / "made-up.yaml").write_text(to_yaml(study))
    return folder / "made-up.yaml"


def made_up(planned: PlannedProcedure, level: float, codes: np.ndarray, is_plain: bool) -> Outcome:
    if planned.experiment == "fairness":
        kinds = planned.procedure.measures()
        kinds = [each for each in kinds if each.name in PLAIN_MEASURES or not is_plain]
        points = [(each.name, step) for each in kinds for step in (STEPS if each.is_curve else [None])]
        values = random.normal(level + random.normal(), 1, (RUNS, len(points))).tolist()
        return Outcome(
            [
                Row(run, name, value, step=step)
                for run in range(RUNS)
                for (name, step), value in zip(points, values[run], strict=True)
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


def fill(folder: Path, datasets: int, settings: int, *, is_plain: bool) -> None:
    plan = plan_study(str(write_study(folder, datasets, settings, is_plain)))
    with open_folder(folder / "out", plan) as layout:
        store = Store(layout)
        for grid in plan.grids:
            codes = random.integers(0, 10, (RUNS, 2, 100 * COLUMNS), dtype=np.int16)
            for model in grid.models:
                level, status = random.normal(20, 3), "one_class" if random.random() < 0.1 else "ok"
                training = CellResult(model.id, "training", (0,), status, Outcome([Row(0, "accuracy", 0.8)]))
                store.add([training], {model.id: b"no weights"})
                runs = tuple(range(RUNS))
                store.add(
                    [
                        CellResult(model.id, each.id, runs, status, made_up(each, level, codes, is_plain))
                        for each in grid.procedures
                    ],
                    {},
                )


def measure(what: str, *command: object, seconds: float, megabytes: float) -> None:
    own_seconds, own_megabytes = command_cost(*command)
    report(what, f"{own_seconds:.1f} s", own_seconds, at_most=seconds)
    report(what, f"{own_megabytes:,.0f} MB", own_megabytes, at_most=megabytes)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), 12, 10, is_plain=False)
        measure(
            "Report on 216,000 runs, with curves and landscapes", "report", f"{folder}/out", seconds=18, megabytes=2000
        )
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), 2, 600, is_plain=True)
        measure("Status of 72,000 cells (15 million rows)", "status", f"{folder}/out", seconds=1, megabytes=300)
        resume = "run", f"{folder}/made-up.yaml", "--out", f"{folder}/out"
        measure("Resuming and reporting on the same", *resume, seconds=28, megabytes=1500)


if __name__ == "__main__":
    main()
