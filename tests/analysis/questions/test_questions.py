import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis import (
    ResultsError,
    compare_contexts,
    compare_landscapes,
    compare_settings,
    correlate_measures,
    find_reversals,
    harmonic_mean_p,
    rank_contexts,
    scott_knott,
    variance_shares,
)
from analysis.results.table import Conventions


def study(level, *, settings=10, replicas=1, runs=10, by_setting=0.0, by_seed=1.0, by_run=1.0, seed=0, **names):
    """Made-up results: `level(row)` plus normal effects of the setting, the model and the run."""
    names = {"dataset": ["d"], "context": ["baseline", "bias"], "generator": ["a", "b"], "metric": ["m"]} | names
    numbers = {"setting": range(settings), "replica": range(replicas), "run": range(runs)}
    table = pd.DataFrame(itertools.product(*names.values(), *numbers.values()), columns=[*names, *numbers])
    random = np.random.default_rng(seed)

    def effect(*columns):
        group = table.groupby(["dataset", "context", *columns]).ngroup()
        return random.normal(size=group.max() + 1)[group]

    noise = by_setting * effect("setting") * (table["context"] != "baseline") + by_seed * effect("setting", "replica")
    levels = np.array([level(row) for row in table.itertuples()])
    return table.assign(measure="x", value=levels + noise + by_run * random.normal(size=len(table)), status="ok")


def ranks_of(table, **options):
    return rank_contexts(table, "x", resamples=0, **options).set_index(["context", "generator"])["rank"].to_dict()


def test_counts_against_the_baseline_average_ranks_over_metrics():
    levels = {("up", "m"): 2, ("up", "n"): 2, ("down", "m"): -1, ("mixed", "m"): -1, ("mixed", "n"): 1}
    table = study(
        lambda row: levels.get((row.context, row.metric), 0),
        by_seed=0,
        by_run=0,
        dataset=["d", "e", "f"],
        context=["baseline", "up", "down", "mixed"],
        metric=["m", "n"],
    )
    verdicts = ["better", "equal", "worse", "unranked"]
    counts = compare_contexts(table, "x").set_index("context")[verdicts]
    assert counts.T.to_dict("list") == {"up": [6, 0, 0, 0], "down": [0, 0, 6, 0], "mixed": [0, 6, 0, 0]}
    assert compare_contexts(table, "x", higher_is_better=False)["worse"].tolist() == [6, 0, 0]
    gap = table[(table["dataset"] != "f") | (table["context"] != "baseline")]
    assert compare_contexts(gap, "x").set_index("context").loc["up", verdicts].tolist() == [4, 0, 0, 2]
    with pytest.raises(ResultsError, match="no context 'other'"):
        compare_contexts(table, "x", baseline="other")


@pytest.mark.parametrize("unit", ["model", "run"])
def test_ranks_are_those_of_model_means_or_of_runs(unit):
    table = study(lambda row: 0.5 * (row.generator == "a") + (row.context == "bias"), by_run=6, runs=100, seed=3)
    values = table.groupby(["context", "generator", "setting", *["run"] * (unit == "run")])["value"].mean()
    expected = scott_knott(dict(list(values.groupby(["context", "generator"]))))
    assert ranks_of(table, unit=unit) == expected
    assert ranks_of(Conventions(unit=unit).attach_to(table)) == expected
    assert ranks_of(table.sample(frac=1, random_state=0), unit=unit) == expected
    assert ranks_of(table, unit="model") != ranks_of(table, unit="run")


def test_noise_parts_ranks_but_is_seldom_significant():
    table = study(
        lambda row: 5 * (row.context == "real"),
        dataset=range(30),
        context=["baseline", "none", "real"],
        runs=2,
        metric=["m", "n"],
    )
    counts = compare_contexts(table, "x").set_index("context")
    assert counts.loc["none", ["better", "worse"]].sum() > 30
    assert counts.loc["none", ["significantly_better", "significantly_worse"]].sum() <= 6
    assert counts.loc["real", ["significantly_better", "untested"]].tolist() == [60, 0]


@pytest.mark.parametrize("settings", [1, 3])
def test_too_few_models_are_untested_however_many_runs_they_have(settings):
    counts = compare_contexts(study(lambda row: 50 * (row.context == "bias"), settings=settings, runs=30), "x")
    assert counts[["better", "significantly_better", "untested"]].to_numpy().tolist() == [[2, 0, 2]]


def test_a_case_with_no_rows_counts_as_unranked_and_one_model_can_show_a_reversal():
    table = study(lambda row: 50 * ((row.context == "bias") == (row.generator == "a")), settings=1)
    assert compare_contexts(table.query("context != 'bias' or generator != 'b'"), "x")["unranked"].tolist() == [1]
    assert find_reversals(table, "x")["p"].isna().tolist() == [True]


def test_equal_medians_are_ordered_by_their_means():
    for generators in (["a", "b"], ["b", "a"]):
        table = study(
            lambda row: row.generator == "a" and row.setting < 4,
            by_seed=0,
            by_run=0,
            generator=generators,
            context=["c"],
        )
        assert ranks_of(table) == {("c", "a"): 1, ("c", "b"): 2}


