import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binomtest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

from dlqa_core import InputError
from sweeps import audit
from tests.helpers import loans

ROLES = {"label": "repaid", "positive": "yes", "sensitive": ["region"], "checks": 50}
FLAGS = ["--label", "repaid", "--positive", "yes", "--sensitive", "region", "--checks", 50]
LOANS = loans()
FEATURES = LOANS.drop(columns="repaid")
BAND = LOANS["income"].between(45, 55, inclusive="right")

MODELS = """
import numpy as np
def biased(frame):
    print("chatter")
    return np.where(frame["income"] > np.where(frame["region"] == "north", 45, 55), "yes", "no")
def blind(frame):
    return frame["income"] > 50
def broken(frame):
    return frame["salary"]
"""


def biased(frame):
    return np.where(frame["income"] > np.where(frame["region"] == "north", 45, 55), "yes", "no")


def assert_pairs_reproduce(pairs, predict, data, sensitive=("region",)):
    inputs = pairs[pairs.columns[: pairs.columns.get_loc("pair")]]
    first, second = inputs[::2].reset_index(drop=True), inputs[1::2].reset_index(drop=True)
    assert len(pairs)
    assert pairs["pair"].tolist() == np.repeat(np.arange(len(first)) + 1, 2).tolist()
    assert list(map(str, predict(inputs))) == list(map(str, pairs["prediction"]))
    assert (pairs["prediction"][::2].to_numpy() != pairs["prediction"][1::2].to_numpy()).all()
    pd.testing.assert_frame_equal(first.drop(columns=list(sensitive)), second.drop(columns=list(sensitive)))
    assert all(inputs[name].isin(data[name]).all() for name in inputs)


def test_too_many_findings_are_reported_but_not_compared(tmp_path, monkeypatch):
    monkeypatch.setattr("dlqa_core.experiments.findings._MOST_FINDINGS", 10)
    result = audit(LOANS, **ROLES, model=biased, out=tmp_path)
    assert (result.idis > 10, result.natural_idis, result.separated_idis) == (True, None, None)
    assert result.generators["natural_idis"].isna().tolist() == (result.generators["idis"] > 10).tolist()
    assert "too many to compare" in (tmp_path / "report.html").read_text()


def test_a_rule_with_a_known_answer(tmp_path):
    result = audit(LOANS, **ROLES, model=biased, out=tmp_path)
    assert (result.rows, result.discriminated_rows) == (600, BAND.sum())
    assert result.accuracy == pytest.approx((biased(LOANS) == LOANS["repaid"]).mean())
    north = result.groups.set_index("group").loc["region=north"]
    assert north["predicted_positive"] == pytest.approx((LOANS.query("region == 'north'")["income"] > 45).mean())
    assert result.generators["checks"].tolist() == [50] * 5
    assert 0 < result.natural_idis <= result.separated_idis < result.idis

    pairs = pd.read_csv(tmp_path / "pairs.csv")
    assert_pairs_reproduce(pairs, biased, LOANS)
    real = FEATURES[BAND].drop_duplicates(ignore_index=True)
    pd.testing.assert_frame_equal(pairs[list(FEATURES)][: 2 * len(real) : 2].reset_index(drop=True), real)
    assert len(real) < len(pairs) / 2 <= len(real) + result.idis

    # The input space has ten equally likely incomes, and the pairs show which of them lie in the band.
    truth = pairs["income"][2 * len(real) :].nunique() / 10
    interval = binomtest(round(result.input_space_percent * 200), 20_000).proportion_ci(method="wilson")
    assert result.input_space_interval == pytest.approx((100 * interval.low, 100 * interval.high))
    assert binomtest(round(result.input_space_percent * 200), 20_000, truth).pvalue > 0.001

    (rule,) = result.rules.to_dict("records")
    assert FEATURES.eval(rule["rule"]).equals(BAND)
    assert rule["rule"].replace(">", "&gt;").replace("<", "&lt;") in (tmp_path / "report.html").read_text()


