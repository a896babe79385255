"""The manual's examples, run as they stand. Only their sizes are cut, and their jobs are done without Ray."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dlqa_core import load_images
from scripts.reference import pages
from sweeps.cli.app import main
from sweeps.planning import plan
from sweeps.studyfile import datasets, models, reading
from sweeps.studyfile.reading import read_study
from sweeps.studyfile.source import from_yaml, to_yaml
from tests.helpers import loans
from tests.studies import run_here

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)
SMALLER = {
    "enhance": ["--rounds", "1", "--epochs", "1", "--inputs", "40", "--training-inputs", "40"],
    "select": ["--epochs", "1", "--count", "20"],
}
# A limit that is passed, or a requirement that is not met, is no fault of the example.
MAY_END_WITH_ONE = ("audit", "enhance")
MODELS = """
from pathlib import Path
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
import torch
from torch import nn

frame = pd.read_csv(Path(__file__).with_name("loans.csv"))
coding = make_column_transformer((OneHotEncoder(), ["gender"]), ("passthrough", ["income", "age"]))
pipeline = make_pipeline(coding, LogisticRegression()).fit(frame[["income", "gender", "age"]], frame["repaid"])
valuer = lambda rows: rows["age"] + rows["gender"]
torch.manual_seed(0)
net = nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 10))
scorer = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
"""


def cut_down(study, path):
    study = study | {"runs": 3, "tuning": {"trials": 0}}
    if "search" in study:
        study["search"] = study["search"] | {"trials": 3, "finalists": 1, "replicas": 3}
    elif isinstance(study.get("contexts"), dict):
        study["contexts"] = {name: (own or {}) | {"settings": 2} for name, own in [*study["contexts"].items()][::3]}
    study["experiments"] = [
        each
        if isinstance(each, str)
        else each | {key: each[key][:2] for key in ("generators", "metrics") if key in each}
        for each in study["experiments"][:1]
    ]
    return read_study(study, path)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the examples take for granted."""
    folder, random, digits = tmp_path_factory.mktemp("manual"), np.random.default_rng(0), load_images("digits")
    frame = loans().assign(id=range(600), gender=random.integers(0, 2, 600), age=random.integers(18, 80, 600))
    frame = frame[["id", "income", "gender", "age", "repaid"]]
    frame.to_csv(folder / "loans.csv", index=False)
    frame.drop(columns="repaid").to_csv(folder / "applications.csv", index=False)
    frame.rename(columns={"income": "price"}).to_csv(folder / "houses.csv", index=False)
    scores = pd.DataFrame(random.random((8, 2)), columns=["ours", "theirs"])
    scores.to_csv(folder / "wide.csv", index=False)
    scores.melt(var_name="method", value_name="score").assign(dataset="a").to_csv(folder / "long.csv", index=False)
    for number, (image, label) in enumerate(zip(digits.train.inputs[:150], digits.train.labels, strict=False)):
        path = folder / (f"scans/{label}" if number < 120 else "new-scans") / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(path)
    for name in ("faces", "runways"):
        np.savez(folder / name, x=digits.test.inputs, y=digits.test.labels)
    (folder / "model.py").write_text(MODELS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "read_study", cut_down)
        run_here("quickstart", folder / "dlqa-results" / "quickstart")
    return folder


def name_of(page):
    return str(page.relative_to(ROOT))


def run_command(words, monkeypatch):
    if words[:1] == ["dlqa"] and "--address" not in words:
        monkeypatch.setattr(sys, "argv", [*words, *SMALLER.get(words[1], [])])
        with pytest.raises(SystemExit) as end:
            main()
        assert end.value.code in (0, int(words[1] in MAY_END_WITH_ONE)), shlex.join(words)


def check_study(given, folder):
    """A fragment is completed first."""
    study = {"datasets": ["arrests", "digits"], "experiments": ["prioritisation"]} | given
    assert read_study(study, folder / "study.yaml").experiments
    if given.keys() <= {"search", "runs", "contexts"} or "search" in given:
        (folder / "fragment.yaml").write_text(to_yaml({"datasets": ["arrests"], "experiments": ["fairness"]} | given))
        assert plan.plan_study("fragment.yaml").grids


@pytest.mark.parametrize("page", [each for each in PAGES if BLOCK.search(each.read_text())], ids=name_of)
def test_examples(page, files, tmp_path, monkeypatch, without_ray):
    folder, names = shutil.copytree(files, tmp_path / "mine"), {"__file__": str(files / "model.py")}
    monkeypatch.chdir(folder)
    exec(MODELS, names)
    for language, text in BLOCK.findall(page.read_text()):
        if name := re.match(r"# (\S+\.(py|yaml))\n", text):
            (folder / name[1]).write_text(text)
        if language == "yaml":
            check_study(from_yaml(text), folder)
        elif language == "python" and not name:
            exec(text, names)
        elif language == "sh":
            with monkeypatch.context() as patch:
                patch.setattr(plan, "read_study", cut_down)
                for line in text.replace("\\\n", " ").splitlines():
                    run_command(shlex.split(line, comments=True), patch)


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere_and_the_first_page_lists_every_other():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", BLOCK.sub("", page.read_text())):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)
    first, others = ROOT / "docs/index.md", (name_of(page).removeprefix("docs/") for page in PAGES[2:])
    assert [name for name in others if f"({name})" not in first.read_text()] == ["index.md"]


def test_the_generated_pages_are_up_to_date():
    assert [name for name, text in pages.pages().items() if (pages.FOLDER / name).read_text() != text] == [], (
        "make docs"
    )


def test_the_reference_has_every_key_that_the_readers_take():
    keys = {*datasets._CHANGES, *datasets._IMAGE_CHANGES, *datasets._OWN_FILE, *models._COMMON_KEYS, *reading._SECTIONS}
    assert keys <= set(re.findall(r"`(\w+)", (pages.FOLDER / "study-file.md").read_text()))


def test_the_files_that_the_manual_names_exist():
    text = "".join(page.read_text() for page in PAGES)
    named = re.findall(r"`((?:dlqa_core|sweeps|analysis|tests|benchmarks)/[\w/.]*)`", text)
    assert len(named) > 30
    assert [path for path in named if not (ROOT / path).exists()] == []
