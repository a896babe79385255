import json
import shutil

import numpy as np
import optuna
import pandas as pd
import pytest
from scipy import stats

from analysis import load_results
from analysis.results.folder import ResultFolder
from dlqa_core.base.errors import InputError
from sweeps.planning.plan import plan_study
from sweeps.studyfile.source import to_yaml
from sweeps.worker.jobs import TrainingJob
from tests.studies import FAIRNESS, SMALL, assert_same_rows, dlqa, run_here, work_log

OPEN = FAIRNESS | {"generators": ["adf", "aequitas"], "metrics": ["nc"], "sweep": {"threshold": {"min": 0, "max": 0.9}}}
SEARCH = {"trials": 22, "generation": 6, "finalists": 2, "replicas": 3, "min_accuracy": 0.7}
SEARCH["contexts"] = {"hyperparameters": None, "selection_bias": None, "label_bias": {"range": [0.4, 0.9]}}
WORST = {"maximise": "idi_percent"}


def write_search(folder, search, **changes):
    study = {key: SMALL[key] for key in ("datasets", "models")} | {"runs": 6, "experiments": [OPEN]}
    (folder / "search.yaml").write_text(to_yaml(study | {"search": SEARCH | search} | changes))
    return folder / "search.yaml"


def searched(folder, search, **changes):
    run_here(write_search(folder, search, **changes), folder / "out")
    return ResultFolder(folder / "out").searches[0]


def means(out, context, measure):
    results = load_results(out).query("context == @context and measure == @measure")
    return results.groupby(["setting", "replica", "generator", "variant"])["value"].agg(["mean", "size"])


@pytest.fixture(scope="module")
def worst(tmp_path_factory):
    """A folder whose `out` holds a finished search. Read-only."""
    folder = tmp_path_factory.mktemp("worst")
    searched(folder, WORST)
    return folder


def test_trials_stop_early_and_share_models(worst):
    folder = ResultFolder(worst / "out")
    (search,), cells = folder.searches, means(worst / "out", "search", "idi_percent")
    trials = search.trials
    assert {"complete", "stopped", "inaccurate"} <= set(trials["state"])
    assert trials["model_id"].nunique() < len(trials) == 22
    assert {name.partition(".")[0] for name in search.parameters} == {*SEARCH["contexts"], "fairness"}
    for trial, (_, chosen) in zip(trials.itertuples(), search.parameters.iterrows(), strict=True):
        cell = trial.setting, 0, chosen["fairness.generator"], f"threshold={chosen['fairness.threshold']}"
        if trial.state in ("complete", "stopped"):
            assert trial.accuracy >= 0.7
            assert cells.loc[cell].tolist() == pytest.approx([trial[-1], 6 if trial.state == "complete" else 3])
        else:
            assert trial.setting not in cells.index.get_level_values("setting")
    assert folder.progress["done"].all()


def test_the_winner_is_confirmed_on_fresh_models_that_its_study_file_trains_again(worst, tmp_path):
    folder = ResultFolder(worst / "out")
    (winner,) = folder.searches[0].record["confirmation"]
    assert folder.models["model_id"].is_unique
    assert folder.models["context"].value_counts()[["finals", "confirmation"]].tolist() == [6, 3]
    (tmp_path / "winner.yaml").write_text(winner["study"])
    run_here(tmp_path / "winner.yaml", tmp_path / "out")
    assert set(ResultFolder(tmp_path / "out").models["model_id"]) < set(folder.models["model_id"])

    found, accuracy = (means(tmp_path / "out", "confirmation", each)["mean"] for each in ("idi_percent", "accuracy"))
    counted = found[accuracy.to_numpy() >= 0.7]
    assert (winner["counted"], winner["values"]) == (len(counted), [pytest.approx(counted.mean())])
    assert winner["margins"][0] >= stats.t.ppf(0.975, len(counted) - 1) * counted.sem() - 1e-9


def test_interruptions_and_the_order_of_jobs_change_nothing(worst, tmp_path):
    study, out, trained = write_search(tmp_path, WORST), tmp_path / "out", []
    while jobs := run_here(study, out, stop_after=13, newest_first=True):
        trained += [model for job in jobs if isinstance(job, TrainingJob) for model in job.models]
    assert len(trained) == len(set(trained))
    assert ResultFolder(out).searches[0].record == ResultFolder(worst / "out").searches[0].record
    assert_same_rows(out, worst / "out")


def test_a_longer_search_keeps_the_history_and_a_lost_record_costs_no_work(worst, tmp_path):
    out, before = shutil.copytree(worst / "out", tmp_path / "out"), ResultFolder(worst / "out").searches[0]
    next(out.glob("store/searches/*")).write_text("{")
    assert run_here(write_search(tmp_path, WORST), out) == []
    assert ResultFolder(out).searches[0].record == before.record
    pd.testing.assert_frame_equal(searched(tmp_path, WORST | {"trials": 26}).parameters[:22], before.parameters)


def test_lost_weights_are_trained_again_with_all_that_was_measured_on_them(worst, tmp_path):
    out = shutil.copytree(worst / "out", tmp_path / "out")
    folder = ResultFolder(out)
    folder.layout.weights(folder.searches[0].front["model_id"].iloc[0]).unlink()
    assert any(isinstance(job, TrainingJob) for job in run_here(write_search(tmp_path, WORST), out))
    assert_same_rows(out, worst / "out")