def test_every_form_of_output_gives_the_same_findings():
    def logit(frame):
        return ((frame["income"] - np.where(frame["region"] == "north", 45.01, 55.01)) / 4).to_numpy()

    def chance(frame):
        return 1 / (1 + np.exp(-logit(frame)))

    forms = [
        chance,
        lambda frame: chance(frame)[:, None].tolist(),
        lambda frame: np.stack([1 - chance(frame), chance(frame)], axis=1),
        lambda frame: np.log(np.stack([1 - chance(frame), chance(frame)], axis=1)),
        lambda frame: pd.DataFrame({"yes": chance(frame), "no": 1 - chance(frame)}),
    ]
    expected = audit(LOANS, **ROLES, model=logit)
    results = [audit(LOANS, **ROLES, model=form) for form in forms]
    results.append(audit(LOANS, **ROLES, model=lambda frame: np.log(chance(frame)), outputs="log_probabilities"))
    for result in results:
        pd.testing.assert_frame_equal(result.pairs, expected.pairs)
    for hard in (lambda frame: logit(frame) > 0, lambda frame: pd.Series(logit(frame) > 0).astype(int)):
        pd.testing.assert_frame_equal(audit(LOANS, **ROLES, model=hard).groups, expected.groups)


@pytest.mark.parametrize("positive", [0, 1])
def test_with_labels_0_and_1_an_output_is_about_1(positive):
    data = LOANS.assign(repaid=(biased(LOANS) == "yes").astype(int))
    for model in (lambda frame: (biased(frame) == "yes") * 0.4 + 0.5, lambda frame: (biased(frame) == "yes") * 1):
        assert audit(data, **ROLES | {"positive": positive}, model=model).accuracy == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_a_pipeline_that_cannot_take_missing_values(classes):
    data = LOANS if classes == 2 else LOANS.assign(repaid=LOANS["repaid"].where(LOANS["income"] < 62, "early"))
    steps = make_column_transformer((OneHotEncoder(), ["region", "job"]), (StandardScaler(), ["income", "debt"]))
    pipeline = make_pipeline(steps, LogisticRegression()).fit(FEATURES[FEATURES.columns[::-1]], data["repaid"])
    result = audit(data, **ROLES, model=pipeline)
    by_region = pd.DataFrame(
        {each: pipeline.predict(FEATURES.assign(region=each)) for each in LOANS["region"].unique()}
    )
    assert result.discriminated_rows == (by_region.nunique(axis=1) > 1).sum()
    assert result.accuracy == pytest.approx(pipeline.score(FEATURES, data["repaid"]))
    assert (result.generators["idis"] > 0).all()
    assert_pairs_reproduce(result.pairs, pipeline.predict, data)

    gaps = data.assign(
        income=data["income"].mask(data.index < 7),
        region=data["region"].mask(data.index == 9),
        repaid=data["repaid"].mask(data.index == 11),
    )
    result = audit(gaps, **ROLES, model=pipeline)
    assert (result.rows, result.missing_values) == (600, {"income": 7, "region": 1, "repaid": 1})
    assert result.groups.set_index("group").loc["(missing)", ["rows", "note"]].tolist() == [1, "one row is too few"]
    assert_pairs_reproduce(result.pairs, pipeline.predict, data)


NUMBERS = LOANS[["income", "children", "debt", "repaid"]].assign(age=np.random.default_rng(1).integers(18, 80, 600))
AGE = ROLES | {"sensitive": "age", "cuts": {"age": [30, 60]}}


def network():
    torch.manual_seed(0)
    module = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 8), nn.ReLU(), nn.Dropout(0.5), nn.Linear(8, 1))
    for _ in range(40):
        module(torch.tensor(NUMBERS.drop(columns="repaid").to_numpy()).float())
    return module


def predictions(module):
    return lambda frame: np.where(module.eval()(torch.tensor(frame.to_numpy()).float())[:, 0] > 0, "yes", "no")


def test_a_module_in_training_mode_is_left_as_it_was_and_exports_agree(tmp_path):
    module = network()
    module.register_forward_hook(lambda *arguments: None)
    before = {name: value.clone() for name, value in module.state_dict().items()}
    result = audit(NUMBERS, **AGE, model=module)
    with pytest.raises(InputError, match="The model failed"):
        audit(NUMBERS, **AGE, model=module, drop="debt")
    assert all(part.training for part in module.modules())
    assert all(each.requires_grad and each.grad is None for each in module.parameters())
    assert len(module._forward_hooks) == 1
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert "its own gradients" in result.notes[0]
    assert "age is cut as given: <=30 (tried as 24)" in result.notes[1]
    assert_pairs_reproduce(result.pairs, predictions(module), NUMBERS, ["age"])

    for shapes in (None, [{0: torch.export.Dim("rows")}]):
        torch.export.save(
            torch.export.export(module.eval(), (torch.zeros(3, 4),), dynamic_shapes=shapes), tmp_path / "m.pt2"
        )
        pd.testing.assert_frame_equal(audit(NUMBERS, **AGE, model=tmp_path / "m.pt2").pairs, result.pairs)


