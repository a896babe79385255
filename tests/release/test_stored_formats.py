"""Folders as earlier releases wrote them. They must open whole, and resume."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from analysis import load_results
from analysis.results.folder import ResultFolder
from sweeps.worker.jobs import CellsJob
from tests.release.pins import assert_holds
from tests.studies import run_here


@pytest.fixture(params=sorted((Path(__file__).parents[1] / "fixtures").glob("format-*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_it_opens_whole(stored, cli):
    assert_holds(stored, stored / "results.parquet")
    assert {"training", "fairness", "landscape"} <= set(load_results(stored)["kind"])
    assert len(ResultFolder(stored).samples("pairs"))
    assert "(complete)" in cli("status", stored).stdout
    assert cli("report", stored).returncode == 0


def test_its_study_is_found_complete_and_its_models_are_reused(stored, tmp_path):
    study = shutil.copy(stored / "study.yaml", tmp_path)
    assert run_here(study, stored) == []
    Path(study).write_text(Path(study).read_text().replace("runs: 2", "runs: 3"))
    assert {type(job) for job in run_here(study, stored)} == {CellsJob}
    assert ResultFolder(stored).progress["done"].all()


def test_a_stored_search_under_a_stopping_rule_opens_whole_and_goes_on(tmp_path, cli):
    stored = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "search-format-1", tmp_path / "stored")
    (before,) = ResultFolder(stored).searches
    assert_holds(stored, stored / "results.parquet")
    assert "95% interval" in cli("status", stored).stdout
    assert cli("report", stored).returncode == 0
    assert run_here(shutil.copy(stored / "study.yaml", tmp_path), stored) == []
    pd.testing.assert_frame_equal(ResultFolder(stored).searches[0].trials, before.trials)
