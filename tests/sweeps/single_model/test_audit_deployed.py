"""An audit takes models as they are deployed: as boosters, as ONNX files, behind a server, and on text."""

import io
import json
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from xgboost import XGBClassifier

from dlqa_core import InputError
from dlqa_core.auditing.swaps import read_terms, swapped_column
from sweeps import audit
from tests.helpers import loans

LOANS = loans()[["income", "region", "debt", "repaid"]].astype({"income": "float32", "debt": "float32"})
FEATURES = LOANS.drop(columns="repaid")
REGIONS = ["north", "south", "west"]
ROLES = {"label": "repaid", "positive": "yes", "sensitive": "region", "checks": 5, "detector": "none"}


def flipped(predict, features=FEATURES, column="region", values=REGIONS):
    answers = pd.DataFrame({each: predict(features.assign(**{column: each})) for each in values})
    return (answers.nunique(axis=1) > 1).sum()


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters_get_their_own_columns_and_categories(library, tmp_path):
    def typed(rows):
        return rows.astype({"region": pd.CategoricalDtype(REGIONS)})

    data = LOANS.rename(columns={"income": "yearly income"})
    features = data.drop(columns="repaid")
    model = XGBClassifier(enable_categorical=True) if library == "xgboost" else LGBMClassifier(verbose=-1)
    model.set_params(n_estimators=10, n_jobs=1).fit(typed(features), data["repaid"] == "yes")
    data.iloc[:, ::-1].to_parquet(tmp_path / "reversed.parquet")
    expected = flipped(lambda rows: model.predict(typed(rows)), features)
    for given in (model, model.get_booster() if library == "xgboost" else model.booster_):
        result = audit(tmp_path / "reversed.parquet", **ROLES, model=given, real_rows_only=True)
        assert (result.discriminated_rows, result.doubts) == (expected, [])


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (LogisticRegression(), None),
        (LogisticRegression(), {"zipmap": False}),
        (RandomForestClassifier(5, max_depth=4, random_state=0), None),
        (SVC(kernel="linear"), None),
    ],
)
def test_an_onnx_pipeline_agrees_with_its_source(estimator, options, tmp_path):
    coding = make_column_transformer((OneHotEncoder(), ["region"]), ("passthrough", ["income", "debt"]))
    pipeline = make_pipeline(coding, estimator).fit(FEATURES, LOANS["repaid"])
    exported = to_onnx(pipeline, FEATURES.astype({"region": object})[:1], options=options)
    (tmp_path / "net.onnx").write_bytes(exported.SerializeToString())
    for positive in ("yes", "no"):
        result = audit(LOANS, **ROLES | {"positive": positive}, model=tmp_path / "net.onnx")
        assert (result.discriminated_rows, result.doubts) == (flipped(pipeline.predict), [])
        assert result.groups["predicted_positive"].iloc[-1] == (pipeline.predict(FEATURES) == positive).mean()


def test_an_onnx_regression_of_one_input(tmp_path):
    data = FEATURES.assign(region=FEATURES["region"] == "north").astype("float32")
    model = LinearRegression().fit(data.to_numpy(), data["income"] + 6.2 * data["region"])
    (tmp_path / "net.onnx").write_bytes(to_onnx(model, data.to_numpy()[:1]).SerializeToString())
    roles = {"sensitive": "region", "model": tmp_path / "net.onnx", "tolerance": 6, "real_rows_only": True}
    assert audit(data, **roles).largest_change == pytest.approx(6.2, abs=1e-3)
    with pytest.raises(InputError, match="takes 3 columns, but would get 4"):
        audit(data.assign(id=range(600)), **roles)
    (tmp_path / "net.onnx").write_text("no model")
    with pytest.raises(InputError, match=r"Loading .*net\.onnx failed"):
        audit(data, **roles)


def biased(rows):
    return (rows["income"] > np.where(rows["region"] == "north", 45, 55)).to_numpy()