def test_text_reaches_a_module_only_through_preprocess():
    module = nn.Linear(2, 1)
    module.load_state_dict({"weight": torch.tensor([[1.0, 10.0]]), "bias": torch.tensor([-55.01])})
    with pytest.raises(InputError, match="branch, region, job hold text"):
        audit(LOANS, **ROLES, model=module)
    result = audit(
        LOANS, **ROLES, model=module, preprocess=lambda frame: np.c_[frame["income"], frame["region"] == "north"]
    )
    assert result.discriminated_rows == BAND.sum()


def test_frozen_columns_keep_combinations_that_really_occur():
    data = LOANS.assign(floor=LOANS["children"] * 2)
    for freeze, all_real in (["children", "floor"], True), ([], False):
        pairs = audit(data, **ROLES, model=biased, freeze=freeze).pairs
        assert (pairs["floor"] == 2 * pairs["children"]).all() == all_real


def test_without_a_model_one_is_trained_and_identifiers_are_noticed():
    data = LOANS.assign(
        name=[f"person {number}" for number in range(600)], id=range(600), debt=LOANS["debt"].mask(LOANS.index < 9)
    )
    result = audit(data, **ROLES)
    assert (result.accuracy > 0.8, result.discriminated_rows > 30) == (True, True)
    for words in ("No model was given", "name looks like an identifier or free text", "id looks like an identifier"):
        assert any(words in note for note in result.notes)
    assert any(
        "at its median, by default" in note
        for note in audit(NUMBERS, **ROLES | {"sensitive": "age"}, model=network()).notes
    )


def test_a_group_with_no_positives_has_a_null_rate_and_its_cause():
    data = LOANS.assign(repaid=LOANS["repaid"].where(LOANS["region"] != "west", "no"))
    west = audit(data, **ROLES, model=biased).groups.set_index("group").loc["region=west"]
    assert (pd.isna(west["true_positive_rate"]), west["note"]) == (True, "no positive rows")


@pytest.fixture
def command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)
    (tmp_path / "models.py").write_text(MODELS)
    return lambda *arguments, data="loans.csv": cli("audit", data, *FLAGS, *arguments)


def test_the_gate_and_the_json(command):
    share = 100 * BAND.mean()
    over, within = (
        command("--model", "models.py:biased", "--json", "--max-discriminated-percent", share + gap)
        for gap in (-0.01, 0.01)
    )
    assert (over.returncode, within.returncode) == (1, 0)
    assert json.loads(over.stdout).items() >= {"rows": 600, "discriminated_rows": BAND.sum(), "passed": False}.items()
    blind = command("--model", "models:blind", "--max-discriminated-percent", 0)
    assert blind.returncode == 0
    assert "passes this test trivially" in blind.stdout
    assert "This gate does not test gaps between groups" in blind.stdout


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_result(command, tmp_path):
    untidy = LOANS.assign(region=LOANS["region"].mask(LOANS.index % 7 == 0, " " + LOANS["region"].str.upper()))
    text = "Loans, 2026\n\n" + untidy.to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "untidy.csv").write_text(text, encoding="utf-16", newline="\r\n")
    clean, saved = (
        command("--model", "models.py:biased", "--json", data=name).stdout for name in ("loans.csv", "untidy.csv")
    )
    of_the_file = dict.fromkeys(["notes", "provenance", "queries"])
    assert json.loads(clean) | of_the_file == json.loads(saved) | of_the_file
    assert any("In region, 'WEST' is read as 'west'" in note for note in json.loads(saved)["notes"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "models.py:broken"], "The model failed at models.py:9: KeyError: 'salary'"),
        (["--model", "models.py:biassed"], "Did you mean 'biased'?"),
        (["--model", "models.py"], "Say which object"),
        (["--model", "none.py:model"], "There is no file"),
        (["--model", "no_such_module:model"], "ModuleNotFoundError"),
        (["--model", "loans.csv"], "other saved models can run code"),
        (["--model", "models.py:np"], "not a module"),
        (["--sensitive", "branch"], "has one value"),
        (["--sensitive", "income:low"], "as in age:25,65"),
        (["--freeze", "region"], "cannot be frozen"),
        (["--drop", "jobs"], "Did you mean 'job'?"),
    ],
)
def test_bad_input(arguments, message, command):
    result = command(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda frame: np.random.default_rng().random(len(frame)), "different outputs for the same rows"),
        (lambda frame: np.full(len(frame), np.nan), "not numbers"),
        (lambda frame: ["maybe"] * len(frame), "predicts 'maybe'"),
        (lambda frame: frame["income"], "unclear what the model's outputs are"),
        (lambda frame: frame["income"] / 50 - 0.45, "unclear what the model's outputs are"),
        (
            lambda frame: frame["income"] > 45 + 5 * frame["region"].astype("category").cat.codes,
            "changes with the other rows",
        ),
        (lambda frame: [0.5], "returned something shaped"),
        (lambda frame: np.ones((len(frame), 5)), "gives 5 outputs"),
    ],
)
def test_a_model_that_cannot_be_judged_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        audit(LOANS, **ROLES, model=model)


