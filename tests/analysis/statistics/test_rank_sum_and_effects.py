import itertools
import math

import numpy as np
import pytest
from scipy import stats

from analysis.statistics import coefficient_of_variation, effect_sizes, pairwise_rank_sum, rank_sum


def random_pairs():
    random = np.random.default_rng(0)
    for most_values, decimals in itertools.product((12, 60, 6000), (0, 1, 12)):
        for _ in range(4):
            m, n = random.integers(most_values // 2, most_values, 2)
            yield random.normal(0.2, 1, m).round(decimals), random.normal(0, 2, n).round(decimals)


def test_rank_sum_worked_example():
    # U = 0 lies 4.5 below its mean, with variance 9 * 7 / 12. Two of the 20 orders are as extreme.
    result = rank_sum([1, 2, 3], [4, 5, 6])
    assert result.u == 0
    assert result.p == pytest.approx(math.erfc(4 / math.sqrt(2 * 5.25)))
    assert result.p_no_continuity == pytest.approx(math.erfc(4.5 / math.sqrt(2 * 5.25)))
    assert result.p_less == pytest.approx(result.p / 2)
    assert result.p_greater == pytest.approx(1 - math.erfc(5 / math.sqrt(2 * 5.25)) / 2)
    assert result.p_exact == pytest.approx(2 / 20)


def test_rank_sum_agrees_with_scipy():
    for x, y in random_pairs():
        result = rank_sum(x, y)
        for p, settings in [
            (result.p, {}),
            (result.p_no_continuity, {"use_continuity": False}),
            (result.p_less, {"alternative": "less"}),
            (result.p_greater, {"alternative": "greater"}),
        ]:
            expected = stats.mannwhitneyu(x, y, method="asymptotic", **settings)
            assert (result.u, p) == pytest.approx(tuple(expected), rel=1e-10, abs=0)


def test_the_exact_p_needs_short_untied_samples():
    assert rank_sum(np.arange(49), [0.5]).p_exact == pytest.approx(4 / 50)
    assert rank_sum(np.arange(50), [0.5]).p_exact is None
    assert rank_sum([1, 1], [2, 3]).p_exact is None
    assert rank_sum([1, 2], [3, 4], exact=False).p_exact is None


@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 8), (300_001, 400_003)])
def test_every_p_is_one_when_all_values_are_equal(m, n):
    result = rank_sum(np.full(m, 0.1), np.full(n, 0.1))
    assert (result.p, result.p_no_continuity, result.p_less, result.p_greater) == (1, 1, 1, 1)


@pytest.mark.parametrize(("size", "decimals"), [(10, 0), (10, 9), (3000, 3)])
def test_pairwise_gives_each_pair_in_order(size, decimals):
    random = np.random.default_rng(0)
    groups = [random.normal(index / 50, 1, size + index).round(decimals) for index in range(5)]
    expected = [stats.mannwhitneyu(*pair, method="asymptotic").pvalue for pair in itertools.combinations(groups, 2)]
    assert pairwise_rank_sum(groups) == pytest.approx(expected, rel=1e-10, abs=0)
    assert pairwise_rank_sum(dict(zip("edcba", groups, strict=True))) == pytest.approx(expected)


def test_pairwise_gives_one_for_a_constant_pair_among_others():
    p = pairwise_rank_sum(np.array([[2, 2, 2], [2, 2, 2], [3, 4, 5]]))
    assert p[0] == 1
    assert p[1] == p[2] < 0.1


@pytest.mark.parametrize("decimals", [0, 9])
def test_false_positives_come_at_about_the_rate_alpha(decimals):
    studies = np.random.default_rng(0).normal(size=(600, 10, 30)).round(decimals)
    assert np.mean([pairwise_rank_sum(study) < 0.05 for study in studies]) == pytest.approx(0.05, abs=0.01)


