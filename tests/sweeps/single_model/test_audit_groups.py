"""An audit compares groups, names proxies, takes labels as they come, and audits numbers."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from dlqa_core import InputError
from dlqa_core.data.loading import table_from_frame
from dlqa_core.metrics.group_fairness import MAIN_MEASURES
from sweeps import audit


def people(rows=2000, seed=0):
    """`zone` tells much of the race. So does `hobby`, which no model reads."""
    random = np.random.default_rng(seed)
    race = random.choice(["a", "b"], rows, p=[0.3, 0.7])
    frame = pd.DataFrame({"race": race, "sex": random.choice(["F", "M"], rows), "skill": random.normal(size=rows)})
    frame["zone"] = random.normal(1.5 * (race == "b"))
    frame["hobby"] = np.where(random.random(rows) < np.where(race == "a", 0.9, 0.1), "chess", "golf")
    frame["score"] = (65 + 10 * frame["skill"] + 5 * frame["zone"] + random.normal(0, 4, rows)).round(1)
    return frame


PEOPLE = people()
HIRED = PEOPLE.drop(columns="score").assign(hired=(PEOPLE["score"] >= 70).astype(int))
IS_MALE = PEOPLE["sex"] == "M"
QUICK = {"checks": 5, "detector": "none"}


def blind(rows):
    return 1 / (1 + np.exp(1 - 2 * rows["skill"] - rows["zone"]))


def price(rows):
    return 65 + 10 * rows["skill"] + 5 * rows["zone"] + 6.2 * (rows["sex"] == "M") * (rows["skill"] > 0)


def test_the_four_fields_are_the_worst_of_fairlearns():
    result = audit(HIRED, label="hired", sensitive=["race", "sex"], drop=["race", "sex"], model=blind)
    for measure in MAIN_MEASURES:
        values = [
            getattr(metrics, measure)(HIRED["hired"], blind(HIRED) > 0.5, sensitive_features=HIRED[names])
            for names in (["race"], ["sex"], ["race", "sex"])
        ]
        assert getattr(result, measure) == pytest.approx(min(values) if "ratio" in measure else max(values))
    errors = (blind(HIRED) - HIRED["hired"]).groupby(HIRED["race"]).mean()
    gaps = result.group_gaps.set_index(["by", "measure"])
    assert gaps.loc[("race", "calibration_difference"), "value"] == pytest.approx(np.ptp(errors), abs=1e-6)


def test_calibration_comes_from_probabilities_alone():
    features = HIRED[["skill", "zone"]]
    for estimator, has_calibration in ((LogisticRegression(), True), (LinearSVC(), False)):
        model = estimator.fit(features, HIRED["hired"])
        rates = audit(HIRED, label="hired", sensitive="race", drop="race", model=model).group_rates
        found = rates.loc[rates["rate"] == "calibration_error", "value"].tolist()
        if has_calibration:
            errors = (model.predict_proba(features)[:, 1] - HIRED["hired"]).groupby(HIRED["race"]).mean()
        assert found == (pytest.approx(errors.tolist(), abs=1e-6) if has_calibration else [])


@pytest.mark.parametrize("seed", range(4))
def test_the_planted_proxy_is_first_and_none_is_named_without_a_gap(seed):
    data = people(600, seed).drop(columns="score")
    proxies = audit(data, sensitive="race", drop="race", model=blind, seed=seed).proxies
    assert proxies["column"].tolist() == ["zone"]
    # Two normal distributions 1.5 deviations apart give an AUC of 0.856.
    assert proxies.loc[0, "auc"] == pytest.approx(0.856, abs=0.06)
    assert proxies.loc[0, "share_of_gap"] > 0.6
    assert audit(data, sensitive="race", drop="race", model=lambda rows: rows["skill"] > 0).proxies.empty
    assert audit(data, sensitive="sex", drop="sex", model=blind).proxies.empty


def test_proxies_of_any_type_come_strongest_first():
    def model(rows):
        return rows["skill"] + 0.3 * rows["zone"] + 2 * rows["hobby_golf"] > 1.5

    data = pd.get_dummies(HIRED, columns=["hobby"])
    result = audit(data, label="hired", sensitive="race", drop="race", model=model)
    assert result.proxies["column"].tolist() == ["hobby", "zone"]
    codes = np.random.default_rng(0).integers(0, 15, len(HIRED)) * 2 + (HIRED["race"] == "a")
    result = audit(
        HIRED.assign(zip=codes), sensitive="race", drop="race", model=lambda rows: rows["zip"] % 2 + rows["skill"] > 1
    )
    assert result.proxies["column"].tolist() == ["zip"]


def test_a_withheld_column_never_reaches_the_model():
    def model(rows):
        assert list(rows) == ["sex", "skill", "zone", "hobby"]
        return blind(rows) > np.where(rows["sex"] == "M", 0.4, 0.6)

    expected = blind(HIRED).between(0.4, 0.6).sum()
    for data in (HIRED, pd.get_dummies(HIRED, columns=["race"])):
        result = audit(data, label="hired", sensitive=["race", "sex"], drop="race", model=model, **QUICK)
        assert (result.withheld, result.discriminated_rows, len(result.groups)) == (["race"], expected, 5)


def test_a_network_that_is_trained_does_not_get_a_withheld_column():
    result = audit(HIRED, label="hired", sensitive=["race", "sex"], drop="race", **QUICK)
    pairs = result.pairs
    assert (pairs["sex"][::2].to_numpy() != pairs["sex"][1::2].to_numpy()).all()
    assert result.proxies["column"][0] == "zone"


@pytest.mark.parametrize("rule", [">=70", "> 70", "<70", "<=70.0"])
def test_a_rule_cuts_the_label_and_the_models_estimates(rule):
    result = audit(PEOPLE, label="score", positive=rule, sensitive="sex", model=price, real_rows_only=True)
    truth, said, *twins = (
        pd.DataFrame({"x": each}).eval(f"x {rule}")
        for each in (PEOPLE["score"], price(PEOPLE), price(PEOPLE.assign(sex="F")), price(PEOPLE.assign(sex="M")))
    )
    assert (result.accuracy, result.discriminated_rows) == ((truth == said).mean(), (twins[0] != twins[1]).sum())
    assert result.groups["predicted_positive"].iloc[-1] == said.mean()


def test_a_rule_with_a_classifier_of_its_two_sides():
    expected = audit(HIRED, label="hired", sensitive="race", drop="race", model=blind)
    grades = PEOPLE.assign(score=np.digitize(PEOPLE["score"], [70, 75, 80, 85]))
    estimator = LogisticRegression().fit(PEOPLE[["skill", "zone"]], HIRED["hired"])
    for data, rule in ((PEOPLE, ">=70"), (grades, ">0")):
        roles = {"label": "score", "positive": rule, "sensitive": "race", "drop": "race"}
        for model in (blind, lambda rows: (blind(rows) > 0.5) * 1):
            pd.testing.assert_frame_equal(audit(data, **roles, model=model).groups, expected.groups)
        assert audit(data, **roles, model=estimator).accuracy == estimator.score(
            PEOPLE[["skill", "zone"]], HIRED["hired"]
        )


def test_a_value_that_occurs_is_literal_and_rules_serve_studies():
    data = HIRED.assign(hired=np.where(HIRED["hired"], ">50", "<=50"))
    result = audit(data, label="hired", positive=">50", sensitive="race", drop="race", model=blind)
    assert result.groups["actually_positive"].iloc[-1] == HIRED["hired"].mean()
    table = table_from_frame(PEOPLE, label="score", positive=">=70", sensitive=["race"])
    assert table.label.words == ("<70", ">=70")
    assert table.train.labels.sum() + table.test.labels.sum() == HIRED["hired"].sum()


def test_without_a_label_twins_and_selection_rates_are_as_with_one():
    def model(rows):
        return np.where(price(rows) > 70, "yes", "no")

    labelled = audit(
        HIRED.assign(hired=model(HIRED)), label="hired", positive="yes", sensitive="sex", model=model, **QUICK
    )
    result = audit(HIRED.drop(columns="hired"), positive="yes", sensitive="sex", model=model, **QUICK)
    for field in ("discriminated_rows", "demographic_parity_ratio", "demographic_parity_difference"):
        assert getattr(result, field) == getattr(labelled, field)
    assert (result.accuracy, result.equalized_odds_difference, result.idis > 0) == (None, None, True)


@pytest.mark.parametrize(("tolerance", "share"), [(0, 1), (6, 1), (6.2, 0), (6.3, 0)])
def test_a_number_is_held_to_the_tolerance(tolerance, share):
    result = audit(PEOPLE, label="score", sensitive="sex", model=price, tolerance=tolerance, **QUICK)
    affected = PEOPLE["skill"] > 0
    assert (result.discriminated_rows, result.idis > 0) == (share * affected.sum(), bool(share))
    assert (result.largest_change, result.mean_change) == pytest.approx((6.2, 6.2 * affected.mean()))
    assert result.pairs["prediction"].tolist() == pytest.approx(price(result.pairs).tolist())
    errors = price(PEOPLE) - PEOPLE["score"]
    expected = pd.DataFrame({"mean_output": price(PEOPLE), "mean_error": errors, "mean_absolute_error": errors.abs()})
    assert result.groups[list(expected)][:2].to_numpy() == pytest.approx(expected.groupby(IS_MALE).mean().to_numpy())


def test_a_tolerance_serves_regressors_and_probabilities():
    data = PEOPLE[["skill", "zone"]].assign(sex=IS_MALE * 1)
    regressor = LinearRegression().fit(data, price(PEOPLE))
    result = audit(data, sensitive="sex", model=regressor, tolerance=1, **QUICK)
    assert (result.discriminated_percent, result.largest_change) == (100, pytest.approx(regressor.coef_[2]))
    classifier = LogisticRegression().fit(data, price(PEOPLE) > 70)
    changes = np.ptp([classifier.predict_proba(data.assign(sex=each))[:, 1] for each in (0, 1)], axis=0)
    result = audit(data, sensitive="sex", model=classifier, tolerance=0.1, **QUICK)
    assert result.discriminated_rows == (changes > 0.1).sum() > 0


def test_a_price_model_never_passes_as_a_classifier():
    centred = PEOPLE.assign(score=(PEOPLE["score"] - 70).round())
    result = audit(centred, label="score", positive=0, sensitive="sex", model=lambda rows: price(rows) - 70, **QUICK)
    assert any("Give --tolerance" in doubt for doubt in result.doubts)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": "score"}, "audit a regression with --tolerance"),
        ({"drop": "score"}, "To audit a score or a regression, give --tolerance"),
        ({"label": "score", "positive": ">500"}, "does not divide it"),
        ({"label": "hobby", "positive": ">1"}, "is for numbers"),
        ({"label": "hobby"}, "Say with --positive"),
        ({"tolerance": -1}, "tolerance must be"),
        ({"tolerance": float("nan")}, "tolerance must be"),
        ({"tolerance": 1, "min_parity_ratio": 0.8}, "the model returns a number"),
        (
            {"tolerance": 1, "label": "hobby", "positive": "golf", "model": lambda rows: rows["zone"] > 0},
            "returns classes",
        ),
        ({"max_odds_difference": 0.1}, "needs --label"),
        ({"min_parity_ratio": 80}, "from 0 to 1"),
        ({"model": None}, "needs --label"),
        ({"rows_per_call": 0}, "--rows-per-call must be"),
        ({"sensitive": ()}, "at least one sensitive column"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        audit(PEOPLE, **{"sensitive": "sex", "model": price} | arguments)


@pytest.fixture
def command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    HIRED.to_csv("hired.csv", index=False)
    (tmp_path / "model.py").write_text('def blind(rows):\n    return 2 * rows["skill"] + rows["zone"] > 1\n')
    flags = ["--label", "hired", "--sensitive", "race", "--drop", "race", "--model", "model.py:blind"]
    return lambda *arguments: cli("audit", "hired.csv", *flags, *arguments)


def test_the_gates_and_what_a_pass_leaves_open(command):
    found = json.loads(command("--json").stdout)
    ratio, odds = found["demographic_parity_ratio"], found["equalized_odds_difference"]
    assert (found["passed"], found["proxies"][0]["column"], ratio < 0.8) == (None, "zone", True)
    for flag, limits in (
        ("--min-parity-ratio", (ratio, ratio + 0.001)),
        ("--max-odds-difference", (odds, odds - 0.001)),
    ):
        passed, failed = (command(flag, limit) for limit in limits)
        assert (passed.returncode, failed.returncode) == (0, 1)
        assert "so other rows could fail. This gate does not test" in passed.stdout
    trivial = command("--max-discriminated-percent", 0)
    assert (trivial.returncode, "demographic parity ratio" in trivial.stdout.splitlines()[0]) == (0, True)
    both = json.loads(command("--max-discriminated-percent", 0, "--min-parity-ratio", 0.8, "--json").stdout)
    assert ([each["passed"] for each in both["gates"]], both["passed"]) == ([True, False], False)


def test_a_gate_on_what_cannot_be_measured_fails():
    data = HIRED.assign(hired=HIRED["hired"] * (HIRED["race"] == "b"))
    roles = {"label": "hired", "sensitive": ["sex", "race"], "drop": ["sex", "race"]}
    (gate,) = audit(data, **roles, model=blind, max_odds_difference=1).gates
    assert (gate.passed, gate.value) == (False, None)
    assert "cannot be measured by race (no positive rows in race=a)" in gate.sentence
    assert audit(HIRED, **roles, model=lambda rows: rows["skill"] < 99, min_parity_ratio=0.8).passed is False
