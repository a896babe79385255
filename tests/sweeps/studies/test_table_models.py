"""Studies tune soundly, train estimators and mitigated models, and load the weights that they saved."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis import load_results
from analysis.questions.mitigations import mitigation_effects
from dlqa_core import InputError
from dlqa_core.harness.health import Health
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Space
from sweeps import audit
from sweeps.planning.plan import plan_study
from sweeps.search.tuning import StoredTuning
from sweeps.studyfile.study import Tuning
from tests.helpers import loans
from tests.studies import run_here, write_study

CODE = """
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier
from dlqa_core.extend import Mitigation

def boosted(max_depth=2):
    return XGBClassifier(n_estimators=10, max_depth=max_depth, enable_categorical=True)

class Strict(LogisticRegression):
    def predict(self, rows):
        return (self.predict_proba(rows)[:, 1] > 0.9) * 1

def scaled():
    return make_pipeline(StandardScaler(), LogisticRegression())

def selecting():
    categories = make_column_selector(dtype_include="category")
    encoder = make_column_transformer((OneHotEncoder(), categories), remainder=StandardScaler())
    return make_pipeline(encoder, LogisticRegression())

def neighbours():
    return KNeighborsClassifier()

def fragile(columns, units):
    if units == 16:
        raise ValueError("not 16")
    return torch.nn.Sequential(torch.nn.Linear(columns, units), torch.nn.ReLU(), torch.nn.Linear(units, 1))

