import math

import numpy as np
import pytest
from scipy import stats

from analysis.statistics import harmonic_mean_p, pairwise_rank_sum


def test_worked_examples():
    assert harmonic_mean_p([0.1, 0.4]).hmp == pytest.approx(2 / (10 + 2.5))
    assert harmonic_mean_p([0.1, 0.4], weights=[0.1, 0.4], family_size=5).hmp == pytest.approx(0.5 / 2)


def test_the_calibration_is_stricter_than_the_raw_mean():
    assert harmonic_mean_p([0.05] * 45).p == pytest.approx(0.0727, abs=1e-4)
    assert harmonic_mean_p([0.0375] * 45).p == pytest.approx(0.05, abs=1e-4)
    assert harmonic_mean_p([1]).p == pytest.approx(0.614, abs=1e-3)


def test_the_raw_mean_agrees_with_scipy_in_any_order():
    random = np.random.default_rng(0)
    p, weights = random.uniform(size=20), random.dirichlet(np.ones(20))
    result = harmonic_mean_p(p, weights=weights)
    assert result.hmp == pytest.approx(stats.hmean(p, weights=weights))
    assert harmonic_mean_p(p[::-1], weights=weights[::-1]).p == pytest.approx(result.p)


def test_a_subset_has_the_weights_of_its_family():
    assert harmonic_mean_p([0.01, 0.2], family_size=8) == harmonic_mean_p(
        [0.01, 0.2], weights=[1 / 8] * 2, family_size=8
    )


@pytest.mark.parametrize("tiny", [1e-16, 1e-18, 1e-300, 2.0**-1060])
def test_the_far_tail_does_not_vanish(tiny):
    assert harmonic_mean_p([tiny, 1]).p == pytest.approx(2 * tiny, rel=1e-9, abs=0)


def test_a_zero_decides_unless_it_has_no_weight():
    result = harmonic_mean_p([0, 0.5])
    assert (result.hmp, result.p) == (0, 0)
    assert harmonic_mean_p([0, 0.5], weights=[0, 1]).hmp == 0.5


def test_false_positives_come_at_about_the_rate_alpha():
    results = [harmonic_mean_p(p) for p in np.random.default_rng(0).uniform(size=(4000, 45))]
    assert np.mean([result.p < 0.05 for result in results]) == pytest.approx(0.05, abs=0.01)
    assert np.mean([result.hmp < 0.05 for result in results]) > 0.06


def test_pairwise_tests_of_alike_groups_stay_within_alpha():
    studies = np.random.default_rng(0).normal(size=(1000, 10, 30))
    rejected = sum(harmonic_mean_p(pairwise_rank_sum(study)).p < 0.05 for study in studies)
    assert stats.binomtest(rejected, len(studies), 0.05, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize(
    ("p", "settings", "message"),
    [
        ([], {}, "p is empty"),
        ([math.nan], {}, "p holds NaN"),
        ([0.5, 1.5], {}, "between 0 and 1, not 1.5"),
        ([-0.1], {}, "between 0 and 1, not -0.1"),
        ([0.1, 0.2], {"weights": [1]}, "same length, not 2 and 1"),
        ([0.1, 0.2], {"weights": [-0.1, 0.5]}, "not be negative"),
        ([0.1, 0.2], {"weights": [0.5, 0.50001]}, "at most 1"),
        ([0.1, 0.2], {"weights": [0, 0]}, "more than 0"),
        ([0.1, 0.2], {"family_size": 1}, "family_size .* at least 2"),
        ([0.1, 0.2], {"family_size": 2.5}, "whole number"),
    ],
)
def test_bad_input_is_refused_with_its_cause(p, settings, message):
    with pytest.raises(ValueError, match=message):
        harmonic_mean_p(p, **settings)
