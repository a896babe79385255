import itertools
import math

import numpy as np
import pytest
from scipy import stats

from analysis.statistics import VARIANTS, scott_knott
from analysis.statistics.moments import Moments
from analysis.statistics.scott_knott import _final_segments, _Variant, classic_lambda

every_variant = pytest.mark.parametrize("variant", VARIANTS)


def random_groups(seed, *, most_values=40, whole=False):
    random = np.random.default_rng(seed)
    groups = {
        f"g{index}": random.normal(random.normal(0, 0.4), random.uniform(0.5, 2), random.integers(2, most_values))
        for index in range(random.integers(2, 10))
    }
    return {name: np.round(2 * values) for name, values in groups.items()} if whole else groups


def by_definition(groups, variant):
    """The method written out slowly, with every pair of values compared."""
    everything = np.concatenate(list(groups.values()))
    midranks = dict(zip(everything, stats.rankdata(everything) - (len(everything) + 1) / 2, strict=True))
    freedom = len(everything) - len(groups)
    mse = sum(len(values) * values.var() for values in groups.values()) / freedom

    def score(*sides):
        if variant == "nonparametric":
            ranks = [[midranks[value] for name in side for value in groups[name]] for side in sides]
            return sum(sum(side) ** 2 / len(side) for side in ranks)
        means = [[groups[name].mean() for name in side] for side in sides]
        return sum(len(side) * (np.mean(side) - np.mean(means[0] + means[1])) ** 2 for side in means)

    def differ(x, y):
        if variant == "nonparametric":
            return abs(np.sign(x[:, None] - y).mean()) >= 0.147
        variance = (len(x) * x.var() + len(y) * y.var()) / (len(x) + len(y) - 2)
        return abs(x.mean() - y.mean()) >= 0.2 * math.sqrt(variance)

    def splits(samples, best):
        if variant == "esd_v2":
            return differ(samples[0], samples[-1])
        if variant != "classic":
            return any(differ(x, y) for x, y in itertools.combinations(samples, 2))
        k = len(samples)
        between = k * np.var([x.mean() for x in samples])
        s2 = (between + freedom * mse * np.mean([1 / len(x) for x in samples])) / (k + freedom)
        return stats.chi2.sf(math.pi / (2 * (math.pi - 2)) * best / s2, k / (math.pi - 2)) < 0.05

    def divide(names):
        scores = [score(names[:cut], names[cut:]) for cut in range(1, len(names))]
        if not scores or not splits([groups[name] for name in names], max(scores)):
            return [names]
        cut = 1 + np.isclose(scores, max(scores), rtol=1e-12, atol=0).argmax()
        return divide(names[:cut]) + divide(names[cut:])

    if variant == "nonparametric":
        order = sorted(groups, key=lambda name: np.median(groups[name]))[::-1]
    else:
        order = sorted(groups, key=lambda name: -groups[name].mean())
    return [(name, rank) for rank, names in enumerate(divide(order), 1) for name in names]


@every_variant
def test_alike_groups_share_a_rank_and_the_best_comes_first(variant):
    groups = {"low": [1, 2, 3], "high": [21, 22, 23], "also low": [3, 2, 1], "middle": [11, 12, 13, 12]}
    ranks = scott_knott(groups, variant=variant)
    assert ranks == {"high": 1, "middle": 2, "low": 3, "also low": 3}
    assert list(ranks.values()) == [1, 2, 3, 3]
    reverse = scott_knott(groups, variant=variant, higher_is_better=False)
    assert reverse == {"low": 1, "also low": 1, "middle": 2, "high": 3}


def test_classic_worked_example():
    # Means 5 and 2 give B = 4.5. MSE = 1 with v = 4, so s2 = (4.5 + 4 / 3) / 6 and lambda = 6.369.
    groups = {"a": np.array([4.0, 5, 6]), "b": np.array([1.0, 2, 3])}
    assert classic_lambda(Moments.of(list(groups.values())), 0, 2) == pytest.approx(6.3688, abs=1e-4)
    # Its tail, with 1.75 degrees of freedom, is 0.03.
    assert scott_knott(groups, variant="classic") == {"a": 1, "b": 2}
    assert scott_knott(groups, variant="classic", alpha=0.01) == {"a": 1, "b": 1}


def test_v2_misses_a_narrow_pair_between_wide_extremes():
    groups = {"a": [-97, 103], "b": [1.9, 2.1], "c": [0.9, 1.1], "d": [-100, 100]}
    assert set(scott_knott(groups, variant="esd_v2").values()) == {1}
    assert scott_knott(groups, variant="parametric") == {"a": 1, "b": 1, "c": 2, "d": 2}


@pytest.mark.parametrize(("ones", "ranks"), [(146, 1), (147, 2)])
def test_a_delta_at_the_limit_splits(ones, ranks):
    assert max(scott_knott({"a": [0, 0], "b": [1] * ones + [0] * (1000 - ones)}).values()) == ranks


def test_the_leftmost_of_equal_cuts_wins():
    # Neighbours are 0.14 deviations apart, and the ends 0.28.
    groups = {"a": [-0.6, 1.4], "b": [-0.8, 1.2], "c": [-1.0, 1.0]}
    assert scott_knott(groups, variant="parametric") == {"a": 1, "b": 2, "c": 2}


