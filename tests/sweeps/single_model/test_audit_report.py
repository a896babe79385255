"""An audit's report and its pairs can be filed."""

import dataclasses
import hashlib
import html
import json
import re

import numpy as np
import pandas as pd

from sweeps import Audit, audit
from tests.helpers import loans

LOANS = loans()
MODEL = """
import json
from pathlib import Path

LIMITS = json.loads(Path("limits.json").read_text())

def biased(rows):
    return rows["income"] > rows["region"].map(LIMITS)
"""


def biased(rows):
    return rows["income"] > np.where(rows["region"] == "north", 45, 55)


def test_the_report_opens_with_its_verdict_and_says_what_was_tested(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "limits.json").write_text('{"north": 45, "south": 55, "west": 55}')
    command = "audit loans.csv --label repaid --positive yes --sensitive region --model model.py:biased --checks 50"
    command += " --min-parity-ratio 0.8 --max-discriminated-percent 50 --out filed --json"
    found = json.loads(cli(*command.split()).stdout)
    assert set(found) == {each.name for each in dataclasses.fields(Audit)} - {"pairs", "pair_origins"} | {"passed"}
    page = html.unescape(re.sub(r"base64,[^\"]*", "", (tmp_path / "filed" / "report.html").read_text()))
    hashes = [
        hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() for name in ("loans.csv", "model.py", "limits.json")
    ]
    parts = [
        "Fairness audit of model.py:biased",
        "fails 1 of its 2 gates",
        "within the limit of 50%",
        "under the limit of 0.8",
    ]
    parts += ["What was tested", *hashes, f"dlqa {command}", "<figure>", "<mark>north</mark>", "not tested", "try next"]
    assert [page.index(each) for each in parts[:-2]] == sorted(page.index(each) for each in parts[:-2])
    assert page.rindex("What was not tested") < page.index("What to try next")
    assert not re.search(r"\bIDI|eidig|mahalanobis", page)


def test_users_text_stays_text_in_the_report(tmp_path):
    evil = "<script>$x$"
    data = LOANS.replace({"region": {"west": evil}}).rename(columns={"job": f"{evil} job"})
    audit(data, label="repaid", positive="yes", sensitive="region", model=biased, checks=20, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert ("<script" in page, "&lt;script&gt;$x$" in page, "sweeps.audit(data=&lt;a DataFrame&gt;" in page) == (
        False,
        True,
        True,
    )


def test_pairs_say_where_they_come_from_with_the_implausible_last(tmp_path):
    random = np.random.default_rng(0)
    base = random.integers(0, 8, len(LOANS))
    data = LOANS[["region", "repaid"]].assign(
        income=44 + 2 * base, source=base, size=base, floor=random.integers(0, 9, len(base))
    )
    audit(data, label="repaid", positive="yes", sensitive="region", model=biased, checks=200, out=tmp_path)
    pairs = pd.read_csv(tmp_path / "pairs.csv")[::2]
    columns = ["income", "source", "size", "floor"]
    differences = (pairs[columns].to_numpy()[:, None] != data[columns].to_numpy()).sum(axis=2)
    assert pairs["distance"].tolist() == differences.min(axis=1).tolist()
    assert pairs["distance"].tolist() == differences[np.arange(len(pairs)), pairs["source_row"]].tolist()
    assert pairs["distance"].is_monotonic_increasing
    assert pairs["dlqa_source"].drop_duplicates().tolist() == ["real", "generated"]
    assert pairs["plausible"].is_monotonic_decreasing
    assert set(pairs["plausible"]) == {True, False}
