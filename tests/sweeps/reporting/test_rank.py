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


def test_a_detectors_false_alarms_do_not_dilute_its_rank(rank):
    outliers = LONG.rename(columns={"score": "value"}).assign(experiment="ood", measure="auroc")
    alarms = outliers.assign(value=-10 * outliers["value"], generator="test", better="neither")
    both = pd.concat([outliers.assign(generator="photos", better="higher"), alarms])
    assert json.loads(rank(both, "--by", "method", "--value", "auroc", "--json").stdout) == RANKS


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


def benchmark(runs, column="dataset"):
    """`runs` gives each method's number of runs on each dataset. The methods improve, and the datasets get harder."""
    rows = [
        (method, f"d{at}", seed, 10 * gain - 100 * at + seed % 3)
        for gain, (method, counts) in enumerate(runs.items())
        for at, count in enumerate(counts)
        for seed in range(count)
    ]
    return pd.DataFrame(rows, columns=["method", column, "seed", "score"])


BY_METHOD = ["--by", "method", "--value", "score", "--json"]


@pytest.mark.parametrize("seed", range(12))
def test_no_coverage_puts_a_worse_method_ahead(seed, rank):
    random = np.random.default_rng(seed)
    runs = {name: random.choice([0, 2, 3, 30], 4) for name in ("poor", "fair", "good")}
    for counts in runs.values():
        counts[0] = random.choice([2, 30])
    table = benchmark(runs, random.choice(["dataset", "Task", "problem_id"]))
    result = rank(table.sample(frac=1, random_state=seed), *BY_METHOD)
    ranks = [each for each in map(json.loads(result.stdout).get, runs) if each]
    assert len(ranks) > 1
    assert ranks == sorted(set(ranks), reverse=True)


@pytest.mark.parametrize("variant", ["nonparametric", "classic"])
def test_datasets_count_alike_whatever_their_runs(variant, rank):
    result = rank(benchmark({"weak": [60, 3, 3], "strong": [3, 3, 60]}), *BY_METHOD, "--variant", variant)
    ranks = json.loads(result.stdout)
    assert (ranks["strong"], "count alike" in result.stderr) == (1, True)
    assert ranks["weak"] == 2 or variant == "classic"


def test_gaps_of_every_form_are_left_out_for_all(rank):
    table = benchmark({"weak": [3, 3, 3], "strong": [3, 3, 3]})
    assert not rank(table, *BY_METHOD).stderr
    table["score"] = table["score"].mask((table["method"] == "weak") & (table["dataset"] != "d0"))
    wide = table.pivot(index=["dataset", "seed"], columns="method", values="score").reset_index()
    labelled = wide.assign(dataset=wide["dataset"] + wide.pop("seed").astype(str)).rename(columns={"dataset": "name"})
    for result in (
        rank(table, *BY_METHOD),
        rank(table.dropna(), *BY_METHOD, ending="parquet"),
        rank(wide, "--value", "weak", "--value", "strong", "--json"),
        rank(labelled, "--json"),
    ):
        assert json.loads(result.stdout) == {"strong": 1, "weak": 2}
        assert "with gaps for weak. Only what they share is ranked, which leaves out d1" in result.stderr
    assert "strong does better than weak" in rank(wide[["weak", "strong"]]).stderr


def test_a_method_with_few_datasets_does_not_take_the_rest_from_the_others(rank):
    result = rank(benchmark({"weak": [3, 3, 3], "strong": [3, 3, 3], "new": [3]}), *BY_METHOD)
    assert json.loads(result.stdout) == {"strong": 1, "weak": 2, "new": None}
    assert "No rank, for sharing too little: new." in result.stderr


def test_coverage_that_cannot_be_mended_is_named(rank):
    hidden = rank(benchmark({"weak": [5], "strong": [5, 5, 5]}, "site"), *BY_METHOD)
    assert "the column 'site' unequally. Where they share it, strong does better than weak" in hidden.stderr
    assert "No two groups share any dataset" in rank(benchmark({"weak": [5], "strong": [0, 5]}), *BY_METHOD).stderr
    ring = rank(benchmark({"a": [3, 3, 0], "b": [0, 3, 3], "c": [3, 0, 3]}), *BY_METHOD)
    assert (ring.returncode, "--within dataset" in ring.stderr) == (2, True)


def test_own_results_are_ranked_on_the_models_that_all_generators_have(rank):
    table = benchmark({"weak": [4], "strong": [4, 2, 4]}, "context").rename(
        columns={"method": "generator", "seed": "run"}
    )
    table = table.assign(**dict.fromkeys(["dataset", "model", "kind", "experiment", "variant", "metric"], "x"))
    result = rank(table.assign(setting=0, replica=0, step=None), "--by", "generator", "--value", "score", "--json")
    assert json.loads(result.stdout) == {"strong": 1, "weak": 2}


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(
    "names", [["007", "7", "1.10", "1.1"], ["A", "a", "None", "NA", "?", "x.", "x"], [*"1234", "b"]]
)
def test_names_come_out_as_written(names, ending, rank):
    rows = [(name, own, 10 * at + run) for own in names for at, name in enumerate(names) for run in range(3)]
    table = pd.DataFrame(rows, columns=["method", "site", "score"])
    result = rank(table, *BY_METHOD, "--minimise", "--within", "site", ending=ending)
    assert json.loads(result.stdout) == {own: {name: at for at, name in enumerate(names, 1)} for own in names}
    assert not result.stderr