def test_conventions_set_controls_and_directions():
    table = study(lambda row: 9 * "abc".index(row.generator), context=["c"], generator=["a", "b", "c"])
    Conventions(controls=["c"], lower_is_better=[["", "", "m", "x"]]).attach_to(table)
    assert ranks_of(table[table["run"] < 5]) == {("c", "a"): 1, ("c", "b"): 2, ("c", "c"): None}


def test_unusable_models_can_be_left_out():
    table = study(lambda row: 9 * (row.context == "bias"), generator=["a"])
    table.loc[(table["context"] == "bias") & (table["setting"] < 7), ["status", "value"]] = "one_class", -50
    assert [ranks_of(table, usable_only=each)["bias", "a"] for each in (False, True)] == [2, 1]


def test_stability_resamples_models_so_that_more_runs_do_not_inflate_it():
    def stability(gap, runs):
        table = study(
            lambda row: gap * (row.context == "bias"),
            runs=runs,
            by_run=0.1,
            settings=6,
            generator=["a"],
            dataset=range(12),
        )
        return rank_contexts(table, "x", unit="run", resamples=60)["stability"].mean()

    assert stability(gap=50, runs=3) == 1
    assert stability(gap=0, runs=100) == pytest.approx(stability(gap=0, runs=3), abs=0.1)
    assert stability(gap=0, runs=100) < 0.85


def test_with_one_model_per_context_runs_are_ranked_and_stability_is_unknown():
    ranks = rank_contexts(study(lambda row: 9 * (row.generator == "a"), settings=1), "x")
    assert set(ranks["unit"]) == {"run"}
    assert ranks["rank"].notna().all()
    assert ranks["stability"].isna().all()


def test_settings_are_tested_as_scipy_would_beside_the_control():
    table = study(lambda row: 0, by_setting=3, by_seed=0.2, generator=["a"])
    tests = compare_settings(table, "x").set_index("context")
    for context, rows in table.groupby("context"):
        groups = [group for _, group in rows.groupby("setting")["value"]]
        p_values = [stats.mannwhitneyu(a, b, method="asymptotic").pvalue for a, b in itertools.combinations(groups, 2)]
        assert tests.loc[context, "hmp"] == pytest.approx(stats.hmean(p_values))
        assert tests.loc[context, "p"] == pytest.approx(harmonic_mean_p(p_values).p)
        assert tests.loc[context, "spread"] == pytest.approx(np.std([group.mean() for group in groups], ddof=1))
    assert (
        tests.loc["bias", ["control_p", "control_spread"]].tolist() == tests.loc["baseline", ["p", "spread"]].tolist()
    )
    assert set(tests["unit"]) == {"run"}


def test_with_replicas_seed_noise_no_longer_passes_for_a_difference_of_settings():
    table = study(lambda row: 0, settings=4, replicas=6, by_run=0.3, generator=["a"], dataset=range(25))
    by_model, by_run = (compare_settings(table, "x", unit=unit) for unit in ("model", "run"))
    assert set(by_model["unit"]) == {"model"}
    assert (by_model["p"] < 0.05).mean() <= 0.1
    assert (by_run["p"] < 0.05).mean() > 0.8


def test_variance_components_are_recovered():
    options = {"by_setting": 2, "by_seed": 1, "by_run": 3, "runs": 6, "generator": ["a"]}
    for replicas, source in ((3, "replicas"), (1, "baseline")):
        shares = variance_shares(study(lambda row: 0, settings=1500, replicas=replicas, **options), "x").set_index(
            "context"
        )
        columns = ["setting_share", "seed_share", "run_share"]
        assert shares.loc["bias", columns].tolist() == pytest.approx([4 / 14, 1 / 14, 9 / 14], abs=0.03)
        assert shares.loc["baseline", columns].tolist() == pytest.approx([0, 0.1, 0.9], abs=0.03)
        assert shares.loc["bias", "variance"] == pytest.approx(14, rel=0.06)
        assert shares["seed_from"].tolist() == ["settings", source]


def test_variance_by_hand_when_runs_share_their_seeds():
    # Models at 0 and 2, and run effects of -3 and 3 that both share: variances of 2 and 18.
    table = study(
        lambda row: 2 * row.setting + 6 * row.run - 3, settings=2, runs=2, by_seed=0, by_run=0, context=["bias"]
    )
    row = variance_shares(table, "x").iloc[0]
    assert (row["variance"], row["run_share"]) == pytest.approx((20, 0.9))
    assert row[["setting_share", "seed_share"]].isna().all()


