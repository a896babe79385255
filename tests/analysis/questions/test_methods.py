import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis import ResultsError, compare_methods, find_reversals, rank_contexts, rank_methods
from analysis.questions.context_effects import context_effects
from analysis.results.table import observations
from analysis.statistics.friedman import friedman
from analysis.statistics.signed_rank import holm, signed_rank


def table(values, **names):
    """From each generator's values, shaped (models, runs) or (models,)."""
    rows = [
        {"generator": generator, "setting": setting, "run": run, "measure": "x", "value": value}
        for generator, own in values.items()
        for (setting, run), value in np.ndenumerate(np.reshape(own, (len(own), -1)))
    ]
    return pd.DataFrame(rows).assign(**names)


@pytest.mark.parametrize("count", [1, 5, 9, 30, 80])
@pytest.mark.parametrize("digits", [0, 9])
def test_the_signed_rank_test_is_scipys(count, digits):
    differences = np.random.default_rng(count).normal(1, 3, count).round(digits)
    assert signed_rank(differences).p == pytest.approx(stats.wilcoxon(differences).pvalue)


def test_a_few_wins_among_many_ties_are_not_significant():
    assert signed_rank([0] * 30 + [1] * 4) == (0.125, 1)


def test_holm_on_a_worked_example():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])


def test_a_pair_has_the_paired_interval_and_counts_in_the_better_direction():
    a, b = np.array([5, 7, 3, 9, 4, 8, 6.0]), np.array([4, 4, 3, 5, 6, 3, 0.0])
    (row,) = compare_methods(table({"a": a, "b": b}), "x").itertuples()
    assert (row.a, row.b, row.models, row.wins, row.ties, row.losses) == ("a", "b", 7, 5, 1, 1)
    assert (row.low, row.high) == pytest.approx(stats.ttest_rel(a, b).confidence_interval())
    assert (row.p, row.effect_size) == pytest.approx((stats.wilcoxon(a, b).pvalue, (19 - 2) / 21))
    (lower,) = compare_methods(table({"a": a, "b": b}, better="lower"), "x").itertuples()
    assert (lower.wins, lower.losses, lower.mean_difference) == (1, 5, row.mean_difference)


def test_false_alarms_stay_at_five_percent_and_intervals_cover():
    random, trials = np.random.default_rng(0), 400
    # Models differ far more than methods do, and each suits one method by chance.
    values = random.lognormal(size=(trials, 1, 15, 1)) * 5 + random.normal(size=(trials, 3, 15, 1))
    values = values + random.normal(size=(trials, 3, 15, 3))
    index = pd.MultiIndex.from_product(map(range, values.shape), names=["experiment", "generator", "setting", "run"])
    pairs = compare_methods(pd.DataFrame({"x": values.ravel()}, index).reset_index(), "x")
    assert 0.03 < (pairs["p"] < 0.05).mean() < 0.065
    assert (pairs["low"] * pairs["high"] > 0).mean() < 0.065
    assert pairs.groupby("experiment")["p"].agg(lambda own: holm(own).min() < 0.05).mean() < 0.07
    assert pairs["adjusted_p"].tolist() == holm(pairs["p"]).tolist()


def test_only_the_models_and_metrics_that_both_have_count():
    easy = table({"weak": [9, 10], "strong": [10, 12]}, dataset="easy", metric="m")
    rows = [easy, table({"strong": [1, 2], "third": [0, 0]}, dataset="hard", metric="m")]
    rows += [
        table({"weak": [99, 99]}, dataset="easy", metric="other"),
        table({"apart": [1, 2]}, dataset="easy", metric="m", experiment="e"),
    ]
    pairs = compare_methods(pd.concat(rows), "x")
    assert pairs[["a", "b", "models", "mean_difference"]].to_numpy().tolist() == [
        ["weak", "strong", 2, -1.5],
        ["strong", "third", 2, 1.5],
    ]
    assert compare_methods(pd.concat(rows), "x", by="dataset")["dataset"].tolist() == ["easy", "hard"]


