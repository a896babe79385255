import copy
import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

from dlqa_core.base.draws import seed_order
from dlqa_core.base.identity import digest
from dlqa_core.generators.fairness.aequitas import add_clipped, add_renormalised
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.generators.fairness.eidig import Eidig
from dlqa_core.generators.fairness.phase import Phase
from dlqa_core.metrics.coverage.base import Metric
from tests.helpers import assert_all_are_charged, hand_set_network, run_fairness, subject_of, trained_network, values_of
from tests.plain.generators import PlainSearch, plain_fol_fuzz, targets_of

GENERATORS = list(Generator.available())
# FOL-Fuzz has a plain version of its own, with the paper's queue.
WITH_PLAIN_VERSION = ["adf", "aequitas", "eidig", "random"]
# The later ones meet the metrics in test_later_generators.py.
EARLIER = [*WITH_PLAIN_VERSION, "fol_fuzz"]
METRICS = [name for name in Metric.available() if name != "mcc"]  # which is for images


def plain_search(network, table, generator, run, **options):
    seed = digest(0, table.identity, "fairness", run)
    return PlainSearch(copy.deepcopy(network).cpu(), table, generator, seed, **options).run()


def assert_same_search(plain, checks, outcome, run):
    assert [x for owner, x, _ in checks if owner == run] == plain.checked
    values, distinct = values_of(outcome, run), len(set(map(plain.key, plain.checked)))
    assert (values["checks"], values["distinct_checks"], values["idis"]) == (
        len(plain.checked),
        distinct,
        len(plain.idis),
    )
    assert values["idi_percent"] == pytest.approx(100 * len(plain.idis) / distinct)


@pytest.mark.parametrize("generator", WITH_PLAIN_VERSION)
@pytest.mark.parametrize("budget", [{"checks": 400}, {"checks": 113}, {"seeds": 20, "local_steps": 25}], ids=str)
def test_checks_the_same_inputs_as_the_plain_version(generator, budget, subject, loans, loans_network, checks):
    outcome = run_fairness(subject, generator, runs=[0, 1], budget=Budget(**budget))
    for run in (0, 1):
        plain = plain_search(loans_network, loans, generator, run, **budget)
        assert plain.idis
        assert_same_search(plain, checks, outcome, run)


@pytest.mark.parametrize("generator", WITH_PLAIN_VERSION)
def test_global_phase_goes_on_only_in_runs_that_found_nothing(generator, arrests, arrests_network, checks):
    runs = range(60)
    outcome = run_fairness(subject_of(arrests_network, arrests), generator, runs=runs, budget=Budget(checks=20))
    found_in_time = [any([is_idi for owner, _, is_idi in checks if owner == run][:10]) for run in runs]
    assert set(found_in_time) == {True, False}
    for run in runs:
        assert_same_search(plain_search(arrests_network, arrests, generator, run, checks=20), checks, outcome, run)


@pytest.mark.parametrize(
    ("generator", "metric", "direction"),
    [
        *((generator, metric, "maximise") for generator in WITH_PLAIN_VERSION for metric in ("nc", "tknp")),
        *(("eidig", metric, "maximise") for metric in ("kmnc", "nbc", "snac", "tknc", "lsa", "dsa")),
        ("aequitas", "kmnc", "minimise"),
    ],
)
def test_guidance_picks_the_same_proposals(generator, metric, direction, subject, loans, loans_network, checks):
    metric = Metric.named(metric)(direction=direction)
    criterion = metric.fitted(subject)

    outcome = run_fairness(subject, generator, metric, runs=[0, 1], budget=Budget(checks=160))
    guidance = {
        "targets_of": partial(targets_of, subject.model, criterion),
        "proposals": 4,
        "minimise": direction == "minimise",
    }
    plain = plain_search(loans_network, loans, generator, 1, checks=160, **guidance)
    assert_same_search(plain, checks, outcome, 1)
    assert values_of(outcome, 1)["adequacy"] == pytest.approx(len(plain.covered) / getattr(criterion, "cells", 1))


