"""`dlqa prioritise` on models whose probabilities round to 0 and 1."""

import numpy as np
import pandas as pd
import pytest

from dlqa_core.metrics.prioritisers.outputs import DeepGini

MODELS = """
import numpy as np
from scipy.special import expit, softmax

def logits(rows):
    return 2000 * np.c_[-rows["size"], rows["size"]]

def probabilities(rows):
    return softmax(logits(rows) / 20, axis=1)

def rounded(rows):
    return expit(40 * rows["size"].to_numpy())
"""
SIZES = np.random.default_rng(0).permutation(np.r_[-3:-1.01:20j, 0.001, 1:2.95:20j]).round(3)


@pytest.fixture
def prioritise(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"size": SIZES, "kind": np.where(SIZES > 0, "spam", "ham")}).to_csv("mail.csv", index=False)
    (tmp_path / "models.py").write_text(MODELS)
    files = ["mail.csv", "mail.csv", "--label", "kind", "--out", "out"]
    return lambda model, *options: cli("prioritise", *files, "--model", f"models.py:{model}", *options)


@pytest.mark.parametrize("method", ["deepgini", "entropy", "mcp"])
@pytest.mark.parametrize("model", ["logits", "probabilities"])
def test_the_closest_calls_come_first(prioritise, model, method):
    result = prioritise(model, "--method", method)
    assert (result.returncode, "tied" in result.stdout) == (0, False), result.stderr
    order = pd.read_csv("out/order.csv")
    assert order["row"].tolist() == np.abs(SIZES).argsort().tolist()
    assert order["score"].is_unique


def test_ties_that_the_model_itself_makes_are_named(prioritise):
    assert "gives 20 of the inputs the very same outputs" in prioritise("rounded").stdout


def test_an_error_of_our_own_is_not_blamed_on_the_model(prioritise, monkeypatch):
    monkeypatch.setattr(DeepGini, "score", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        prioritise("logits")
