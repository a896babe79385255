import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis.questions.intervals import estimate
from analysis.statistics.importance import parameter_importance
from analysis.statistics.pareto import dominators, spread_out


def test_one_model_or_one_run_gives_the_t_interval():
    values = np.array([1.0, 4, 2, 8])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    for table in (values[None], values[:, None]):
        assert estimate(table) == pytest.approx((3.75, (high - low) / 2))


@pytest.mark.parametrize(("runs", "documented"), [(3, 0.9), (8, 0.95)])
def test_intervals_cover_when_models_share_the_seeds_of_their_runs(runs, documented):
    random = np.random.default_rng(0)
    tables = (
        random.normal(size=(1000, 10, 1)) + random.normal(size=(1000, 1, runs)) + random.normal(size=(1000, 10, runs))
    )
    covered = [abs(mean) <= margin for mean, margin in map(estimate, tables)]
    assert np.mean(covered) == pytest.approx(documented, abs=0.025)
    assert np.mean([abs(mean) <= margin for mean, margin in map(estimate, tables.mean(axis=2, keepdims=True))]) < 0.9


def test_the_front_and_its_knee():
    points = np.array([[9.0, 0], [8.9, 1], [8, 9], [0, 10], [8, 9], [7, 9]])
    assert dominators(points, points).tolist() == [0, 0, 0, 0, 0, 2]
    assert [spread_out(points[:5], most) for most in (2, 3, 9)] == [[0, 3], [0, 2, 3], [0, 1, 2, 3]]


def test_importance_finds_the_causes_and_none_in_noise():
    random = np.random.default_rng(0)
    parameters = pd.DataFrame(random.random((80, 4)), columns=list("abcd")).assign(kind=random.choice(["x", "y"], 80))
    noise, models = pd.Series(random.normal(size=80)), pd.Series(range(80))
    found = parameter_importance(parameters, 8 * parameters["b"] + 3 * (parameters["kind"] == "x") + noise / 2, models)
    assert list(found.losses.index[:2]) == ["b", "kind"]
    assert found.explained > 0.7 > 0.1 > parameter_importance(parameters, noise, models).explained
    assert parameter_importance(parameters[:9], noise[:9], models[:9]) is None