class Halved(Mitigation):
    def training_data(self, table, rows, random):
        return rows.take(np.arange(len(rows) // 2))
"""
DATASET = {"path": "loans.csv", "label": "repaid", "positive": "yes", "sensitive": ["region"]}
NET = {"name": "mlp", "hyperparameters": {"epochs": 20, "learning_rate": 0.01, "layers": 1}}
FAIRNESS = {"kind": "fairness", "alias": "fairness", "generators": ["random"], "budget": {"checks": 200}}


@pytest.fixture
def study(tmp_path):
    loans().to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "own.py").write_text(CODE)
    usual = {"datasets": [DATASET], "tuning": {"trials": 0}, "contexts": {"observed": {}}, "experiments": [FAIRNESS]}
    return lambda *models, **changes: write_study(tmp_path, **usual | {"models": list(models)} | changes)


def values(results, measure):
    return results[results["measure"] == measure].groupby("model", sort=False)["value"].mean()


def tuned(objective, score, **space):
    record = {"recipe": None, "scores": []}
    tuning = StoredTuning(Space(Mlp().hyperparameters(), space), Tuning(trials=10, objective=objective), "id", record)
    while tuning.recipe is None:
        tuning.add(tuning.rung, [score(each.recipe) for each in tuning.rung])
    return tuning


def test_log_loss_never_chooses_a_worse_recipe_than_the_clipped_default():
    default = Space(Mlp().hyperparameters(), {}).default_recipe | {"units": 64, "epochs": 60, "optimiser": "sgd"}

    def score(recipe):
        return Health("ok", 0.8, 0.4) if recipe == default else Health("chance", 0.9, 0.5)

    space = {"units": [64, 128], "epochs": {"min": 60, "max": 90}, "optimiser": "sgd"}
    by_loss, by_accuracy = (tuned(each, score, **space) for each in ("log_loss", "accuracy"))
    assert (by_loss.recipe, by_loss.warning) == (default, None)
    assert "no better than chance" in by_accuracy.warning
    assert "objective: log_loss" in by_accuracy.warning


def test_a_shortened_recipe_may_win_only_within_the_space():
    assert tuned("log_loss", lambda recipe: Health("ok", 0.8, recipe["epochs"]), epochs=9).recipe["epochs"] == 9
    assert (
        tuned("log_loss", lambda recipe: Health("ok", 0.8, recipe["epochs"]), epochs={"min": 5, "max": 99}).recipe[
            "epochs"
        ]
        < 8
    )


def test_a_recipe_that_raises_fails_alone(study, tmp_path):
    model = {
        "name": "own.py:fragile",
        "hyperparameters": {"units": [8, 16, 32], "epochs": 9, "batch_size": 128},
        "space": "practical",
    }
    run_here(study(model, tuning={"trials": 4, "objective": "log_loss"}), tmp_path / "out")
    (record,) = (json.loads(path.read_text()) for path in (tmp_path / "out/store/tuning").iterdir())
    assert {each["recipe"]["units"] for each in record["scores"] if each["cause"] == "ValueError: not 16"} == {16}
    assert record["recipe"]["units"] != 16
    assert values(load_results(tmp_path / "out"), "idis").notna().all()


def test_models_of_noise_are_at_chance_and_left_out(study, tmp_path, cli):
    loans().assign(repaid=np.random.default_rng(1).choice(["yes", "no"], 600)).to_csv(
        tmp_path / "loans.csv", index=False
    )
    run_here(study("logistic"), tmp_path / "out")
    results = load_results(tmp_path / "out")
    assert set(results["status"]) == {"chance"}
    assert {"auc", "balanced_accuracy", "majority_accuracy"} <= set(results["measure"])
    cli("report", tmp_path / "out")
    assert "The answers leave out 1 of 1 model" in (tmp_path / "out/report.html").read_text()


def test_estimators_are_tuned_trained_in_contexts_and_tested(study, tmp_path):
    boosted = {
        "name": "own.py:boosted",
        "hyperparameters": {"max_depth": [2, 3], "learning_rate": {"min": 0.1, "max": 1}},
    }
    experiments = [FAIRNESS | {"generators": ["adf"], "metrics": ["none", "nc"]}, "group_fairness"]
    contexts = {name: {"settings": 1} for name in ("baseline", "hyperparameters", "label_bias")}
    strict = {"name": "own.py:Strict", "hyperparameters": {"C": [1.0, 2.0]}}
    path = study(
        "logistic",
        boosted,
        strict,
        contexts=contexts,
        experiments=experiments,
        tuning={"trials": 3, "objective": "log_loss"},
    )
    run_here(path, tmp_path / "out")
    results = load_results(tmp_path / "out")
    baseline = results[results["context"] == "baseline"]
    assert values(baseline, "auc").gt(0.85).tolist() == [True] * 3
    assert values(baseline, "accuracy")["Strict"] < values(baseline, "accuracy")["logistic"] - 0.03
    assert results.query("metric == 'none'")["value"].notna().any()
    assert set(results.query("metric == 'nc'")["note"]) == {"skipped: nc needs activations"}
    # The stored models serve new cells, also after a comment has been added to their code.
    (tmp_path / "own.py").write_text(f"# A comment\n{CODE}")
    path.write_text(path.read_text().replace("adf", "aequitas"))
    assert {type(job).__name__ for job in run_here(path, tmp_path / "out")} == {"CellsJob"}
    assert len(values(load_results(tmp_path / "out"), "idis").dropna()) == 3


def test_categories_that_look_like_numbers_stay_categories(study, tmp_path):
    zips = np.arange(600) % 12
    frame = pd.DataFrame(
        {
            "zip": [f"0{each}" for each in zips],
            "region": np.arange(600) // 300,
            "repaid": np.where(zips % 2, "yes", "no"),
        }
    )
    frame.to_csv(tmp_path / "loans.csv", index=False)
    run_here(study("own.py:scaled", "own.py:selecting", datasets=[DATASET | {"text": ["zip"]}]), tmp_path / "out")
    assert values(load_results(tmp_path / "out"), "accuracy").tolist() == [1, 1]


def test_dummies_that_are_written_as_words_are_one_group(study, tmp_path):
    pd.get_dummies(loans(), columns=["region"]).to_csv(tmp_path / "loans.csv", index=False)
    (grid,) = plan_study(str(study("mlp", datasets=[DATASET | {"one_hot": True, "sensitive": ["region_north"]}]))).grids
    assert grid.data.group_count == 3


@pytest.mark.parametrize(
    "model", [{"name": "own.py:fragile", "hyperparameters": {"units": 8, "epochs": 9}}, {"name": "own.py:boosted"}]
)
def test_the_saved_weights_of_a_factory_get_codes_as_in_training(model, study, tmp_path):
    run_here(study(model), tmp_path / "out")
    (weights,) = (tmp_path / "out/weights").iterdir()
    run_here(study({"name": model["name"], "weights": str(weights)}), tmp_path / "again")
    assert len({values(load_results(tmp_path / each), "auc").item() for each in ("out", "again")}) == 1
    with pytest.raises(InputError, match="beside its factory"):
        plan_study(str(study({"weights": str(weights)})))


def test_copies_of_one_pair_give_no_interval_and_each_model_is_told_by_its_own_cells(study, tmp_path, cli):
    models = [each | more for each in (NET, {"name": "logistic"}) for more in ({}, {"mitigation": "unaware"})]
    contexts = {"observed": {"settings": 2}, "label_bias": {"settings": [{"region=north": 0.8}], "replicas": 3}}
    run_here(study(*models, contexts=contexts, experiments=[FAIRNESS | {"metrics": ["nc", "none"]}]), tmp_path / "out")
    cli("report", tmp_path / "out")
    (finding,) = re.findall(r'"finding">(logistic\+unaware[^<]*)', (tmp_path / "out/report.html").read_text())
    assert "lowers the share of discriminatory inputs under label_bias" in finding
    assert "Under observed, too few usable pairs differ" in finding


def test_mitigated_models_are_paired_with_their_twin_in_the_report(study, tmp_path, cli):
    models = [NET | {"mitigation": each} for each in (None, "unaware", "own.py:Halved")]
    path = study(
        *models, contexts={"observed": {"settings": 4}}, experiments=[FAIRNESS, "group_fairness"], tuning={"trials": 2}
    )
    plain, *others = plan_study(str(path)).grids
    assert all([each.seed for each in grid.models] == [each.seed for each in plain.models] for grid in others)
    assert {grid.tuning_id for grid in others} == {plain.tuning_id}
    run_here(path, tmp_path / "out")
    results = load_results(tmp_path / "out")
    assert values(results, "idis")["mlp+unaware"] == 0 < values(results, "idis")["mlp"]
    rows = results[results["measure"] == "accuracy"]
    (effect,) = mitigation_effects(rows, {"mlp+Halved": "mlp"}, usable_only=False).itertuples()
    wide = rows.pivot(index="setting", columns="model", values="value")
    expected = stats.ttest_rel(wide["mlp+Halved"], wide["mlp"]).confidence_interval()
    assert (effect.low, effect.high) == pytest.approx(tuple(expected))
    cli("report", tmp_path / "out")
    assert "Does each mitigation hold?" in (tmp_path / "out/report.html").read_text()
    assert not run_here(tmp_path / "out/study.yaml", tmp_path / "out")


@pytest.mark.parametrize("model", [NET, NET | {"coding": "one_hot", "mitigation": "thresholds"}, {"name": "logistic"}])
def test_saved_weights_load_in_a_study_and_in_an_audit(model, study, tmp_path):
    path = study(model)
    data = plan_study(str(path)).grids[0].data
    run_here(path, tmp_path / "out")
    (weights,), first = (tmp_path / "out/weights").iterdir(), load_results(tmp_path / "out")
    run_here(study({"weights": str(weights)}), tmp_path / "again")
    again = load_results(tmp_path / "again")
    assert [values(again, each).item() for each in ("auc", "idis")] == [
        values(first, each).item() for each in ("auc", "idis")
    ]
    run_here(study({"weights": str(weights)}, seed=1), tmp_path / "other")
    assert values(load_results(tmp_path / "other"), "auc").item() == pytest.approx(
        values(first, "auc").item(), abs=0.06
    )
    test_rows = pd.read_csv(tmp_path / "loans.csv").iloc[data.positions[len(data.train) :], ::-1]
    for positive in ("yes", "no"):
        result = audit(test_rows, label="repaid", positive=positive, sensitive="region", model=weights, checks=5)
        assert (result.accuracy, result.doubts) == (pytest.approx(values(first, "accuracy").item()), [])


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        ({"name": "random_forest", "mitigation": "adversarial"}, {}, "needs a network that is trained by gradients"),
        ({"name": "own.py:neighbours", "mitigation": "reweighing"}, {}, "sample_weight"),
        ({"name": "sklearn.linear_model:Ridge"}, {}, "makes a regressor"),
        ({"name": "logistic", "space": "practical"}, {}, "Only networks for tables have named spaces"),
        ({"name": "logistic", "coding": "one_hot"}, {}, "Unknown key 'coding'"),
        ({"name": "mlp", "space": "practicle"}, {}, "Did you mean 'practical'"),
        ({"name": "mlp", "mitigation": "reweighting"}, {}, "Did you mean 'reweighing'"),
        ({"name": "own.py:boosted", "hyperparameters": {"max_dept": 3}}, {}, "Did you mean 'max_depth'"),
        (
            {"name": "lenet5", "mitigation": "twins"},
            {"datasets": ["digits"], "experiments": ["robustness"]},
            "model of tables",
        ),
        (
            {"name": "mlp", "mitigation": "twins"},
            {
                "datasets": [{key: DATASET[key] for key in ("path", "label", "positive")}],
                "experiments": ["prioritisation"],
            },
            "needs a dataset with `sensitive`",
        ),
    ],
)
def test_what_cannot_go_together_is_refused_by_the_plan(model, changes, message, study):
    with pytest.raises(InputError, match=message):
        plan_study(str(study(model, **changes)))