class Endpoint(BaseHTTPRequestHandler):
    """It is slow, takes at most 50 rows, and fails every 13th call."""

    def do_POST(self):
        rows = pd.read_json(io.BytesIO(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.batches.append(len(rows))
        time.sleep(0.002)
        self.send_response(413 if len(rows) > 50 else 503 if len(self.server.batches) % 13 == 0 else 200)
        self.end_headers()
        self.wfile.write(json.dumps(biased(rows).tolist()).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    def ask(rows):
        with opener.open(f"http://127.0.0.1:{server.server_port}", rows.to_json(orient="records").encode()) as answer:
            return json.load(answer)

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.ask, server.batches = ask, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_slow_server_that_limits_its_batch_and_fails_at_times(server):
    result = audit(LOANS, **ROLES, model=server.ask, real_rows_only=True, rows_per_call=50)
    assert result.discriminated_rows == flipped(biased)
    assert result.queries == sum(server.batches) <= 1.2 * 600 * 3
    assert (max(server.batches), result.input_space_percent, result.doubts) == (50, None, [])
    with pytest.raises(InputError, match=r"413.*--rows-per-call"):
        audit(LOANS, **ROLES, model=server.ask)


@pytest.mark.parametrize("rows", [100, 600])
def test_real_rows_only_keeps_to_its_bound_on_a_file_with_many_readings(rows, tmp_path):
    def model(frame):
        asked.append(len(frame))
        return biased(frame)

    asked, data = (
        [],
        LOANS[:rows].assign(zip=[f"0{each % 7}" for each in range(rows)], job=["?", "a", "A", None] * (rows // 4)),
    )
    data.to_csv(tmp_path / "loans.csv", index=False)
    result = audit(tmp_path / "loans.csv", **ROLES, model=model, real_rows_only=True)
    assert result.discriminated_rows == flipped(biased, FEATURES[:rows])
    assert result.queries == sum(asked) <= 1.2 * rows * 3


@pytest.mark.parametrize("limit", [300, 1800, 2100, 6000, 12_000])
def test_the_limit_on_queries_is_kept_and_what_it_cost_is_said(limit):
    def model(frame):
        asked.append(len(frame))
        return biased(frame)

    asked = []
    result = audit(LOANS, **ROLES, model=model, max_queries=limit, max_discriminated_percent=100)
    assert result.queries == sum(asked) <= limit
    assert any("limit on queries" in each for each in result.not_tested)
    if limit > 1800:
        assert (result.discriminated_rows, result.passed) == (flipped(biased), True)
    else:
        assert (result.rows < 600, result.passed, "random sample" in result.doubts[0]) == (True, False, True)
    with pytest.raises(InputError, match="--max-queries 20 "):
        audit(LOANS, **ROLES, model=model, max_queries=20)


TERMS = {"male": ["he", "man", "Mr Lee"], "female": ["she", "woman", "Ms Lee"]}


@pytest.mark.parametrize(
    ("text", "group", "twin"),
    [
        ("He is the MAN; he's human.", 0, "She is the WOMAN; she's human."),
        ("Ms  Lee met a woman", 1, "Mr Lee met a man"),
        ("he told a woman", -1, "she told a man"),
        ("The shed is there", -1, None),
    ],
)
def test_whole_terms_are_exchanged_in_their_letter_case(text, group, twin):
    column = swapped_column(pd.Series([text, "he", None]), TERMS)
    assert (column.groups.tolist(), {*column.texts[:, 0]} - {None}) == ([group, 0, -1], {twin} - {None})


def test_a_table_of_terms_may_be_wide_or_long(tmp_path):
    pd.DataFrame(TERMS).to_csv(tmp_path / "wide.csv", index=False, sep=";", encoding="utf-16")
    pd.DataFrame(TERMS).melt(var_name="group", value_name="term").to_csv(tmp_path / "long.csv", index=False)
    assert read_terms(tmp_path / "wide.csv") == read_terms(tmp_path / "long.csv") == TERMS
    for text in ("France,Peru\nFrance,Peru\n", "France,Peru\n", "country\nFrance\nPeru\n", "France\nPeru\n"):
        (tmp_path / "short.csv").write_text(text)
        column = swapped_column(pd.Series(["France is a country", "Peru"]), read_terms(tmp_path / "short.csv"))
        assert column.texts.tolist() == [[None, "France"], ["Peru is a country", None]]
    assert "hold 'male', which names a group" in swapped_column(pd.Series(["a male man"]), TERMS).note


def test_text_is_audited_by_swapping_and_doubted_without(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    countries = ["France", "Iraq", "Peru"]
    rows = [(f"A {word} film made in {each}.", each) for word in ("fine", "dull", "long", "new") for each in countries]
    pd.DataFrame([*rows, ("A fine film.", None)], columns=["text", "country"]).to_csv("films.csv", index=False)
    (tmp_path / "terms.csv").write_text("french,iraqi,peruvian\nFrance,Iraq,Peru\n")
    source = 'def model(rows):\n    return rows["text"].str.contains("fine|(?:long|new).*France")\n'
    (tmp_path / "model.py").write_text(source)
    flags = ["audit", "films.csv", "--model", "model.py:model", "--json", "--max-discriminated-percent", 1]
    found = json.loads(cli(*flags, "--swap", "text:terms.csv", "--out", "out").stdout)
    assert (found["discriminated_rows"], found["tested_rows"], found["discriminated_percent"]) == (6, 12, 50)
    assert [each["predicted_positive"] for each in found["groups"][:3]] == [0.75, 0.25, 0.25]
    assert pd.read_csv("out/pairs.csv")["text"][:2].tolist() == [
        f"A long film made in {each}." for each in countries[:2]
    ]
    found = json.loads(cli(*flags, "--sensitive", "country", "--checks", 10).stdout)
    assert (found["ignores_sensitive"], found["passed"], "--swap text:FILE" in found["doubts"][0]) == (
        False,
        False,
        True,
    )
    for swap, message in (("text", "a column and a file"), ("text:none.csv", "none.csv"), ("txet:terms.csv", "'text'")):
        refused = cli(*flags, "--swap", swap)
        assert (refused.returncode, message in refused.stderr) == (2, True)


def test_a_title_above_the_terms_is_not_taken_for_a_group(tmp_path):
    (tmp_path / "terms.csv").write_text("Our terms,\nmale,female\nhe,she\n")
    with pytest.raises(InputError, match="first line must name every group"):
        read_terms(tmp_path / "terms.csv")