def test_variants_are_rivals_and_a_repeated_method_counts_once():
    rows = pd.concat(table({"mine": [k, 2 * k], "adf": [1, 1.5]}, variant=f"k={k}") for k in (1, 3))
    assert compare_methods(rows, "x")[["a", "b"]].to_numpy().tolist() == [
        ["mine(k=1)", "mine(k=3)"],
        ["mine(k=1)", "adf"],
        ["mine(k=3)", "adf"],
    ]
    ablation = compare_methods(rows, "x", of="variant").set_index("generator")
    assert ablation["mean_difference"].to_dict() == {"mine": -3, "adf": 0}


def test_one_model_or_copies_of_it_give_no_interval():
    for values in ({"a": [[3, 4, 5]], "b": [[1, 2, 2]]}, {"a": [3] * 8, "b": [1] * 8}):
        assert compare_methods(table(values), "x")[["low", "high"]].isna().all(axis=None)


def test_detectors_are_compared_on_outliers_and_not_on_false_alarms():
    def detector(name, auroc):
        rows = table({"photos": auroc, "test": [0.5, 0.5, 0.5]}, metric=name, experiment="ood", variant="")
        return rows.assign(better=rows["generator"].map({"photos": "higher", "test": "neither"}))

    results = pd.concat([detector("knn", [0.9, 0.95, 1]), detector("msp", [0.7, 0.7, 0.7])])
    pooled = compare_methods(results, "x", of="metric").iloc[0]
    assert [pooled.mean_a, pooled.mean_b, pooled.mean_difference] == pytest.approx([0.95, 0.7, 0.25])
    apart = compare_methods(results, "x", of="metric", by="generator").set_index("generator")
    assert apart["mean_difference"].to_dict() == pytest.approx({"photos": 0.25})
    assert set(observations(results, "x", usable_only=False)["generator"]) == {"photos"}


@pytest.mark.parametrize("question", [compare_methods, rank_methods, rank_contexts, find_reversals])
def test_false_alarms_alone_are_not_silently_ranked_as_if_more_were_better(question):
    rows = table({"a": [0.1, 0.2, 0.3], "b": [0.4, 0.6, 0.8]}, better="neither")
    with pytest.warns(UserWarning, match="no better direction"):
        question(rows, "x")
    with warnings.catch_warnings(action="error"):
        question(rows, "x", higher_is_better=False)
        question(rows.assign(better="lower"), "x")


@pytest.mark.parametrize("options", [{"of": "model"}, {"by": "generator"}, {"by": ["datset"]}])
def test_bad_options_are_refused(options):
    with pytest.raises(ResultsError, match=r"must be|cannot hold"):
        compare_methods(table({"a": [1], "b": [2]}), "x", **options)


def test_friedman_is_scipys_and_the_critical_difference_is_demsars():
    values = np.random.default_rng(0).normal(np.arange(4) / 2, size=(14, 4)).round()
    rows = pd.concat(
        table({name: [each] for name, each in zip("abcd", own, strict=True)}, dataset=str(at))
        for at, own in enumerate(values)
    )
    ranks = rank_methods(rows, "x").set_index("method")
    assert ranks["p"].iloc[0] == pytest.approx(stats.friedmanchisquare(*values.T).pvalue)
    assert ranks.loc[list("abcd"), "mean_rank"].tolist() == pytest.approx(stats.rankdata(-values, axis=1).mean(axis=0))
    # Demšar (2006) has 2.569 * sqrt(4 * 5 / (6 * 14)) for this size.
    assert ranks["critical_difference"].iloc[0] == pytest.approx(1.25, abs=0.005)
    assert friedman([[1, 0]] * 4).p == 0.125


def test_a_contexts_effect_is_welchs():
    random = np.random.default_rng(0)
    here, there = random.normal(2, 3, 6), random.normal(0, 1, 9)
    rows = pd.concat(
        [table({"a": here, "only here": here + 50}, context="bias"), table({"a": there}, context="baseline")]
    )
    (effect,) = context_effects(observations(rows, "x", usable_only=True), "baseline").itertuples()
    welch = stats.ttest_ind(here, there, equal_var=False)
    assert (effect.p, effect.low, effect.high) == pytest.approx((welch.pvalue, *welch.confidence_interval()))
