"""The tables behind the published replications, on rows whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.replications import ORIGINAL, table

NAMES = {"dataset": "d", "model": "m", "context": "baseline", "variant": "", "generator": "g", "status": "ok"}


def rows(kind, metric, values, measure="x", over="run", **names):
    numbers = {"setting": 0, "run": 0, "step": np.nan} | {over: range(len(values))}
    own = {"kind": kind, "experiment": kind, "metric": metric, "measure": measure, "value": values}
    return pd.DataFrame(NAMES | numbers | own | names)


def with_margin(values):
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return pytest.approx([np.mean(values), (high - low) / 2])


@pytest.mark.parametrize(("over", "words"), [("run", "3 runs"), ("setting", "3 models")])
def test_a_difference_is_paired_with_the_reference_and_has_its_t_interval(over, words):
    ours, reference = np.array([0.9, 0.5, 0.75]), np.array([0.8, 0.45, 0.6])
    both = [
        rows("prioritisation", "deeplogic", ours, over=over),
        rows("prioritisation", "deepgini", reference, over=over)[::-1],
    ]
    found = table(pd.concat(both), ["x"]).set_index("metric").loc["deeplogic"]
    assert (found["over"], found["against"]) == (words, "deepgini")
    assert [found["mean"], found["margin"]] == with_margin(ours)
    assert [found["difference"], found["difference_margin"]] == with_margin(ours - reference)


def test_unusable_models_and_false_alarms_stay_out_of_a_detectors_mean():
    parts = [
        rows("ood", "msp", values, over="setting", generator=name, status=["ok", "ok", "chance"])
        for name, values in {"photos": [0.9, 1, 0], "letters": [0.7, 0.9, 0], "test": [0.5, 0.5, 0]}.items()
    ]
    found = table(pd.concat(parts), ["x"]).set_index("generator")
    assert found.loc["mean", ["mean", "margin"]].tolist() == with_margin([0.8, 0.95])
    assert (found.loc["test", "mean"], np.isnan(found.loc["test", "margin"])) == (0.5, True)


def test_over_three_datasets_each_counts_once_however_many_runs_it_has():
    values = {"a": [1.0] * 5, "b": [2.0], "c": [6.0]}
    parts = [rows("selection", "nbc", own, dataset=name) for name, own in values.items()]
    found = table(pd.concat(parts), ["x"]).set_index("dataset").loc["all"]
    assert (found["over"], [found["mean"], found["margin"]]) == ("3 datasets", with_margin([1, 2, 6]))


def test_the_original_model_counts_once_though_every_selector_records_it():
    parts = [
        rows("enhancement", metric, values, "adaptive_quality", step=step)
        for metric, final in {"km_st": [0.6, 0.9], "random": [0.5, 0.6]}.items()
        for step, values in ((0, [0.1, 0.3]), (np.nan, final))
    ]
    found = table(pd.concat(parts), ["adaptive_quality"]).set_index("metric")
    assert found.loc[ORIGINAL, ["mean", "margin"]].tolist() == with_margin([0.1, 0.3])
    assert found.loc["km_st", "difference"] == pytest.approx(0.2)