def test_a_model_gets_the_values_that_it_was_trained_on(tmp_path):
    padded = LOANS.assign(
        region=" " + LOANS["region"], job=LOANS["job"].replace({"clerk": "-100 to 0", "smith": "=A1"})
    )
    padded.to_csv(tmp_path / "padded.csv", index=False)
    for spelt in ("north", " north"):
        result = audit(
            tmp_path / "padded.csv",
            **ROLES,
            out=tmp_path,
            model=lambda frame, spelt=spelt: frame["income"] > 55 - 10 * (frame["region"] == spelt),
        )
        assert result.discriminated_rows == BAND.sum()
    assert {"-100 to 0", "'=A1"} <= set(pd.read_csv(tmp_path / "pairs.csv")["job"])
    assert "=A1" in set(pd.read_parquet(tmp_path / "pairs.parquet")["job"])

    is_north = LOANS["region"] == "north"
    LOANS.assign(region=np.where(is_north, "01", "02")).to_parquet(tmp_path / "codes.parquet")
    LOANS.assign(region=is_north.astype(object).mask(LOANS.index < 4)).to_csv(tmp_path / "booleans.csv", index=False)
    for name, north in (("codes.parquet", "01"), ("booleans.csv", True)):
        result = audit(
            tmp_path / name,
            **ROLES,
            model=lambda frame, north=north: frame["income"] > 55 - 10 * (frame["region"] == north),
        )
        assert result.discriminated_rows == BAND.sum()


def test_rejecting_those_who_do_not_state_their_group_is_discrimination():
    data = LOANS.assign(region=LOANS["region"].mask(LOANS.index < 150))
    result = audit(data, **ROLES, model=lambda frame: (frame["income"] > 50) & frame["region"].notna())
    assert result.discriminated_rows == (LOANS["income"][:150] > 50).sum()


def test_each_value_of_a_coded_column_can_be_a_group():
    data = LOANS.assign(region=LOANS.index % 12)
    result = audit(
        data, **ROLES, cuts={"region": "each"}, model=lambda frame: (frame["income"] > 50) & (frame["region"] != 7)
    )
    assert result.discriminated_rows == (LOANS["income"] > 50).sum()


def test_a_threshold_of_the_models_own_is_respected():
    features = NUMBERS.drop(columns="repaid").assign(age=NUMBERS["age"] + 9 * (NUMBERS["repaid"] == "yes"))
    model = FixedThresholdClassifier(LogisticRegression(max_iter=500), threshold=0.9).fit(features, NUMBERS["repaid"])
    assert_pairs_reproduce(audit(NUMBERS, **AGE, model=model).pairs, model.predict, NUMBERS, ["age"])


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_and_a_module_that_returns_classes():
    class Deciding(nn.Sequential):
        def forward(self, inputs):
            return (super().forward(inputs).sigmoid() > 0.5).long()

    counts = [
        audit(NUMBERS, **AGE, model=each).discriminated_rows
        for each in (network(), torch.jit.script(network()), Deciding(network()))
    ]
    assert counts == [counts[0]] * 3 != [0] * 3