@pytest.fixture(scope="module")
def every_idi(arrests, arrests_network):
    """Whether each of the 1,680 inputs of `arrests`, sensitive columns aside, is an IDI."""
    every = np.array(list(itertools.product(*(range(high + 1) for high in arrests.highest))))
    with torch.no_grad():
        classes = (copy.deepcopy(arrests_network).cpu()(torch.tensor(every).float()) > 0).tolist()
    seen = {}
    for x, predicted in zip(np.delete(every, arrests.sensitive, axis=1).tolist(), classes, strict=True):
        seen.setdefault(tuple(x), set()).add(predicted)
    assert len(seen) == 1680
    return {x: len(predicted) == 2 for x, predicted in seen.items()}


@pytest.mark.parametrize("generator", GENERATORS)
def test_verdicts_agree_with_exhaustive_enumeration(generator, arrests, arrests_network, every_idi, checks):
    values = values_of(run_fairness(subject_of(arrests_network, arrests), generator, "nc"))
    verdicts = {tuple(np.delete(x, arrests.sensitive)): is_idi for _, x, is_idi in checks}
    assert verdicts == {x: every_idi[x] for x in verdicts}
    assert values["idis"] == sum(verdicts.values()) > 0
    assert values["distinct_checks"] == len(verdicts)


def test_random_estimates_the_true_share_and_in_the_end_finds_all(arrests, arrests_network, every_idi, checks):
    values = values_of(run_fairness(subject_of(arrests_network, arrests), "random", budget=Budget(checks=40_000)))
    truth = sum(every_idi.values())
    assert (values["distinct_checks"], values["idis"]) == (1680, truth)
    assert binomtest(sum(is_idi for *_, is_idi in checks), 40_000, truth / 1680).pvalue > 0.001


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("generator", EARLIER)
def test_contract(generator, metric, subject, loans, checks):
    """Legal inputs, an exact budget, counted queries, and runs that do not depend on their batch."""
    Metric.named(metric)().fitted(subject)
    before = subject.model.queries
    together = run_fairness(subject, generator, metric, runs=[0, 1, 2], budget=Budget(checks=130))
    inputs = np.array([x for _, x, _ in checks])
    assert ((inputs >= 0) & (inputs <= loans.highest) & (inputs % 1 == 0)).all()
    assert [values_of(together, run)["checks"] for run in range(3)] == [130] * 3
    assert_all_are_charged(sum(values_of(together, run)["queries"] for run in range(3)), subject.model.queries - before)
    alone = run_fairness(subject, generator, metric, runs=[2], budget=Budget(checks=130))
    assert values_of(alone, 2) == values_of(together, 2) != values_of(together, 1)


def test_queries_are_twins_and_proposals(subject):
    assert values_of(run_fairness(subject, "random"))["queries"] == 1000 * 3
    assert values_of(run_fairness(subject, "random", "nc"))["queries"] == 1000 * (3 + 4)


@pytest.mark.parametrize("generator", GENERATORS)
def test_one_proposal_measures_without_guiding(generator, subject):
    unguided, measured = (values_of(run_fairness(subject, generator, each, proposals=1)) for each in ("none", "kmnc"))
    assert (measured["idis"], measured["distinct_checks"]) == (unguided["idis"], unguided["distinct_checks"])
    assert 0 < measured["adequacy"] < 1
    assert (
        generator not in EARLIER
        or measured["adequacy"] < values_of(run_fairness(subject, generator, "kmnc"))["adequacy"] < 1
    )


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_model_blind_to_the_sensitive_column_has_no_idis(generator, loans):
    network = trained_network(loans)
    with torch.no_grad():
        network.layers[0].weight[:, loans.sensitive] = 0
    outcome = run_fairness(subject_of(network, loans), generator)
    assert (values_of(outcome)["idis"], values_of(outcome)["checks"], outcome.samples["pairs"]) == (0, 1000, [])


def test_a_confident_model_still_has_gradients(loans, checks):
    # The logit is 200 + 10 * income code, at which 1 - p is 0 in float32 and in float64.
    network = hand_set_network(loans.highest.tolist(), [([[90, 0, 0, 0, 0, 0]], [1]), ([[1]], [199])])
    run_fairness(subject_of(network, loans), "adf", budget=Budget(seeds=30, local_steps=0))
    first, second = (np.array([x for _, x, _ in checks[start : start + 30]]) for start in (0, 30))
    can_fall = first[:, 0] > 0
    assert (second - first)[can_fall].tolist() == [[-1, 0, 0, 0, 0, 0]] * can_fall.sum()


