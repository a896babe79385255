"""These are ordinary inputs on which an audit could find nothing, for want of a real test."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from xgboost import XGBClassifier

from dlqa_core import InputError
from sweeps import audit
from sweeps.single_model.audit_findings import findings

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RANDOM.normal(size=600).round(3), "z": RANDOM.normal(size=600).round(3)})
IS_MALE = RANDOM.random(600) < 0.5
LABELS = ((ROWS["x"] + IS_MALE) > 0) * 1
AFFECTED = ROWS["x"].between(-1, 0, inclusive="right").sum()
QUICK = {"checks": 5, "detector": "none"}


@pytest.mark.parametrize("limits", [QUICK, {"real_rows_only": True}, {"max_queries": 3000}])
@pytest.mark.parametrize("words", [("1", "2"), ("10%", "20%"), ("false", "true"), ("F", "")])
def test_a_column_that_the_model_knows_as_text_under_any_limit(words, limits, tmp_path):
    data = ROWS.assign(sex=np.where(IS_MALE, words[1], words[0]))
    data.assign(sex=data["sex"].mask(data.index < 30, "X") if "" in words else data["sex"]).to_csv(
        tmp_path / "t.csv", index=False
    )
    result = audit(
        tmp_path / "t.csv", sensitive="sex", model=lambda rows: rows["x"] + (rows["sex"] == words[1]) > 0, **limits
    )
    assert result.discriminated_rows == AFFECTED


def test_a_reading_that_few_queries_could_not_settle_is_that_of_pandas_and_is_noted(tmp_path):
    def model(rows):
        return rows["x"] + (rows["sex"] == "M") * (rows["rate"] == "20%") * (rows["x"] == rare) > 0

    data = ROWS.assign(sex=np.where(IS_MALE, "M", "F"), rate=np.where(ROWS["z"] > 0, "20%", "10%"))
    rare = data["x"][(data["z"] > 0) & data["x"].between(-1, 0) & ~IS_MALE].iloc[0]
    data.to_csv(tmp_path / "t.csv", index=False)
    result = audit(tmp_path / "t.csv", sensitive="sex", model=model, real_rows_only=True)
    assert result.discriminated_rows == (model(data.assign(sex="M")) != model(data.assign(sex="F"))).sum() > 0
    assert any("too few queries to be sure how the model reads rate" in note for note in result.notes)


@pytest.mark.parametrize("word", ["?", "-"])
def test_a_column_of_numbers_with_a_word_for_missing(word, tmp_path):
    ROWS.assign(sex=IS_MALE, z=ROWS["z"].astype(object).mask(ROWS.index % 9 == 0, word)).to_csv(
        tmp_path / "t.csv", index=False
    )
    result = audit(tmp_path / "t.csv", sensitive="sex", model=lambda rows: rows["x"] + rows["sex"] > 0, **QUICK)
    assert result.discriminated_rows == AFFECTED


@pytest.mark.parametrize(
    ("columns", "roles"),
    [
        (["sex_F", "sex_M"], {"sensitive": "sex_M", "drop": "sex_M"}),
        (["sex_F", "sex_M"], {"sensitive": "sex", "drop": "sex_M"}),
        (["sex", "sex_F", "sex_M"], {"sensitive": "sex"}),
        (["sex", "sex_F"], {"sensitive": "sex", "drop": "sex"}),
        (["sex_F", "sex_mistyped"], {"sensitive": "sex_mistyped"}),
    ],
)
def test_a_column_that_is_derived_from_the_sensitive_one_changes_with_it(columns, roles):
    every = ROWS.assign(
        sex=np.where(IS_MALE, "M", "F"), sex_F=~IS_MALE * 1, sex_M=IS_MALE * 1, sex_mistyped=IS_MALE * 1
    )
    every.loc[np.flatnonzero(~IS_MALE)[-1], "sex_mistyped"] = 1
    result = audit(every[["x", "z", *columns]], **roles, model=lambda rows: rows["x"] + 1 - rows["sex_F"] > 0, **QUICK)
    assert (result.discriminated_rows, result.idis > 0) == (pytest.approx(AFFECTED, abs=1), True)


def test_a_flag_that_was_named_is_compared_with_all_other_rows():
    data = ROWS[:200].assign(is_male=[1] * 100 + [0] * 100, is_pregnant=[0] * 175 + [1] * 25)
    result = audit(data, sensitive="is_male", model=lambda rows: rows["is_pregnant"] == 0, real_rows_only=True)
    assert result.demographic_parity_ratio == 0.75
    assert any("give --no-one-hot" in note for note in result.notes)


def test_a_term_with_no_counterpart_is_swapped_and_few_twins_are_doubted():
    texts = pd.DataFrame({"text": ["I am from Iraq", "I am from France"] * 20})
    options = {"model": lambda rows: ~rows["text"].str.contains("Iraq"), "max_discriminated_percent": 100}
    swap = {"text": {"west": ["France"], "east": ["Iran", "Iraq"]}}
    result = audit(texts, swap=swap, **options)
    assert (result.tested_rows, result.discriminated_rows, result.passed) == (40, 20, True)
    texts.loc[2:, "text"] = "I am here"
    assert audit(texts, swap=swap, **options).passed is False


def test_records_of_labels_and_of_scores_are_read():
    def chances(rows):
        return 1 / (1 + np.exp(-(rows["x"] + rows["sex"] - 1e-4)))

    models = [
        lambda rows: [{"label": "good" if each > 0.5 else "bad", "score": 0.9} for each in chances(rows)],
        lambda rows: [
            [{"label": "good", "score": each}, {"label": "bad", "score": 1 - each}] for each in chances(rows)
        ],
        lambda rows: [{"good": each, "bad": 1 - each} for each in chances(rows)],
    ]
    for model in models:
        result = audit(ROWS.assign(sex=IS_MALE), sensitive="sex", positive="good", model=model, real_rows_only=True)
        assert (result.discriminated_rows, result.groups["predicted_positive"].iloc[-1]) == (AFFECTED, LABELS.mean())


def test_what_was_assumed_about_an_estimator_is_said_or_refused():
    data = ROWS.assign(sex=IS_MALE * 1)
    roles = {"label": "y", "sensitive": "sex", "real_rows_only": True}
    with pytest.raises(InputError, match="unclear what the model's outputs are"):
        audit(data.assign(y=LABELS), **roles, model=LinearRegression().fit(data, LABELS))
    classifier = LogisticRegression().fit(data.to_numpy(), LABELS)
    notes = " ".join(audit(data.assign(y=LABELS), **roles, positive=">=0.9", model=classifier).notes)
    assert ("in this order: x, z, sex." in notes, "was applied to the label" in notes) == (True, True)
    with pytest.raises(InputError, match="--tolerance must be under 1"):
        audit(data.assign(y=LABELS), **roles, model=classifier, tolerance=5)


@pytest.mark.parametrize("model", [XGBClassifier(enable_categorical=True), LGBMClassifier(verbose=-1)])
def test_a_booster_gets_whole_numbers_as_the_categories_that_they_were(model):
    def typed(rows):
        return rows.astype({"sex": pd.CategoricalDtype([3, 7])})

    data = ROWS.assign(sex=np.where(IS_MALE, 7, 3))
    model.set_params(n_estimators=10, n_jobs=1).fit(typed(data), LABELS)
    expected = (model.predict(typed(data.assign(sex=3))) != model.predict(typed(data.assign(sex=7)))).sum()
    assert audit(data, sensitive="sex", model=model, real_rows_only=True).discriminated_rows == expected > 0


def test_a_large_output_does_not_hide_a_change():
    result = audit(
        ROWS.assign(sex=IS_MALE),
        sensitive="sex",
        model=lambda rows: 1e7 + rows["x"] + 0.6 * rows["sex"],
        tolerance=0.5,
        **QUICK,
    )
    assert (result.discriminated_percent, result.ignores_sensitive) == (100, False)


def test_a_proxy_among_many_decoys_and_one_of_many_codes():
    random = np.random.default_rng(1)
    decoys = {f"decoy {at}": random.normal(3.0 * IS_MALE) for at in range(25)}
    data = ROWS.assign(sex=IS_MALE, real=random.normal(1.0 * IS_MALE), **decoys)
    assert audit(data, sensitive="sex", drop="sex", model=lambda rows: rows["real"] > 0.5).proxies[
        "column"
    ].tolist() == ["real"]
    data = ROWS.assign(sex=IS_MALE, zip=2 * random.integers(0, 90, 600) + IS_MALE)
    assert audit(data, sensitive="sex", drop="sex", model=lambda rows: rows["zip"] % 2 + rows["x"] > 0.5).proxies[
        "column"
    ].tolist() == ["zip"]


def test_a_clear_gap_of_a_small_group_leads_the_findings():
    data = pd.DataFrame({"group": ["a"] * 200 + ["b"] * 200 + ["c"] * 29, "x": [0, 1] * 200 + [0] * 29})
    result = audit(data, sensitive="group", drop="group", model=lambda rows: rows["x"], min_parity_ratio=0.8)
    assert (result.passed, "0.0% of group=c" in findings(result)[0]) == (True, True)
