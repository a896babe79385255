import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dlqa_core.base.hamming import nearest, nearest_few, separated
from dlqa_core.experiments.fairness import Fairness
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.harness.naturalness import Naturalness, ordinary
from tests.helpers import run_fairness, values_of


def distances(points, rows):
    return (cdist(points, rows, "hamming") * points.shape[1]).round()


def one_by_one(points, separation):
    kept = []
    for at, point in enumerate(points):
        if all((point != points[each]).sum() >= separation for each in kept):
            kept.append(at)
    return kept


@pytest.mark.parametrize(("columns", "codes"), [(7, 3), (300, 2), (3, 400)])
def test_distances_agree_with_scipy(columns, codes):
    random = np.random.default_rng(0)
    points, rows = random.integers(0, codes, (900, columns)), random.integers(0, codes, (700, columns))
    every = distances(points, rows)
    assert [each.tolist() for each in nearest(points, rows)] == [
        every.argmin(axis=1).tolist(),
        every.min(axis=1).tolist(),
    ]
    assert (nearest_few(points, rows, 3) == every.argsort(axis=1, kind="stable")[:, :3]).all()


@pytest.mark.parametrize("separation", [1, 2, 3, 9])
def test_separated_points_are_those_kept_one_by_one(separation):
    points = np.random.default_rng(0).integers(0, 3, (1300, 6))
    assert np.flatnonzero(separated(points, separation)).tolist() == one_by_one(points, separation)
    assert separated(points[:0], separation).tolist() == []


def test_the_sweeps_nine_findings_are_five_when_two_columns_apart():
    found = np.array([(2, 2), (1, 2), (2, 1), (1, 3), (3, 1), (0, 3), (3, 0), (0, 4), (4, 0)])
    assert [separated(found, each).sum() for each in (1, 2)] == [9, 5]


@pytest.mark.parametrize("generator", ["aequitas", "boundary"])
def test_the_measures_of_a_run(generator, subject, checks):
    outcome = run_fairness(subject, generator, budget=Budget(checks=700), separation=2)
    table, values = subject.data, values_of(outcome)
    training, test, checked = (
        np.delete(each, table.sensitive, axis=1)
        for each in (table.train.inputs, table.test.inputs, [x for _, x, _ in checks])
    )
    first = {}
    for turn in np.flatnonzero([is_idi for *_, is_idi in checks]):
        first.setdefault(tuple(checked[turn]), turn)
    idis, found_at = np.array(list(first)), 3 * (np.array(list(first.values())) + 1)
    limit = np.sort(distances(test, training).min(axis=1))[int(0.95 * len(test)) - 1]
    to_data, kept = distances(idis, training).min(axis=1), one_by_one(idis, 2)
    natural = np.flatnonzero(to_data <= limit)[one_by_one(idis[to_data <= limit], 2)]
    assert (values["separated_idis"], values["natural_idis"]) == (len(kept), len(natural))
    assert (values["distance_to_data"], values["idi_percent_of_checks"]) == (
        np.median(to_data[kept]),
        100 * len(idis) / 700,
    )
    assert values["natural_per_1000_queries"] == 1000 * len(natural) / 2100
    for name, times in (("idis_by_queries", found_at), ("natural_idis_by_queries", found_at[natural])):
        curve = {row.step: row.value for row in outcome.rows if row.measure == name}
        assert curve == {step: (times <= step).sum() for step in (50, 100, 200, 500, 1000, 2000)}


def test_naturalness_can_be_turned_off_and_enters_no_identity(subject):
    on, off = (values_of(run_fairness(subject, "adf", naturalness=each)) for each in (True, False))
    assert off == {name: value for name, value in on.items() if "natural" not in name and name != "distance_to_data"}
    assert Fairness(naturalness=False).identity() == Fairness().identity() != Fairness(separation=2).identity()


@pytest.mark.parametrize("limit", range(4))
@pytest.mark.parametrize("separation", [1, 2, 4])
def test_the_triangle_inequality_settles_what_a_full_search_would(subject, limit, separation):
    table, naturalness = subject.data, Naturalness(subject.data)
    naturalness.limit = limit
    points = ordinary(table, np.random.default_rng(0).integers(0, np.add(table.highest, 1), (500, len(table.highest))))
    is_separated, to_data = separated(points, separation), distances(points, ordinary(table, table.train.inputs)).min(1)
    is_within, of_separated = naturalness.measure(points, is_separated)
    assert (is_within.tolist(), of_separated.tolist()) == ((to_data <= limit).tolist(), to_data[is_separated].tolist())