def test_eidig_that_never_refreshes_asks_for_fewer_gradients(subject):
    budget = Budget(seeds=20, local_steps=50)
    never, every_fifth = (values_of(run_fairness(subject, Eidig(refresh=each), budget=budget)) for each in (None, 5))
    assert never["checks"] == every_fifth["checks"]
    assert never["queries"] < every_fifth["queries"]


def test_inputs_limits_the_seeds(subject, loans, checks):
    run_fairness(subject, "adf", budget=Budget(seeds=30, local_steps=0), inputs=3)
    assert {x for _, x, _ in checks[:30]} == set(map(tuple, loans.test.inputs[:3].tolist()))


def test_the_judge_refuses_illegal_inputs(subject):
    @dataclass(frozen=True)
    class HalfSteps(Generator):
        name = "half_steps"

        def explore(self, phase):
            for _ in phase.rounds():
                phase.check(phase.uniform_inputs() + 0.01)

    assert values_of(run_fairness(subject, "random"))["idis"] > 0
    assert values_of(run_fairness(subject, HalfSteps()))["idis"] == 0


def test_outputs_that_overflow_give_nulls_with_the_cause(loans):
    network = hand_set_network(loans.highest.tolist(), [([[1e30] * 6] * 2, [0, 0]), ([[1e30, -1e30]], [0])])
    outcome = run_fairness(subject_of(network, loans), "adf")
    assert {(row.value, "not finite" in row.note) for row in outcome.rows} == {(None, True)}


def test_seeds_come_from_each_cluster_in_turn():
    clusters = np.array([0, 0, 0, 1, 1, 2, 3, 3])
    order = seed_order(clusters, "any")
    assert sorted(order) == list(range(8))
    assert clusters[order].tolist() == [0, 1, 2, 3, 0, 1, 3, 0]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("hosts", [{"cpu"}, set()], ids=["as a CPU", "as a GPU"])
def test_aequitas_updates_equal_a_loop_over_lanes_when_bounds_are_hit(seed, hosts, monkeypatch):
    monkeypatch.setattr("dlqa_core.base.devices.HOST_TYPES", hosts)
    random = np.random.default_rng(seed)
    lanes, increment = int(random.integers(1, 257)), random.choice([0.001, 0.05])
    feature, steps = random.integers(0, 5, (3, lanes)), random.choice([-1, -1, 0, 1], (3, lanes)) * increment
    chances, weights = random.choice([0, 0.002, 0.5, 1], (3, 5)), random.dirichlet([0.3] * 5, 3)
    arguments = torch.tensor(feature), torch.tensor(steps)
    batched = add_clipped(torch.tensor(chances), *arguments), add_renormalised(torch.tensor(weights), *arguments)
    for run, lane in itertools.product(range(3), range(lanes)):
        j, step = feature[run, lane], steps[run, lane]
        chances[run, j] = np.clip(chances[run, j] + step, 0, 1)
        weights[run, j] = max(weights[run, j] + step, 0)
        weights[run] /= weights[run].sum()
    np.testing.assert_allclose(batched[0], chances, atol=1e-12)
    np.testing.assert_allclose(batched[1], weights, atol=1e-9)


def test_fol_fuzz_ends_where_the_papers_queue_does_and_takes_no_further_seed(arrests, arrests_network, monkeypatch):
    lanes, check = {}, Phase.check

    def spy(self, proposals):
        checked = check(self, proposals)
        for lane in self.active[0].nonzero().flatten().tolist():
            lanes.setdefault(lane, []).append((tuple(checked.inputs[0, lane].tolist()), bool(checked.is_idi[0, lane])))
        return checked

    monkeypatch.setattr(Phase, "check", spy)
    run_fairness(
        subject_of(arrests_network, arrests),
        Generator.named("fol_fuzz")(patience=2),
        budget=Budget(seeds=80, local_steps=0),
    )
    compared = []
    for walk in lanes.values():
        visited, idi = plain_fol_fuzz(copy.deepcopy(arrests_network).cpu(), arrests, walk[0][0], steps=2)
        # Ours steps at random where the plain one is stuck, and has a limit of checks.
        if visited is not None and len(walk) < 9:
            compared.append(idi is not None)
            assert ({x for x, _ in walk}, walk[-1][1]) == (visited, idi is not None)
    assert min(compared.count(True), compared.count(False)) >= 3
