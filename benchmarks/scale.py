"""Measure how the sweep scales: with workers, with the size of the plan, and with the rate at which cells arrive.

Tune's own loop takes about 3 ms of each report, and storing it about 4.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.common import DLQA, report, timed
from sweeps.studyfile.source import to_yaml

GRID = {"kind": "fairness", "generators": ["aequitas", "adf", "eidig"], "metrics": ["nc", "nbc", "snac", "lsa", "dsa"]}
QUICK_MODEL = {"name": "mlp", "hyperparameters": {"epochs": 3, "learning_rate": 0.01}}


def write(folder: str, models: int, experiment: dict, runs: int = 30) -> Path:
    study = {"datasets": ["arrests"], "models": [QUICK_MODEL], "contexts": {"label_bias": models}, "runs": runs}
    path = Path(folder, "study-file.yaml")
    path.write_text(to_yaml(study | {"experiments": [experiment]}))
    return path


def dlqa(*arguments: object) -> float:
    return timed(lambda: subprocess.run([DLQA, *map(str, arguments)], check=True, capture_output=True))[0]


def work(out: str) -> pd.DataFrame:
    return pd.read_json(f"{out}/logs/work.jsonl", lines=True)


def workers(folder: str) -> None:
    """A study of about five minutes on one worker."""
    study = write(folder, 100, GRID)
    one, two = (dlqa("run", study, "--out", f"{folder}/{count}", "--workers", count) for count in (1, 2))
    report(
        "Two workers against one", f"{two:.0f} s against {one:.0f} s, {one / two:.2f} times", one / two, at_least=1.7
    )
    for count, seconds in ((1, one), (2, two)):
        log = work(f"{folder}/{count}")
        busy, span = log["seconds"].sum() / count, log["time"].max() - (log["time"] - log["seconds"]).min()
        share = 100 * (span - busy) / seconds
        around = f"starting and the report take a further {100 * (seconds - span) / seconds:.0f}%"
        report(
            f"Scheduling and storage, {count} worker(s)",
            f"{share:.1f}% of {seconds:.0f} s; {around}",
            share,
            at_most=3,
        )
    loads, fits = work(f"{folder}/2")[["loads", "fits"]].sum() / [100, 100 * len(GRID["metrics"])]
    report(
        "Loads per model, and fits per model and metric", f"{loads:.2f} and {fits:.2f}", max(loads, fits), at_most=1.2
    )


def planning(folder: str) -> None:
    seconds = dlqa("plan", write(folder, 66_667, GRID))
    report("Planning a million cells (66,667 models)", f"{seconds:.0f} s", seconds, at_most=30)


def intake(folder: str) -> None:
    """Take in 10,000 cells of 30 runs that cost next to nothing, in two ways."""
    _intake(folder, "sent together about once a second", "")
    # Under a time limit each cell is sent at once, as slow cells are.
    _intake(folder, "each sent on its own", "time_limit_seconds: 600\n")


def _intake(folder: str, how: str, further_keys: str) -> None:
    tiny = {"kind": "fairness", "generators": ["random"], "metrics": ["nc"], "budget": {"checks": 1}}
    study = write(folder, 100, tiny | {"sweep": {"threshold": [number / 100 for number in range(100)]}})
    study.write_text(study.read_text() + further_keys)
    out, samples = f"{folder}/{how}", []
    with subprocess.Popen(
        [DLQA, "run", study, "--out", out], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as run:
        driver = psutil.Process(run.pid)
        while run.poll() is None:
            samples.append((time.time(), driver.memory_info().rss / 2**20, sum(driver.cpu_times()[:2])))
            time.sleep(0.5)
    cells = work(out).query("stage == 'cells'")
    steady = pd.DataFrame(samples, columns=["time", "megabytes", "cpu"])
    steady = steady[steady["time"].between(*cells["time"].quantile([0.1, 0.98]))]
    first, last = steady.iloc[0], steady.iloc[-1]
    received = cells.loc[cells["time"].between(first["time"], last["time"]), "done"].sum()
    rate = received / (last["cpu"] - first["cpu"])
    report(f"One driver takes in cells {how}", f"{rate:.0f} per second of its time", rate, at_least=2000)
    growth = last["megabytes"] - first["megabytes"]
    report(
        f"Driver's growth over {received * 210:,} rows",
        f"{growth:.0f} MB from {first['megabytes']:.0f} MB",
        growth,
        at_most=50,
    )
    seconds = dlqa("run", study, "--out", out)
    report("Finding 10,000 cells complete", f"{seconds:.0f} s", seconds, at_most=30)


def main() -> None:
    parts = {part.__name__: part for part in (workers, planning, intake)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="by default all")
    wanted = parser.parse_args().part
    for part in [parts[wanted]] if wanted else parts.values():
        with tempfile.TemporaryDirectory() as folder:
            part(folder)


if __name__ == "__main__":
    main()