def test_rank_methods_ignore_increasing_rescaling_and_mirror_when_swapped():
    for x, y in random_pairs():
        result, swapped = rank_sum(x, y, exact=False), rank_sum(y, x)
        assert rank_sum(np.exp(x), np.exp(y), exact=False) == result
        assert (swapped.p, swapped.p_less) == (result.p, result.p_greater)
        assert effect_sizes(np.exp(y), np.exp(x)).cliffs_delta == -effect_sizes(x, y).cliffs_delta


def test_effect_sizes_worked_example():
    # Of nine pairs x wins six, draws two and loses one. The means are 1 apart and both variances are 1.
    result = effect_sizes([2, 3, 4], [1, 2, 3])
    assert (result.a12, result.cliffs_delta, result.cohens_d) == pytest.approx((7 / 9, 5 / 9, 1))
    assert {result.a12_magnitude, result.cliffs_delta_magnitude, result.cohens_d_magnitude} == {"large"}


def test_effect_sizes_agree_with_scipy():
    for x, y in random_pairs():
        result = effect_sizes(x, y)
        assert result.a12 == pytest.approx(stats.mannwhitneyu(x, y).statistic / (len(x) * len(y)))
        assert result.cohens_d == pytest.approx(stats.ttest_ind(x, y).statistic * math.sqrt(1 / len(x) + 1 / len(y)))


@pytest.mark.parametrize(
    ("wins", "label"),
    [(146, "negligible"), (147, "small"), (329, "small"), (330, "medium"), (473, "medium"), (474, "large")],
)
def test_a_delta_limit_belongs_to_the_higher_label(wins, label):
    result = effect_sizes([0], [1] * wins + [0] * (1000 - wins))
    assert result.a12_magnitude == result.cliffs_delta_magnitude == label


@pytest.mark.parametrize(("d", "label"), [(0.19, "negligible"), (0.21, "small"), (0.5, "medium"), (-0.81, "large")])
def test_labels_of_d(d, label):
    assert effect_sizes([d - 1, d, d + 1], [-1, 0, 1]).cohens_d_magnitude == label


def test_d_between_constant_samples():
    assert effect_sizes([0.1] * 3, [0.1] * 7).cohens_d == 0
    assert effect_sizes([0.2] * 3, [0.1] * 7).cohens_d == math.inf
    assert effect_sizes([0.1] * 3, [0.2] * 7).cohens_d == -math.inf


def test_one_value_has_a_delta_but_no_d():
    result = effect_sizes([3], [1, 2, 4])
    assert result.cliffs_delta == pytest.approx(1 / 3)
    assert math.isnan(result.cohens_d)
    assert result.cohens_d_magnitude is None


def test_coefficient_of_variation():
    values = np.array([2, 4, 4, 4, 5, 5, 7, 9])  # mean 5, population deviation 2
    for scale in (1, -1, 1e200, 1e-200):
        assert coefficient_of_variation(scale * values) == pytest.approx(40)
    assert coefficient_of_variation([0.1] * 3) == coefficient_of_variation([5]) == 0
    assert math.isnan(coefficient_of_variation([0.1, 0.2, -0.1, -0.2]))
    assert math.isnan(coefficient_of_variation([0, 0]))


@pytest.mark.parametrize(
    ("bad", "cause"), [([], "is empty"), ([1, math.nan], "holds NaN"), ([-math.inf], "holds an infinite")]
)
def test_bad_samples_are_refused_by_name(bad, cause):
    for method in (rank_sum, effect_sizes):
        with pytest.raises(ValueError, match=f"y {cause}"):
            method([1, 2], bad)
    with pytest.raises(ValueError, match=f"Group 'b' {cause}"):
        pairwise_rank_sum({"a": [1, 2], "b": bad})
    with pytest.raises(ValueError, match=f"values {cause}"):
        coefficient_of_variation(bad)


def test_one_group_has_no_pairs():
    with pytest.raises(ValueError, match="at least two groups, not 1"):
        pairwise_rank_sum([[1, 2]])
