"""A folder that the release wrote, by running search.yaml and then nine-kinds.yaml into it."""

import shutil

import numpy as np
import pandas as pd
import pytest

from analysis import load_results
from analysis.results.folder import ResultFolder
from sweeps.worker.jobs import BuildJob, CellsJob
from tests.release.pins import RAISED_REVISIONS, RELEASE, assert_holds
from tests.studies import run_here

KINDS = ["enhancement", "fairness", "fuzzing", "landscape", "manifold", "ood", "prioritisation", "robustness"]
KINDS += ["selection", "training"]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(RELEASE / "folder", tmp_path / "stored")


def test_it_opens_whole_and_is_reported_on(stored, cli):
    assert_holds(stored, RELEASE / "folder" / "results.parquet", tied=4)
    assert sorted(load_results(stored)["kind"].unique()) == KINDS
    assert all(len(ResultFolder(stored).samples(name)) for name in ("pairs", "images", "generated", "weights"))
    assert "24 of 24 cells are done (complete)" in cli("status", stored).stdout
    assert cli("report", stored).returncode == 0
    page = (stored / "report.html").read_text()
    assert [kind for kind in KINDS if kind not in page] == []


def test_resuming_its_studies_computes_nothing(stored, cli):
    assert run_here(RELEASE / "search.yaml", stored) == []
    assert_holds(stored, RELEASE / "search-results.parquet")
    assert "95% interval" in cli("status", stored).stdout
    assert run_here(RELEASE / "nine-kinds.yaml", stored) == []
    assert_holds(stored, RELEASE / "folder" / "results.parquet", tied=4)


def test_its_models_and_prerequisites_give_its_values_again(stored):
    """This holds the names in weights files, and the random streams of every kind of experiment."""
    before = load_results(stored).query("measure != 'seconds'")
    for part in (stored / "store" / "rows").iterdir():
        if (pd.read_parquet(part)["procedure_id"] != "training").all():
            part.unlink()
    jobs = run_here(RELEASE / "nine-kinds.yaml", stored)
    assert [job for job in jobs if isinstance(job, BuildJob)] == []
    assert {type(job) for job in jobs} == {CellsJob}

    keys = ["dataset", "context", "kind", "generator", "metric", "run", "step", "measure"]
    both = before.merge(load_results(stored), "left", on=keys, suffixes=("", "_again"))
    corrected = [name.partition("/")[2] for name in RAISED_REVISIONS]
    both = both[~both[["kind", "generator", "metric"]].isin(corrected).any(axis=1)]
    both["agrees"] = np.isclose(both["value"], both["value_again"], rtol=1e-3, atol=1e-5, equal_nan=True)
    # Another processor's last bits may send the odd run another way.
    assert both.groupby("kind")["agrees"].mean().min() > 0.9
