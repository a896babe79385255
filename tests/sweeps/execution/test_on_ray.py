"""The real command, on a real embedded Ray."""

import json
import sqlite3

import pandas as pd
import pytest

from analysis import load_results
from analysis.results.table import plain_text
from sweeps.execution.resources import container_quota, gpu_share, local_workers
from tests.studies import FAIRNESS, assert_same_rows, dlqa, write_study


def cells_by_worker(out):
    work = pd.read_json(out / "logs" / "work.jsonl", lines=True)
    return work[work["stage"] == "cells"].groupby("worker")["done"].sum()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """One study on one worker and on two, from a folder full of traps."""
    folder = tmp_path_factory.mktemp("a folder with spaces")
    for package in ("analysis", "sweeps", "dlqa_core"):
        (folder / f"{package}.py").write_text("raise SystemExit('the user\\'s own file was imported')")
    long_temporary = folder / ("long" * 30)
    long_temporary.mkdir()
    grid = {"generators": ["random", "aequitas", "adf", "eidig"], "metrics": ["dsa"]}
    contexts = dict.fromkeys(["baseline", "hyperparameters", "selection_bias", "label_bias"], 3)
    write_study(folder, contexts=contexts, experiments=[FAIRNESS | grid])

    def run(workers, tracker):
        options = ["--out", f"on {workers}", "--workers", workers, "--track", tracker]
        return dlqa("run", "small.yaml", *options, cwd=folder, TMPDIR=str(long_temporary)), folder / f"on {workers}"

    return {1: run(1, "mlflow"), 2: run(2, "tensorboard")}


def test_one_worker_and_two_give_identical_rows_and_both_work(runs):
    (first, alone), (second, together) = runs[1], runs[2]
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    assert_same_rows(alone, together)
    assert cells_by_worker(alone).tolist() == [48]
    assert len(cells_by_worker(together)) >= 2
    assert cells_by_worker(together).sum() == 48


def test_results_go_to_standard_output_and_noise_to_a_file(runs):
    result, out = runs[2]
    for heading in ("rank", "context", "generator", "IDI %", "distinct", "accuracy", "control"):
        assert heading in result.stdout
    assert "finds more discrimination" in (out / "report.html").read_text()
    assert all("cells" in line for line in result.stderr.splitlines()), result.stderr
    assert "ray.tune" in (out / "logs" / "ray.log").read_text()


def test_the_folder_describes_itself_and_holds_no_pickle(runs):
    _, out = runs[2]
    pd.testing.assert_frame_equal(plain_text(pd.read_parquet(out / "results.parquet")), load_results(out))
    assert set(pd.read_parquet(out / "settings.parquet")["part"]) == {"setting", "recipe", "share", "positive_rate"}
    manifest = json.loads((out / "manifest.json").read_text())
    assert manifest["format_version"] == 1
    assert [each["role"] for each in manifest["environments"] if each["versions"]["torch"]] == ["driver", "worker"]
    assert [list(each["sha256"]) for each in manifest["datasets"].values()] == [["arrests.zip"]]
    endings = {path.suffix for path in out.rglob("[!.]*") if path.is_file() and "tfevents" not in path.name}
    assert endings <= {".parquet", ".json", ".jsonl", ".yaml", ".safetensors", ".log", ".html", ".csv", ".tex", ".pdf"}


def test_mlflow_has_each_trials_plain_config_and_its_measures(runs):
    _, out = runs[1]
    with sqlite3.connect(out / "logs" / "mlflow.db") as store:
        configs, metrics = (
            pd.read_sql(f"select * from {table}", store).pivot(index="run_uuid", columns="key", values="value")
            for table in ("params", "latest_metrics")
        )
        assert store.execute("select distinct status from runs").fetchall() == [("FINISHED",)]
    assert set(configs["stage"]) >= {"tuning", "training", "cells"}
    assert set(configs["dataset"]) == {"arrests"}
    assert not configs.stack().str.contains(" at 0x").any()
    assert configs.query("stage == 'training'")["hyperparameters/epochs"].str.startswith("[").all()
    cells = configs.query("stage == 'cells' and context == 'label_bias' and setting == '1'")
    assert "'adf'" in cells["generator"].item()
    rows = load_results(out).query(
        "context == 'label_bias' and setting == 1 and generator == 'adf' and measure == 'idis'"
    )
    assert metrics.loc[cells.index, "idis/adf_dsa"].item() == pytest.approx(rows["value"].mean())


def test_tensorboard_has_events_for_each_trial(runs):
    trials = list((runs[2][1] / "logs" / "trials").glob("cells-arrests-*"))
    assert len(trials) >= 12
    assert all(b"ray/tune/idis" in next(each.glob("*tfevents*")).read_bytes() for each in trials)


def test_running_again_from_the_resolved_study_computes_nothing(runs, cli):
    _, out = runs[1]
    work = (out / "logs" / "work.jsonl").read_text()
    again = cli("run", out / "study.yaml", "--out", out)
    assert (again.returncode, (out / "logs" / "work.jsonl").read_text()) == (0, work)
    assert "48 of 48 cells are done" in again.stdout


def test_running_again_mends_a_cut_report(runs, cli):
    _, out = runs[1]
    (out / "report.html").write_bytes((out / "report.html").read_bytes()[:5000])
    assert cli("run", out / "study.yaml", "--out", out).returncode == 0
    assert (out / "report.html").read_text().rstrip().endswith("</html>")


def test_workers_follow_a_slurm_allocation_and_a_container_quota(monkeypatch, tmp_path):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert local_workers(None) == local_workers(8) == 1
    for text, quota in (("max 100000", None), ("250000 100000", 2.5)):
        (tmp_path / "cpu.max").write_text(text)
        assert container_quota(tmp_path) == quota


def test_workers_spread_over_the_gpus():
    assert [gpu_share(gpus, workers) for gpus, workers in [(0, 8), (2, 2), (1, 3), (2, 64)]] == [0, 1, 0.3333, 0.25]