def test_a_planted_reversal_is_found_and_noise_is_not_significant():
    def level(row):
        return 3 * (row.dataset == 0 and (row.generator == "a") == (row.context == "bias"))

    found = find_reversals(study(level, dataset=range(40), by_seed=0.1), "x")
    assert len(found) > 5
    (planted,) = found[found["adjusted_p"] < 0.05].to_dict("records")
    assert [planted[key] for key in ("dataset", "first", "first_leads_in", "second", "second_leads_in")] == [
        "0",
        "b",
        "baseline",
        "a",
        "bias",
    ]
    assert (planted["first_lead"], planted["second_lead"]) == pytest.approx((3, 3), abs=0.4)
    by_metric = study(level, dataset=[0]).rename(columns={"generator": "metric", "metric": "generator"})
    assert find_reversals(by_metric, "x", of="metric", higher_is_better=False)["first"].tolist() == ["a"]
    assert find_reversals(study(lambda row: 9 * (row.generator == "a")), "x").empty


def test_pooled_and_within_correlations_can_disagree():
    table = study(lambda row: 100 * row.dataset, dataset=range(6), generator=["a"], context=["c"], by_run=0.01)
    level = 100 * table["dataset"]
    wide = table.drop(columns=["measure", "value"]).assign(
        adequacy=table["value"], idi_percent=2 * level - table["value"]
    )
    (row,) = correlate_measures(wide).to_dict("records")
    means = wide.groupby(["dataset", "setting"])[["adequacy", "idi_percent"]].mean()
    assert (row["values"], row["rho"]) == (60, pytest.approx(stats.spearmanr(means).statistic))
    assert (row["band"], row["within_rho"], row["within_groups"]) == ("very strong", pytest.approx(-1), 6)
    assert correlate_measures(wide, unit="run")["values"].tolist() == [600]


def test_landscapes_by_hand():
    table = study(
        lambda row: 1 + 2 * row.setting + 10 * (row.context == "bias"), settings=2, by_seed=0, by_run=0, generator=[""]
    )
    rows = compare_landscapes(table, "x").set_index("context")
    assert rows.loc["baseline", ["mean", "cv_percent", "change", "cliffs_delta"]].tolist() == [2, 50, 0, 0]
    assert rows.loc["bias", ["models", "mean", "change", "magnitude"]].tolist() == [2, 12, 10, "large"]
    assert rows.loc["bias", "deviation"] == pytest.approx(np.sqrt(2))


@pytest.mark.parametrize(
    "question", [rank_contexts, compare_settings, compare_landscapes, variance_shares, find_reversals]
)
def test_every_question_takes_a_bare_table_and_one_with_no_defined_value(question):
    bare = pd.DataFrame({"generator": ["a", "a", "b", "b"], "x": [1, 2, 3, 4]})
    assert "dataset" in question(bare, "x")
    assert question(bare.assign(x=np.nan), "x").empty
    with pytest.raises(ResultsError, match=r"no measure 'y'\. They have: x"):
        question(bare, "y")


def test_the_published_values_give_the_documented_correlations_and_counts(shared):
    cells = pd.read_csv(shared / "data/published/contexts_matter_cells.csv.gz")
    expected = pd.read_csv(shared / "data/published/contexts_matter_rq4_spearman_recomputed.csv")
    both = correlate_measures(cells, y="idi_pct").merge(expected, on=["context", "metric"])
    assert len(both) == 15
    np.testing.assert_allclose(both["rho"], both["spearman_raw"], atol=1e-3)
    counts = compare_contexts(cells, "idi_pct").set_index("context")
    assert counts[["better", "equal", "worse"]].sum(axis=1).tolist() == [36] * 3


def test_models_with_more_runs_do_not_count_for_more():
    """Under the bias, `a` is low on the three models that got all 30 runs, and high on the seven that got 5."""

    def level(row):
        return 0 if (row.context, row.generator) != ("bias", "a") else -10 if row.setting < 3 else 10

    full = study(level, runs=30, by_seed=0)
    stopped = full[(full["setting"] < 3) | (full["run"] < 5)]
    for unit in ("model", "run"):
        assert ranks_of(stopped, unit=unit)["bias", "a"] == ranks_of(full, unit=unit)["bias", "a"] == 1
        described = compare_landscapes(stopped, "x", unit=unit).set_index(["context", "generator"])
        assert described.loc[("bias", "a"), "mean"] == pytest.approx(4, abs=0.4)
    # A repeated run is no evidence, so a test has only the five that every model has.
    tests = [rank_contexts(each, "x", unit="run", resamples=0)["p"] for each in (stopped, full[full["run"] < 5])]
    pd.testing.assert_series_equal(*tests)
    assert ranks_of(stopped, unit="run", variant="classic") == ranks_of(
        full[full["run"] < 5], unit="run", variant="classic"
    )


def test_variance_shares_hold_when_noisy_models_have_more_runs():
    table = study(lambda row: 0, settings=400, runs=30, by_seed=2, by_run=0, context=["baseline"], generator=["a"])
    is_noisy = table["setting"] % 2 == 0
    table["value"] += np.where(is_noisy, 3, 1) * np.random.default_rng(1).normal(size=len(table))
    full, stopped = (variance_shares(each, "x").iloc[0] for each in (table, table[is_noisy | (table["run"] < 5)]))
    assert stopped["run_share"] == pytest.approx(full["run_share"], abs=0.02)
    assert stopped["variance"] == pytest.approx(4 + 5, rel=0.1)
