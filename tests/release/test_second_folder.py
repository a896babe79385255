"""A folder that the second release wrote, by running additions.yaml."""

import shutil

import pandas as pd
import pytest

import dlqa
from tests.release.pins import RELEASE, assert_holds, share_found_again
from tests.studies import run_here

SECOND = RELEASE.with_name("release-2")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(SECOND / "folder", tmp_path / "stored")


def test_it_opens_whole_and_resuming_its_study_computes_nothing(stored):
    assert run_here(SECOND / "additions.yaml", stored) == []
    assert_holds(stored, SECOND / "folder" / "results.parquet")


@pytest.mark.parametrize("model", ["one_hot", "thresholds", "forest"])
def test_its_models_give_the_stored_predictions_for_all_their_findings(stored, model):
    results, where = dlqa.open_results(stored), {"model": model, "generator": "boundary"}
    pairs = results.findings(**where)
    counts = results.table.query("measure == 'idis' and model == @model and generator == 'boundary'")["value"]
    assert len(pairs) == 2 * counts.item() > 0
    assert pd.Series(results.model(model=model).predict(pairs)).tolist() == pairs["prediction"].tolist()


def test_its_models_give_its_values_again(stored):
    assert share_found_again(stored, SECOND / "additions.yaml") > 0.9
