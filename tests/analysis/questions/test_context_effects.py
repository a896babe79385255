import pandas as pd
import pytest
from scipy import stats

from analysis.questions.context_effects import context_effects


def test_a_dataset_with_one_model_does_not_cost_the_others_their_interval():
    values = {("a", "baseline"): [1, 2, 4], ("a", "biased"): [7, 9, 9], ("b", "baseline"): [3], ("b", "biased"): [4, 5]}
    same = {"model": "m", "experiment": "e", "variant": "", "replica": 0, "generator": "g", "metric": "none"}
    rows = pd.DataFrame(
        same | {"dataset": dataset, "context": context, "setting": setting, "value": value}
        for (dataset, context), own in values.items()
        for setting, value in enumerate(own)
    )
    (effect,) = context_effects(rows, "baseline").itertuples()
    welch = stats.ttest_ind([7, 9, 9], [1, 2, 4], equal_var=False)
    assert (effect.models, effect.low, effect.high) == pytest.approx((3, *welch.confidence_interval()))
    assert effect.left_out == "b"
    without_reference = rows.query("dataset == 'a' or context == 'biased'")
    assert context_effects(without_reference, "baseline")["left_out"].tolist() == ["b"]
    two_kinds = rows.assign(model=rows["dataset"], dataset="d")
    assert context_effects(two_kinds, "baseline")["left_out"].tolist() == ["d / b"]
