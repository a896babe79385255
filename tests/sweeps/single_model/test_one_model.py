"""`dlqa audit` on images, `dlqa enhance` and `dlqa prioritise`."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from PIL import Image

import sweeps
from dlqa_core import load_images
from tests.helpers import loans

MODELS = """
from pathlib import Path
import safetensors.torch, torch
from torch import nn

def make():
    return nn.Sequential(nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.Flatten(), nn.Linear(216, 10))

def for_rows():
    return nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 1), nn.Sigmoid())

def load(module, name):
    if (path := Path(__file__).with_name(name)).exists():
        module.load_state_dict(safetensors.torch.load_file(path))
    return module

net, scorer = load(make(), "net.safetensors"), load(for_rows(), "scorer.safetensors")

class Round(nn.Module):
    def forward(self, images):
        return (255 * images).round()

rounding = nn.Sequential(Round(), net)

def encode(frame):
    return torch.tensor(frame.to_numpy("float32"))
"""


def fit(module, inputs, loss, path):
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        loss(module(inputs)).backward()
        optimiser.step()
    safetensors.torch.save_file(module.state_dict(), path)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Grey PNG files with a module that takes colour from 0 to 255, and a table with a module of its own."""
    folder, digits = tmp_path_factory.mktemp("own"), load_images("digits", max_rows=600).train
    (folder / "models.py").write_text(MODELS)
    for number, (image, label) in enumerate(zip(digits.inputs, digits.labels, strict=True)):
        (folder / "scans" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(folder / "scans" / str(label) / f"{number}.png")
    torch.manual_seed(0)
    code, labels = runpy.run_path(folder / "models.py"), torch.tensor(digits.labels).long()
    colour = torch.tensor(digits.inputs).float().expand(-1, 3, -1, -1)
    fit(
        code["net"],
        colour,
        lambda logits: torch.nn.functional.cross_entropy(logits, labels),
        folder / "net.safetensors",
    )
    frame = loans(1000).assign(north=lambda rows: (rows["region"] == "north") * 1)[
        ["income", "debt", "children", "north", "repaid"]
    ]
    frame.to_csv(folder / "loans.csv", index=False)
    repaid = torch.tensor((frame.pop("repaid") == "yes").to_numpy("float32"))[:, None]
    fit(
        code["scorer"],
        code["encode"](frame),
        lambda p: torch.nn.functional.binary_cross_entropy(p, repaid),
        folder / "scorer.safetensors",
    )
    return folder


def module_of(own, name, weights):
    module = runpy.run_path(own / "models.py")[name]
    module.load_state_dict(safetensors.torch.load_file(weights))
    return module.eval()


def test_an_audit_of_images_gates_and_its_failures_hold_when_loaded(own, cli, tmp_path):
    options = ["--model", f"{own}/models.py:net", "--bounds", "0,255", "--epsilon", 0.08, "--inputs", 200, "--json"]
    result = cli("audit", own / "scans", *options, "--out", tmp_path, "--min-robust-accuracy", 0.99)
    found = json.loads(result.stdout)
    assert (result.returncode, found["passed"], found["inputs"]) == (1, False, 200)
    curve = [each["robust_accuracy"] for each in found["curve"]]
    assert curve == sorted(curve, reverse=True)
    assert curve[0] == found["accuracy"] > 0.95 > found["robust_interval"][1] > found["robust_accuracy"] == curve[3]
    assert found["robust_accuracy"] <= min(each["robust_accuracy"] for each in found["attacks"])
    with np.load(tmp_path / "failures.npz") as saved:
        predicted = module_of(own, "net", own / "net.safetensors")(torch.tensor(saved["images"])).argmax(dim=1).numpy()
        assert (predicted == saved["predictions"]).all()
        assert (predicted != saved["labels"]).all()
        assert np.abs(saved["images"] - saved["seeds"]).max() == pytest.approx(0.08 * 255)
        assert np.allclose(saved["seeds"][0, 0], Image.open(own / "scans" / saved["sources"][0]), atol=1e-3)
    assert "20.4 of 255" in (tmp_path / "report.html").read_text()
    assert all(0 < each["familiar_failures"] < each["failures"] for each in found["attacks"][:2])
    assert [each["attack"] for each in found["attacks"]] == ["fgsm", "pgd", "margin_pgd", "square"]
    assert found["doubts"] == []


def test_wrong_bounds_are_pointed_out_and_a_black_box_gets_square(own):
    module = module_of(own, "net", own / "net.safetensors")
    assert "Check --bounds" in " ".join(sweeps.audit_images(own / "scans", model=module, inputs=50).notes)
    opaque = sweeps.audit_images(
        own / "scans", model=lambda x: module(255 * x).detach().numpy(), inputs=3, epsilon=0.9, channels=3
    )
    assert (list(opaque.attacks["attack"]), opaque.robust_accuracy) == (["square"], 0)


def test_enhancing_an_image_model_gives_weights_for_its_own_module(own, cli, tmp_path):
    options = ["--model", f"{own}/models.py:net", "--bounds", "0,255", "--share", 1, "--learning-rate", 0.01, "--json"]
    result = cli("enhance", own / "scans", *options, "--requirement", 0.6, "--detector", "energy", "--out", tmp_path)
    found = json.loads(result.stdout)
    assert found["rounds"][0]["static_familiar"] == 0 < found["rounds"][-1]["static_familiar"]
    assert (result.returncode, found["stop"], found["static_quality"] >= 0.6) == (0, "met", True)
    modules = [module_of(own, "net", each) for each in (own / "net.safetensors", tmp_path / "weights.safetensors")]
    before, after = (
        sweeps.audit_images(own / "scans", model=each, bounds=(0, 255)).robust_accuracy for each in modules
    )
    assert after > before + 0.1
    assert "adaptive quality" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("preprocess", [False, True])
def test_enhancing_a_table_model_lowers_its_discrimination(own, cli, tmp_path, preprocess):
    options = ["--label", "repaid", "--positive", "yes", "--sensitive", "north", "--model", f"{own}/models.py:scorer"]
    options += ["--preprocess", f"{own}/models.py:encode"] * preprocess
    sizes = ["--inputs", 200, "--training-inputs", 300, "--epochs", 10, "--share", 1, "--rounds", 2, "--requirement", 1]
    result = cli("enhance", own / "loans.csv", *options, *sizes, "--out", tmp_path)
    assert (result.returncode, "Not met" in result.stdout, "DeepGini" in result.stdout) == (1, True, preprocess), (
        result.stderr
    )
    before, after = (
        sweeps.audit(
            own / "loans.csv",
            label="repaid",
            positive="yes",
            sensitive="north",
            model=module_of(own, "scorer", each),
            checks=20,
        )
        for each in (own / "scorer.safetensors", tmp_path / "weights.safetensors")
    )
    assert after.discriminated_percent < 0.8 * before.discriminated_percent
    assert after.accuracy > 0.75


def test_prioritising_images_names_the_files_and_skips_a_broken_one(own, cli, tmp_path):
    digits, new = load_images("digits").test, tmp_path / "new"
    (new / "deep").mkdir(parents=True)
    names = [f"deep/{number}.png" if number else "=0.png" for number in range(300)]
    for name, image in zip(names, digits.inputs, strict=False):
        Image.fromarray(image[0]).resize((16, 16), Image.Resampling.NEAREST).save(new / name)
    (new / "broken.jpg").write_bytes(b"not an image")
    options = ["--model", f"{own}/models.py:net", "--bounds", "0,255", "--method", "dsa", "--method", "deeplogic"]
    Image.new("L", (99, 99)).save(new / "top.png")  # as an earlier run would leave it
    result = cli("prioritise", own / "scans", new, *options, "--out", new)
    assert (result.returncode, "broken.jpg" in result.stdout) == (0, True), result.stderr
    order = pd.read_csv(new / "order.csv")
    assert list(order) == [
        "position",
        "file",
        "prediction",
        "score",
        "score_deeplogic",
        "logic_degree",
        "tau",
        "logic_units",
    ]
    assert sorted(order["file"]) == sorted(["'=0.png", *names[1:]])
    assert order["score"].is_monotonic_decreasing
    is_fault = order["prediction"] != order["file"].str.extract(r"(\d+)")[0].astype(int).map(digits.labels.__getitem__)
    assert is_fault[:60].mean() > 2 * is_fault[60:].mean() > 0
    assert Image.open(new / "top.png").width > 1000


@pytest.mark.parametrize("method", ["entropy", "lsa", "nbc"])
def test_prioritising_rows_matches_columns_by_name_and_fills_gaps(own, cli, tmp_path, method):
    new = pd.read_csv(own / "loans.csv").drop(columns="repaid").head(200)
    new.loc[5, "debt"] = np.nan
    new.iloc[:, ::-1].rename(columns=str.upper).assign(id=7).to_csv(tmp_path / "new.csv", index=False, sep=";")
    options = ["--label", "repaid", "--model", f"{own}/models.py:scorer", "--method", method, "--out", tmp_path]
    result = cli("prioritise", own / "loans.csv", tmp_path / "new.csv", *options)
    assert (result.returncode, "those in debt" in result.stdout) == (0, True), result.stderr
    order = pd.read_csv(tmp_path / "order.csv").query("row != 5")
    chances = module_of(own, "scorer", own / "scorer.safetensors")(torch.tensor(new.to_numpy("float32")))[
        order["row"].tolist(), 0
    ].detach()
    assert order["prediction"].tolist() == np.where(chances > 0.5, "yes", "no").tolist()
    assert method != "entropy" or np.allclose(
        order["score"], torch.special.entr(chances) + torch.special.entr(1 - chances), atol=1e-4
    )


def test_prioritising_a_regression_gives_estimates_in_the_targets_units(own, cli, tmp_path):
    (tmp_path / "r.py").write_text(
        "from torch import nn\nnet = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.Linear(8, 1), nn.Sigmoid())"
    )
    options = ["--label", "income", "--drop", "repaid", "--task", "regression", "--model", f"{tmp_path}/r.py:net"]
    assert cli("prioritise", own / "loans.csv", own / "loans.csv", *options, "--out", tmp_path).returncode == 0
    order = pd.read_csv(tmp_path / "order.csv")
    assert order["prediction"].between(-1e-4, 1 + 1e-4).all()
    assert order["score"].iloc[0] > order["score"].iloc[-1] >= 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "scans", "--positive", "1"], "--positive is for tables, but scans holds images"),
        (["audit", "loans.csv", "--epsilon", "0.1"], "--epsilon is for images"),
        (["audit", "loans.csv", "--label", "repaid"], "needs --sensitive"),
        (["audit", "digit"], "Did you mean 'digits'"),
        (["audit", "scans", "--epsilon", "8"], "a share of a pixel's range"),
        (["audit", "scans", "--attack", "pdg"], "Did you mean 'pgd'"),
        (["audit", "scans", "--model", "models.py:net", "--size", "12"], "see --size and --channels"),
        (
            ["audit", "scans", "--model", "models.py:net", "--attack", "deepxplore"],
            "deepxplore needs a model that dlqa trained itself",
        ),
        (["audit", "scans", "--model", "net.safetensors"], "Load them into their module"),
        (["audit", "scans", "--out", "loans.csv/report"], "is a file"),
        (["enhance", "scans", "--model", "models.py:rounding"], "gradients are all zero"),
        (["prioritise", "scans", "loans.csv"], "is not a folder of images"),
        (["prioritise", "scans", "scans", "--model", "models.py:net", "--method", "dropout"], "has no dropout"),
        (["prioritise", "scans", "scans", "--method", "{name: dsa, layer: 1}"], "Did you mean 'layers'"),
        (["prioritise", "loans.csv", "loans.csv", "--label", "repaid"], "needs --label and --model"),
        (
            ["prioritise", "loans.csv", "loans.csv", "--label", "income", "--model", "models.py:scorer"],
            "--task regression",
        ),
        (["enhance", "scans", "--rounds", "2", "--seconds", "3"], "either --rounds or --seconds"),
        (["enhance", "scans", "--generator", "adf"], "Unknown attack or pair generator or mutator"),
    ],
)
def test_bad_input_is_refused_with_its_cause(own, cli, monkeypatch, arguments, message):
    monkeypatch.chdir(own)
    result = cli(*arguments)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


