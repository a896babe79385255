import json

import numpy as np
import pandas as pd
import pytest

from analysis import scott_knott

WIDE = pd.DataFrame(
    {
        "run": range(20),
        "slow": np.arange(20) / 10,
        "fast": np.arange(20) / 10 + 5,
        "also fast": np.arange(20) / 10 + 5.01,
    }
)
LONG = WIDE.melt("run", var_name="method", value_name="score")
RANKS = {"also fast": 1, "fast": 1, "slow": 2}


@pytest.fixture
def rank(cli, tmp_path):
    def call(table, *arguments, ending="csv"):
        path = tmp_path / f"results.{ending}"
        getattr(table, f"to_{ending}")(path, index=False)
        return cli("rank", path, *arguments)

    return call


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_long_and_wide_files_give_the_same_ranks(ending, rank):
    assert json.loads(rank(LONG, "--by", "method", "--value", "score", "--json", ending=ending).stdout) == RANKS
    assert json.loads(rank(WIDE, "--json", ending=ending).stdout) == RANKS


def test_options(rank):
    assert json.loads(rank(LONG, "--by", "METHOD", "--minimise", "--json").stdout) == {
        "slow": 1,
        "fast": 2,
        "also fast": 2,
    }
    assert json.loads(rank(WIDE, "--value", "slow", "--value", "fast", "--json").stdout) == {"fast": 1, "slow": 2}
    assert rank(LONG, "--by", "method").stdout.splitlines()[-1].split() == ["2", "slow", "20", "0.95", "0.95"]
    close = pd.DataFrame(np.random.default_rng(0).normal([0, 0.1], 1, (5000, 2)), columns=["a", "b"])
    assert [json.loads(rank(close, "--json", "--variant", each).stdout)["a"] for each in ("classic", "esd_v2")] == [
        2,
        1,
    ]


def test_within_groups_with_a_gap(rank):
    table = pd.concat([LONG.assign(dataset=1), LONG.assign(dataset=2, score=-LONG["score"]).query("method != 'fast'")])
    result = rank(table, "--by", "method", "--value", "score", "--within", "dataset", "--json")
    assert json.loads(result.stdout) == {"1": RANKS, "2": {"slow": 1, "also fast": 2, "fast": None}}
    assert "2: No rank, for lack of two values: fast." in result.stderr


def test_a_result_folder_is_ranked_by_measure(cli, finished):
    assert set(json.loads(cli("rank", finished.out, "--by", "context", "--value", "idi_percent", "--json").stdout)) == {
        "baseline",
        "hyperparameters",
        "label_bias",
    }
    assert "mix several measures" in cli("rank", finished.out, "--by", "context", "--value", "value").stderr


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (LONG, ["--by", "metod"], "Did you mean 'method'?"),
        (LONG.assign(time=1.5), [], "name the column of groups with --by"),
        (LONG.assign(time=1.5), ["--by", "method"], "Name the column to rank with --value"),
        (LONG, ["--by", "run", "--value", "method"], "must hold finite numbers, but has 'slow'"),
        (LONG.assign(score=np.inf), ["--by", "method"], "inf"),
        (WIDE.head(1), [], "at least two values"),
        (WIDE, ["--variant", "clasic"], "Did you mean 'classic'?"),
    ],
)
def test_bad_input(table, arguments, message, rank):
    result = rank(table, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_published_values(cli, shared):
    path = shared / "data/published/contexts_matter_cells.csv.gz"
    ranks = json.loads(
        cli("rank", path, "--by", "context", "--value", "idi_pct", "--within", "dataset", "--json").stdout
    )
    assert len(ranks) == 12
    assert ranks["adult"] == scott_knott(
        dict(list(pd.read_csv(path).query("dataset == 'adult'").groupby("context")["idi_pct"]))
    )


def test_unusable_models_are_left_out(rank):
    table = pd.concat([LONG.assign(status="ok"), LONG.assign(status="one_class", score=-9).query("method == 'fast'")])
    result = rank(table, "--by", "method", "--json")
    assert (json.loads(result.stdout), "Left out 20 rows" in result.stderr) == (RANKS, True)
