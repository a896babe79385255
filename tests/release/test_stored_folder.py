"""A folder that the release wrote, by running search.yaml and then nine-kinds.yaml into it."""

import shutil

import pytest

from analysis import load_results
from analysis.results.folder import ResultFolder
from tests.release.pins import RELEASE, assert_holds, share_found_again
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
    # Another processor's last bits may send the odd run another way.
    assert share_found_again(stored, RELEASE / "nine-kinds.yaml") > 0.9
