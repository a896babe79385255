import itertools
import math

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from analysis.statistics import autocorrelation, correlation_length, fitness_distance_correlation, spearman
from analysis.statistics.correlation import band
from analysis.statistics.landscape import nearest_distances, row_autocorrelations, row_correlations

CUBE = np.array(list(itertools.product((0, 1), repeat=4)))


def test_spearman_worked_example():
    # Rank differences 0, 1, 1, 0 give 1 - 6 * 2 / 60. With two degrees of freedom, p = 1 - |rho|.
    result = spearman([1, 2, 3, 4], [10, 300, 20, 4000])
    assert (result.rho, result.p, result.band) == (pytest.approx(0.8), pytest.approx(0.2), "strong")


@pytest.mark.parametrize("decimals", [0, 9])
def test_spearman_agrees_with_scipy_and_ignores_increasing_rescaling(decimals):
    random = np.random.default_rng(0)
    for size in (8, 30, 500):
        x = random.normal(size=size).round(decimals)
        y = random.normal(-x).round(decimals)
        result = spearman(x, y)
        assert (result.rho, result.p) == pytest.approx(tuple(stats.spearmanr(x, y)), rel=1e-9, abs=0)
        assert spearman(np.exp(x), y**3) == result


def test_a_perfect_rank_correlation_has_p_zero():
    result = spearman([1, 2, 3], [9, 4, 1])
    assert (result.rho, result.p, result.band) == (-1, 0, "very strong")


@pytest.mark.parametrize(("x", "y"), [([1, 2, 3], [0.1] * 3), ([1], [2])])
def test_spearman_is_undefined_without_variation(x, y):
    result = spearman(x, y)
    assert math.isnan(result.rho)
    assert math.isnan(result.p)
    assert result.band is None


@pytest.mark.parametrize(
    ("name", "lowest", "highest"),
    [
        ("negligible", 0, 0.094),
        ("weak", 0.096, 0.394),
        ("moderate", 0.396, 0.694),
        ("strong", 0.696, 0.894),
        ("very strong", 0.896, 1),
    ],
)
def test_bands_follow_the_rounded_figure(name, lowest, highest):
    assert band(lowest) == band(highest) == band(-highest) == name


def test_onemax_guides_perfectly_and_its_opposite_misleads():
    assert fitness_distance_correlation(CUBE, CUBE.sum(axis=1), [[1, 1, 1, 1]]) == pytest.approx(-1)
    assert fitness_distance_correlation(CUBE, CUBE.sum(axis=1), [[0, 0, 0, 0]]) == pytest.approx(1)


def test_distance_counts_differing_positions_to_the_nearest_optimum():
    points, optima = [[0, 0, 0], [0, 9, 0], [5, 5, 1], [7, 7, 7]], [[0, 0, 0], [5, 5, 5]]
    assert nearest_distances(points, optima).tolist() == [0, 1, 1, 3]
    # The products of the deviations add up to -3, and their squares to 2 and 4.75.
    assert fitness_distance_correlation(points, [3, 2, 2, 1], optima) == pytest.approx(-3 / math.sqrt(2 * 4.75))


def test_fdc_is_undefined_without_variation():
    assert math.isnan(fitness_distance_correlation(CUBE, [0.1] * 16, [[1, 1, 1, 1]]))
    assert math.isnan(fitness_distance_correlation(CUBE, np.arange(16), CUBE))
    assert math.isnan(fitness_distance_correlation([[0, 1]], [3], [[1, 1]]))


@pytest.mark.parametrize(
    "values",
    [(0, 1), (0, 255), (0, 256), (-128, 128), (-1, 255), (0, 0.5, -0.0), (0, 2**32), (1e300, -1e300)],
)
@pytest.mark.parametrize(("rows", "columns"), [(700, 14), (20, 600)])
def test_distances_agree_with_scipy(values, rows, columns):
    points, optima = np.random.default_rng(0).choice(values, size=(2, rows, columns))
    expected = np.rint(columns * cdist(points, optima, "hamming").min(axis=1))
    assert nearest_distances(points, np.asfortranarray(optima)).tolist() == expected.tolist()


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_row_correlations_agree_with_scipy(scale):
    a, b = np.random.default_rng(0).normal(size=(2, 6, 30))
    expected = stats.pearsonr(a, b, axis=1).statistic
    a[2], b[4], expected[[2, 4]] = 0.1, 0, math.nan
    assert row_correlations(scale * a, scale * b) == pytest.approx(expected, nan_ok=True)


def test_walk_worked_example():
    # Deviations -2 ... 2 have variance 2. Their products add up to 4 at lag 1, and to -1 at lag 2.
    walk = [1, 2, 3, 4, 5]
    assert autocorrelation(walk) == pytest.approx(4 / 4 / 2)
    assert autocorrelation(walk, lag=2) == pytest.approx(-1 / 3 / 2)
    assert correlation_length(walk) == pytest.approx(1 / math.log(2))
    assert correlation_length(walk, lag=2) == pytest.approx(1 / math.log(6))


def test_the_ends_of_the_correlation_length():
    assert correlation_length([1, 2, 3]) == 0
    assert correlation_length([0, 1] * 5) == math.inf
    wave = np.sin(np.linspace(0, 2 * np.pi, 100))
    assert autocorrelation(wave) > 1
    assert correlation_length(wave) == math.inf


@pytest.mark.parametrize("walk", [[0.1] * 7, [4]])
def test_a_walk_without_variation_is_undefined(walk):
    assert math.isnan(autocorrelation(walk))
    assert math.isnan(correlation_length(walk))


def test_row_autocorrelations_treat_each_walk_alone_in_any_unit():
    walk = np.random.default_rng(0).integers(-3, 4, size=50).cumsum()
    found = row_autocorrelations([walk, np.ones(50), 1e12 - walk, 1e-200 * walk], 3)
    r = autocorrelation(walk, lag=3)
    assert found == pytest.approx([r, math.nan, r, r], rel=1e-12, nan_ok=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: spearman([1, 2], [1, 2, 3]), "x and y must have the same length, not 2 and 3"),
        (lambda: spearman([1, math.nan], [1, 2]), "x holds NaN"),
        (lambda: correlation_length([]), "walk is empty"),
        (lambda: correlation_length([1, math.inf]), "walk holds an infinite value"),
        (lambda: correlation_length([1, 2, 3], lag=3), "below the length of the walk, 3, not 3"),
        (lambda: correlation_length([1, 2, 3], lag=0), "at least 1, not 0"),
        (lambda: correlation_length([1, 2, 3], lag=1.5), "whole number"),
        (lambda: fitness_distance_correlation(CUBE, [1, 2], CUBE), "same length, not 16 and 2"),
        (lambda: fitness_distance_correlation([[0]], [math.nan], [[0]]), "fitness holds NaN"),
        (lambda: fitness_distance_correlation([[0]], [1], []), "optima is empty"),
        (lambda: nearest_distances(CUBE, [1, 1, 1, 1]), "optima must be a table"),
        (lambda: nearest_distances(CUBE, [[1, 1]]), "same number of columns, not 4 and 2"),
        (lambda: nearest_distances([[1, 1], [1]], [[1, 1]]), "points must hold numbers only, as a table"),
        (lambda: row_correlations([[1, 2]], [[1, 2, 3]]), "same shape"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