def test_on_ray_it_finds_the_same_and_exports_its_history(worst, tmp_path, cli):
    out = tmp_path / "out"
    ran = dlqa("run", worst / "search.yaml", "--out", out, "--workers", 2)
    assert ran.returncode == 0, ran.stderr
    assert_same_rows(out, worst / "out")
    # No worker is replaced between the rounds. They are so short that one which starts late may get none.
    assert len({entry["worker"] for entry in work_log(out)}) <= 2

    (search,) = ResultFolder(out).searches
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{out}/search/arrests-mlp/optuna.db")
    assert [each.params for each in study.trials] == [each["parameters"] for each in search.record["trials"]]
    assert study.best_value == search.front["IDI %"].iloc[0]
    assert plan_study(str(out / "search/arrests-mlp/winner.yaml")).model_count == 3
    assert plan_study(str(out / "study.yaml")).searches[0].id == search.about["search_id"]
    assert next(search.findings()) in ran.stdout
    assert "95% interval" in (out / "report.html").read_text()
    assert "(complete)" in cli("status", out).stdout


def test_a_trade_off_keeps_the_weights_of_its_front(tmp_path, cli):
    search = searched(tmp_path, {"maximise": "accuracy", "minimise": "idis", "min_accuracy": 0, "trials": 16})
    points = search.trials.query("state == 'complete'")[["accuracy", "distinct IDIs"]].to_numpy() * [1, -1]
    unbeaten = {tuple(each) for each in points if not any((own >= each).all() and (own > each).any() for own in points)}
    assert {tuple(each) for each in search.front[search.titles].to_numpy() * [1, -1]} == unbeaten
    assert list(search.study_files) == list(dict.fromkeys(search.front["trial"].iloc[[0, -1]]))
    assert cli("report", tmp_path / "out").returncode == 0
    front = pd.read_csv(next(tmp_path.glob("out/report/tables/*-front.csv")))
    assert [(tmp_path / "out" / each).exists() for each in front["weights"]] == [True] * len(search.front)


@pytest.mark.parametrize(
    ("higher", "lower", "verdict"), [("random", "adf", "A counter"), ("adf", "random", "No counter")]
)
def test_a_false_claim_is_reversed_and_a_true_one_is_not(higher, lower, verdict, tmp_path):
    """ADF asks for gradients besides, so it always makes more queries."""
    claim = {"claim": {"measure": "queries", "higher": higher, "lower": lower}, "trials": 6, "min_accuracy": 0}
    experiment = FAIRNESS | {"generators": ["adf", "eidig", "random"], "metrics": ["none"]}
    search = searched(tmp_path, claim, experiments=[experiment, {"kind": "landscape", "metrics": ["nc"]}])
    assert next(search.findings()).startswith(verdict)
    by_generator = means(tmp_path / "out", "confirmation", "queries")["mean"].groupby("generator").mean()
    assert search.record["confirmation"][0]["values"] == [pytest.approx(by_generator[higher] - by_generator[lower])]
    assert set(load_results(tmp_path / "out").query("kind == 'landscape'")["context"]) == {"confirmation"}


def test_a_measure_of_a_landscape_under_the_tuned_recipe(tmp_path):
    wanted = {"minimise": "fdc", "trials": 4, "contexts": ["observed", "label_bias"], "min_accuracy": 0}
    search = searched(tmp_path, wanted, tuning={"trials": 3}, experiments=[{"kind": "landscape", "metrics": ["lsa"]}])
    found = means(tmp_path / "out", "search", "fdc")["mean"]
    np.testing.assert_allclose(search.trials[search.titles[0]].dropna(), found)
    tuned = json.loads(next(tmp_path.glob("out/store/tuning/*")).read_text())["recipe"]
    recipes = ResultFolder(tmp_path / "out").samples("settings").query("parameter == 'learning_rate'")
    assert set(recipes["number"]) == {tuned["learning_rate"]}


def test_an_accuracy_that_no_model_reaches_is_said_so(tmp_path, cli):
    search = searched(tmp_path, WORST | {"min_accuracy": 0.99, "trials": 4})
    assert next(search.findings()).startswith("No trial gave a value among models with an accuracy of at least 0.99")
    assert cli("report", tmp_path / "out").returncode == cli("status", tmp_path / "out").returncode == 0


@pytest.mark.parametrize(
    ("search", "changes", "message"),
    [
        ({}, {}, "needs measures to `maximise` or `minimise`"),
        ({"maximise": "idi"}, {}, "search.maximise: Unknown measure 'idi'. Did you mean 'idis'"),
        ({"minimise": "seconds"}, {}, "Say which: training.seconds, fairness.seconds"),
        ({"claim": {"measure": "idis", "higher": "adf"}}, {}, "A claim needs its `measure`"),
        ({"claim": {"measure": "idis", "higher": "adf", "lower": "eidig"}}, {}, "claim.lower: Unknown generator"),
        ({"maximise": ["idis", "fairness.idis"]}, {}, "fairness.idis is named twice"),
        ({"maximise": "faults_found"}, {"experiments": [{"kind": "prioritisation"}]}, "is a curve"),
        (WORST, {"runs": 1}, "runs must be at least 3"),
        (WORST | {"min_accuracy": 80}, {}, "a share from 0 to 1"),
        (WORST | {"contexts": ["observed", "selection_bias"]}, {}, "cannot be combined"),
        (WORST | {"contexts": "observed"}, {"experiments": [FAIRNESS]}, "nothing to search"),
        (WORST, {"contexts": {"baseline": 3}}, "stands in place of `contexts`"),
        ({"maximise": "accuracy"}, {}, "sweep.threshold: Only a search of this experiment"),
        (WORST, {"experiments": [OPEN | {"sweep": {"threshold": {"min": 0, "max": 2}}}]}, "below 1, not 2"),
    ],
)
def test_mistakes_are_refused(search, changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        plan_study(str(write_search(tmp_path, search, **changes)))