PIPELINES = """
from pathlib import Path
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

def fitted(model):
    rows = pd.read_csv(Path(__file__).with_name("old.csv"))
    encoder = OneHotEncoder(handle_unknown="ignore")
    coding = make_column_transformer((encoder, ["region", "children"]), remainder="passthrough")
    return make_pipeline(coding, model).fit(rows.drop(columns="repaid"), rows["repaid"])

logistic, margin = fitted(LogisticRegression(max_iter=500)), fitted(LinearSVC())
"""


@pytest.mark.parametrize("name", ["logistic", "margin"])
def test_new_rows_reach_a_pipeline_as_its_training_rows_did(cli, tmp_path, name):
    old = loans().drop(columns=["branch", "job"]).astype({"children": str}).replace({"children": {"3": "3plus"}})
    old["region"] = " " + old["region"]
    old.to_csv(tmp_path / "old.csv", index=False)
    new = old.query("children != '3plus'").drop(columns="repaid").head(50)
    lines = new.assign(id=[f"n{number}" for number in range(50)]).to_csv(index=False).splitlines()
    (tmp_path / "new.csv").write_text("\n".join([*lines[:3], ",,,,", *lines[3:]]))
    (tmp_path / "m.py").write_text(PIPELINES)
    options = ["--label", "repaid", "--model", f"{tmp_path}/m.py:{name}", "--method", "deepgini", "--method", "dropout"]
    result = cli("prioritise", tmp_path / "old.csv", tmp_path / "new.csv", *options, "--out", tmp_path)
    assert (result.returncode, "dropout was left out" in result.stdout) == (0, True), result.stderr
    order = pd.read_csv(tmp_path / "order.csv")
    assert (
        order["row"].tolist()
        == np.abs(runpy.run_path(tmp_path / "m.py")[name].decision_function(new)).argsort().tolist()
    )
    assert order["input_id"].tolist() == [f"n{row}" for row in order["row"]]
    assert order.sort_values("row")["line"].tolist() == [2, 3, *range(5, 53)]


def test_a_selected_suite_finds_the_rare_kinds_with_no_model_and_no_labels(own, cli, tmp_path):
    digits = load_images("digits").train
    rows = np.concatenate([np.flatnonzero(digits.labels == 0).repeat(8), np.arange(100)])
    np.save(tmp_path / "new.npy", digits.inputs[rows])
    result = cli("select", own / "scans", tmp_path / "new.npy", "--count", 40, "--epochs", 10, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    suite = pd.read_csv(tmp_path / "suite.csv")
    assert len(np.unique(digits.inputs[rows[suite["row"]]], axis=0)) == len(suite) == 40
    assert (digits.labels[rows[suite["row"]]] == 0).mean() < 0.6 < 0.9 < (digits.labels[rows] == 0).mean()
    assert Image.open(tmp_path / "gaps.png").width > 500
    assert f"only {len(rows):,} images" in cli("select", tmp_path / "new.npy", "--count", 5000).stderr
