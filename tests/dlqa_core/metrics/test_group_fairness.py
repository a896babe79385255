from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from scipy import stats

from dlqa_core.base.intervals import estimate_mean, wilson_interval
from dlqa_core.experiments.group_fairness import GroupFairness
from dlqa_core.metrics.group_fairness import (
    MAIN_MEASURES,
    Grouping,
    decision_values,
    group_gaps,
    group_rates,
    worst_gap,
)
from tests.helpers import hand_set_network, run_cell, subject_of, values_of


def grouping(name, codes):
    return Grouping.of_column(name, [str(each) for each in range(max(codes) + 1)], np.array(codes))


def gaps_of(columns, selected, labels):
    groupings = [grouping(name, codes) for name, codes in columns.items()]
    return group_gaps(groupings, decision_values(np.array(selected, dtype=bool), np.array(labels)))


def by_fairlearn(measure, columns, selected, labels):
    return getattr(metrics, measure)(labels, selected, sensitive_features=pd.DataFrame(columns))


@pytest.mark.parametrize("seed", range(3))
def test_each_column_and_intersection_agrees_with_fairlearn(seed):
    random = np.random.default_rng(seed)
    columns = {name: random.integers(0, count, 1500) for name, count in (("a", 2), ("b", 3), ("c", 2))}
    labels = random.random(1500) < 0.3 + 0.1 * columns["b"]
    selected = random.random(1500) < 0.2 + 0.4 * labels + 0.1 * columns["a"] * columns["b"]
    gaps = gaps_of(columns, selected, labels)
    values = gaps.set_index(["by", "measure"])["value"]
    for measure in MAIN_MEASURES:
        expected = {
            " and ".join(names): by_fairlearn(measure, {name: columns[name] for name in names}, selected, labels)
            for size in (1, 2, 3)
            for names in combinations(columns, size)
        }
        assert values[:, measure].to_dict() == pytest.approx(expected)
        worst = min if measure.endswith("ratio") else max
        assert worst_gap(gaps, measure)["value"] == pytest.approx(worst(expected.values()))


def test_a_group_of_under_30_rows_is_marked_and_counts_only_if_no_two_are_larger():
    selected = [1] * 15 + [0] * 15 + [1] * 10 + [0] * 30 + [0] * 29
    gap = worst_gap(gaps_of({"a": [0] * 30 + [1] * 40 + [2] * 29}, selected, [-1] * 99), "demographic_parity_ratio")
    assert (gap["value"], gap["too_small"], gap["note"]) == (0.5, ["a=2"], "")
    gap = worst_gap(gaps_of({"a": [0] * 70 + [1] * 29}, selected, [-1] * 99), "demographic_parity_difference")
    assert (gap["value"], gap["note"]) == (25 / 70, "no two groups have 30 rows, so all were used")


def test_a_rate_that_does_not_exist_is_null_with_its_cause():
    columns, labels = {"a": [0] * 40 + [1] * 40}, [0, 1] * 20 + [0] * 40
    gaps = gaps_of(columns, [0] * 80, labels).set_index("measure")
    assert gaps["value"].isna().tolist() == [False, True, True, True]
    assert gaps["note"].tolist() == ["", "no row is selected", *["no positive rows in a=1"] * 2]
    rates = group_rates([grouping("a", columns["a"])], decision_values(np.zeros(80, dtype=bool), np.array(labels)))
    assert rates.loc[rates["value"].isna(), ["group", "note"]].to_numpy().tolist() == [["a=1", "no positive rows"]]


@pytest.mark.parametrize("rates", [(0.4, 0.4, 0.4), (0.2, 0.5, 0.55), (0.1, 0.3)])
def test_the_intervals_hold_the_true_gap(rates):
    random, codes = np.random.default_rng(0), np.repeat(range(len(rates)), (40, 200, 90)[: len(rates)])
    truth = np.array([max(rates) - min(rates), min(rates) / max(rates)])
    held = []
    for _ in range(200):
        gaps = gaps_of({"a": codes}, random.random(len(codes)) < np.array(rates)[codes], -np.ones(len(codes)))
        held.append((gaps["low"] <= truth) & (truth <= gaps["high"]))
    assert np.mean(held, axis=0).min() >= 0.92


def test_the_interval_of_a_difference_is_newcombes():
    # Newcombe (1998), example (a), method 10: 56/70 less 48/80.
    selected = [1] * 56 + [0] * 14 + [1] * 48 + [0] * 32
    gap = gaps_of({"a": [0] * 70 + [1] * 80}, selected, [-1] * 150).iloc[0]
    assert gap[["value", "low", "high"]].tolist() == pytest.approx([0.2, 0.0524, 0.3339], abs=1e-4)


def test_single_intervals_agree_with_scipy():
    for hits, count in ((0, 10), (3, 7), (50, 50), (1, 20_000)):
        expected = stats.binomtest(hits, count).proportion_ci(0.9, method="wilson")
        assert wilson_interval(hits / count, count, 0.9) == pytest.approx(tuple(expected), abs=1e-12)
    values = np.random.default_rng(0).normal(size=9)
    assert estimate_mean(values)[1:] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_the_experiment_measures_the_test_rows(subject):
    data = subject.data
    selected = subject.model.scores(subject.model.as_inputs(data.test.inputs)).argmax(dim=1).cpu().numpy()
    columns = {"region": data.test.inputs[:, data.sensitive[0]]}
    expected = {measure: by_fairlearn(measure, columns, selected, data.test.labels) for measure in MAIN_MEASURES}
    assert values_of(run_cell(GroupFairness(), subject, None, None)) == pytest.approx(expected)


def test_the_experiment_does_not_call_a_constant_model_fair(loans):
    network = hand_set_network(loans.highest, [([[0.0] * len(loans.columns)], [1.0]), ([[1.0]], [1.0])])
    assert set(values_of(run_cell(GroupFairness(), subject_of(network, loans), None, None)).values()) == {None}