def test_equal_medians_are_taken_in_reverse_input_order():
    better, worse = [0, 0, 0, 1, 1], [0, 0, 0, 0, 0]
    assert scott_knott({"worse": worse, "better": better}) == {"better": 1, "worse": 2}
    assert scott_knott({"better": better, "worse": worse}) == {"worse": 1, "better": 2}


@every_variant
@pytest.mark.parametrize("value", [0, 0.1, 1 / 3, 1e300, -7e-300])
def test_equal_constant_groups_share_a_rank_whatever_their_sizes(variant, value):
    groups = {f"g{size}": [value] * size for size in (2, 3, 7, 10, 49, 6, 11)}
    assert scott_knott(groups, variant=variant) == dict.fromkeys(groups, 1)
    above = 2 * abs(value) or 1
    ranks = scott_knott(groups | {"above": [above] * 4}, variant=variant)
    assert ranks == {"above": 1} | dict.fromkeys(groups, 2)


@every_variant
def test_one_group_has_rank_one(variant):
    assert scott_knott({"only": [1, 2]}, variant=variant) == {"only": 1}


@every_variant
@pytest.mark.parametrize(("most_values", "whole"), [(40, False), (40, True), (700, False)])
def test_follows_the_definition_on_unequal_groups(variant, most_values, whole):
    for seed in range(25):
        groups = random_groups(seed, most_values=most_values, whole=whole)
        assert list(scott_knott(groups, variant=variant).items()) == by_definition(groups, variant)


@every_variant
def test_the_order_of_groups_and_values_does_not_matter(variant):
    random = np.random.default_rng(0)
    for groups in map(random_groups, range(40)):
        shuffled = {name: random.permutation(groups[name]) for name in random.permutation(list(groups))}
        assert scott_knott(shuffled, variant=variant) == scott_knott(groups, variant=variant)


@every_variant
@pytest.mark.parametrize(("scale", "offset"), [(3, 1e6), (1e200, 0), (1e-200, 0)])
def test_units_do_not_matter(variant, scale, offset):
    for groups in map(random_groups, range(15)):
        rescaled = {name: scale * values + offset for name, values in groups.items()}
        assert scott_knott(rescaled, variant=variant) == scott_knott(groups, variant=variant)


def test_nonparametric_ranks_survive_any_increasing_rescaling():
    # Odd sizes: the median of an even count is an average, which a curve can move past another group's.
    random = np.random.default_rng(0)
    for _ in range(40):
        groups = {f"g{index}": random.normal(index / 5, 1, 21) for index in range(8)}
        assert scott_knott({name: np.exp(3 * values) for name, values in groups.items()}) == scott_knott(groups)


def test_classic_splits_alike_groups_at_about_the_rate_alpha():
    studies = np.random.default_rng(0).normal(size=(1500, 6, 10))
    split = [2 in scott_knott(dict(zip("abcdef", study, strict=True)), variant="classic").values() for study in studies]
    assert np.mean(split) == pytest.approx(0.05, abs=0.02)


def test_thousands_of_lopsided_cuts_need_no_recursion():
    # Every cut scores the same, so each takes one group off the left.
    splits = _Variant(list(range(2000)), lambda *_: True, lambda a, b: [0.0] * (b - a - 1))
    assert _final_segments(splits) == [[group] for group in range(2000)]


@every_variant
def test_two_thousand_groups(variant):
    groups = {f"g{index}": [10 * index, 10 * index + 1] for index in range(2000)}
    assert scott_knott(groups, variant=variant) == {f"g{index}": 2000 - index for index in range(2000)}


def test_large_groups_need_no_table_of_pairs():
    values = np.random.default_rng(0).normal(size=(3, 200_000))
    assert scott_knott({"a": values[0], "b": values[1], "c": values[2] + 1}) == {"c": 1, "a": 2, "b": 2}


@every_variant
def test_the_input_is_left_alone(variant):
    values = np.array([3.0, 1.0, 2.0])
    scott_knott({"a": values, "b": [5, 4]}, variant=variant, higher_is_better=False)
    scott_knott({"a": values, "b": [5, 4]}, variant=variant)
    assert values.tolist() == [3, 1, 2]


@pytest.mark.parametrize(
    ("groups", "settings", "message"),
    [
        ({}, {}, "at least one group"),
        ({"a": [1, 2], "b": []}, {}, "Group 'b' is empty"),
        ({"a": [1, 2], "b": [1]}, {}, "Group 'b' has one value"),
        ({"a": [1, math.nan]}, {}, "Group 'a' holds NaN"),
        ({"a": [1, math.inf]}, {}, "Group 'a' holds an infinite value"),
        ({"a": ["x", "y"]}, {}, "Group 'a' must hold numbers"),
        ({"a": [[1, 2], [3, 4]]}, {}, "Group 'a' must be a flat list"),
        ({"a": [1, 2]}, {"variant": "np"}, "'np'. Choose from: nonparametric"),
        ({"a": [1, 2]}, {"alpha": 5}, "alpha must lie between 0 and 1, not 5"),
    ],
)
def test_bad_input_is_refused_with_its_cause(groups, settings, message):
    with pytest.raises(ValueError, match=message):
        scott_knott(groups, **settings)
