"""The later generators, on the worked examples of their specifications. The toy model is z = a + b + 2s - 4.5."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

from dlqa_core.base.errors import Undefined
from dlqa_core.data.loading import table_from_frame
from dlqa_core.extend import Generator, check_method
from dlqa_core.generators.fairness import expga, limi, maft, neuronfair
from dlqa_core.generators.fairness.budget import Budget, QueryBudget
from dlqa_core.generators.fairness.leaf_pairs import leaf_pairs
from dlqa_core.generators.fairness.ledger import Ledger
from dlqa_core.generators.fairness.phase import Batch, Phase, Schedule
from dlqa_core.generators.fairness.search import search
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Architecture, Network, TrainingSpec
from tests.helpers import (
    DEVICE,
    assert_all_are_charged,
    hand_set_network,
    loans,
    loans_table,
    recipe_of,
    run_fairness,
    subject_of,
    values_of,
)

GRID = np.array(list(itertools.product(range(5), range(5), range(2))))
IS_POSITIVE = GRID @ [1, 1, 2] > 4.5
TOY = table_from_frame(
    pd.DataFrame(np.tile(GRID, (4, 1)), columns=["a", "b", "s"]).assign(y=np.tile(IS_POSITIVE, 4)),
    label="y",
    positive=True,
    sensitive=["s"],
)
TOY_IDIS = {(a, b) for a in range(5) for b in range(5) if a + b in (3, 4)}
LATER = ["neighbours", "aft", "expga", "maft", "neuronfair", "limi", "dice", "grft", "real_rows", "boundary"]


@pytest.fixture
def toy():
    return subject_of(hand_set_network([4, 4, 1], [([[4.0, 4.0, 2.0]], [1.0]), ([[1.0]], [-5.5])]), TOY)


def phase_of(subject, lanes=1):
    ledger = Ledger(1, subject.space)
    active = torch.ones(1, lanes, dtype=torch.bool, device=DEVICE)
    return Phase(Batch(subject, ["a"], lanes, ledger, None, None), "global", Schedule(lambda *_: active, 9)), ledger


@pytest.mark.parametrize("name", LATER)
def test_contracts(name):
    check_method(Generator.named(name)())


@pytest.mark.parametrize("name", LATER)
def test_each_finds_only_the_toy_models_idis(name, toy):
    found = {
        tuple(each[:2])
        for each in search(Generator.named(name)(), toy, ["a"], Budget(checks=200)).kept_idis()[1].tolist()
    }
    assert (found <= TOY_IDIS, len(found) >= 3) == (True, True)


def test_the_sweep_from_the_middle(toy, checks):
    class FromTheMiddle(Generator.named("neighbours")):
        def explore(self, phase):
            for _ in phase.rounds():
                phase.check(torch.tensor([[[[2.0, 2.0, 0.0]]]], device=DEVICE))

    search(FromTheMiddle(), toy, ["a"], Budget(seeds=1, local_steps=15))
    assert [inputs[:2] for _, inputs, _ in checks[1:5]] == [(1, 2), (3, 2), (2, 1), (2, 3)]
    assert {inputs[:2] for _, inputs, is_idi in checks if is_idi} == TOY_IDIS
    assert len({inputs for _, inputs, _ in checks}) == 16


def test_afts_overlaps_cover_exactly_the_idis():
    pairs = leaf_pairs(
        DecisionTreeClassifier(criterion="entropy", random_state=0).fit(GRID, IS_POSITIVE), TOY.highest, [2]
    )
    boxes = zip(pairs.low[:, 0], pairs.high[:, 0], strict=True)
    assert {
        cell for low, high in boxes for cell in itertools.product(*(range(low[at], high[at] + 1) for at in (0, 1)))
    } == TOY_IDIS
    assert (pairs.high[:, 0, 2] < pairs.low[:, 1, 2]).all()


def test_expga_selects_in_proportion_to_fitness():
    uniform, members = (torch.arange(1000)[None] + 0.5) / 1000, torch.ones(1, 3, dtype=torch.bool)
    for fitness, counts in (([0.1, 0.3, 0], [250, 750, 0]), ([0.0, 0, 0], [333, 334, 333])):
        assert expga.selected(torch.tensor([fitness]), members, uniform)[0].bincount(minlength=3).tolist() == counts


def test_without_mutation_expga_makes_no_new_code(subject, checks):
    run_fairness(subject, Generator.named("expga")(mutation=0), budget=Budget(checks=100))
    inputs = np.array([each for _, each, _ in checks])
    assert all(set(own[5:]) <= set(own[:5]) for own in inputs.T)
    assert len(np.unique(inputs, axis=0)) > 5


def test_lime_is_a_weighted_ridge_regression():
    random = np.random.default_rng(0)
    points, chances, candidates = random.normal(size=(200, 4)), random.random(200), random.normal(size=(3, 4))
    found = expga.lime_coefficients(*map(torch.tensor, (candidates, points, chances)))
    for candidate, own in zip(candidates, found, strict=True):
        weights = np.exp(-((points - candidate) ** 2).sum(axis=1) / (2 * 0.75**2 * 4))
        assert own.numpy() == pytest.approx(Ridge(alpha=1).fit(points, chances, weights).coef_)


def test_mafts_gradient(toy):
    def gradient(name, a):
        phase, _ = phase_of(toy)
        at = phase.check(torch.tensor([[[[a, 4 - a, 0.0]]]], device=DEVICE))
        return (
            Generator.named(name)()
            ._pair_gradients(phase, at, torch.ones_like(at.choice), phase.active)[0, 0, 0, 0]
            .item()
        )

    assert (gradient("maft", 2), gradient("eidig", 2)) == pytest.approx((0.2449, 0.2350), abs=1e-4)
    # From the highest code it probes downwards.
    assert gradient("maft", 4) == pytest.approx(0.3775 - 0.1824, abs=1e-4)
    logit = torch.tensor(-0.5, dtype=torch.float64)
    assert maft.probability_differences(logit, logit + 1e-6).item() / 1e-6 == pytest.approx(0.2350, abs=1e-4)


def test_neuronfairs_neurons_and_gradient(subject):
    scores = torch.tensor([0, 0.1, 1, 2]).tanh()
    assert (scores.mean().item(), neuronfair.biased_neurons(scores).tolist()) == (
        pytest.approx(0.456, abs=1e-3),
        [0, 0, 1, 1],
    )
    generator, (phase, _) = Generator.named("neuronfair")(), phase_of(subject)
    row = subject.model.as_inputs(subject.data.test.inputs[:1])
    twin, (layer, mask) = (
        subject.space.twin(row, (subject.space.group_of(row) + 1) % 3),
        generator._chosen_neurons(subject),
    )
    own, other = (mask * subject.model.trace(each).layers[layer][0] for each in (row, twin))
    jacobian = torch.autograd.functional.jacobian(
        lambda each: mask * subject.model._network.trace(each)[1][layer][0], row
    )
    found = generator._gradients(phase)(row[None], twin[None], phase.active)
    torch.testing.assert_close(found[0, 0], (own.softmax(dim=0) - other) @ jacobian[:, 0])


def test_limis_candidates():
    found = limi.candidates(torch.tensor([3.0, 4.0]), torch.tensor([3.0, 4.0]), torch.tensor(-5.0), 0.3)
    assert found.numpy() == pytest.approx(np.array([[0.6, 0.8], [0.78, 1.04], [0.42, 0.56]]), abs=1e-6)


def test_limi_says_when_it_has_no_boundary(loans):
    network = hand_set_network(loans.highest.tolist(), [([[0.0] * 6], [1.0]), ([[1.0]], [3.0])])
    outcome = run_fairness(subject_of(network, loans), "limi", budget=Budget(checks=20))
    assert all("plain decoded samples" in row.note for row in outcome.rows if row.measure == "idis")


def test_dices_bins():
    dice, logits = Generator.named("dice")(), torch.tensor([[0.11, 0.12, 0.46, 0.61]]).logit()
    assert (dice.bins_of(logits).tolist(), dice.spread(logits).item()) == ([[4, 4, 18, 24]], 20)
    assert dice.measured(logits) == (pytest.approx(1.585, abs=1e-3), 3)


def test_dice_goes_on_after_an_idi_and_starts_locally_without_one(toy):
    assert search(Generator.named("dice")(), toy, ["a"], Budget(seeds=10, local_steps=0)).checks.item() == 110
    never_positive = subject_of(hand_set_network([4, 4, 1], [([[0.4, 0.4, 2.0]], [1.0]), ([[1.0]], [-4.0])]), TOY)
    ledger = search(Generator.named("dice")(), never_positive, ["a"], Budget(seeds=10, local_steps=3))
    assert (ledger.checks.item(), ledger.has_idi.item()) == (140, False)


class Labels(Network):
    is_differentiable = False

    def __init__(self, inner, highest):
        super().__init__()
        self.inner, self.highest = inner, highest.tolist()

    def trace(self, inputs):
        return (self.inner(inputs) > 0) * 2.0 - 1, []


@pytest.fixture(scope="module")
def trees():
    table, architecture = loans_table(loans(3000)), Architecture.named("gradient_boosting")()
    return table, architecture.train(
        table, [TrainingSpec(recipe_of(architecture, max_iter=30), table.train, "a")], DEVICE
    )[0]


@pytest.mark.parametrize("name", sorted(set(LATER) - {"neuronfair"}))
def test_they_work_on_trees_and_on_labels_alone(name, trees):
    table, network = trees
    for each in (network, Labels(network, table.highest)):
        values = values_of(run_fairness(subject_of(each, table), name, budget=Budget(checks=200)))
        assert values["idis"] > 0
        assert name != "grft" or values["queries"] == 200 * table.group_count


@pytest.mark.parametrize("uses", ["scores", "gradients", "labels"])
def test_boundary_finds_far_more_than_the_rows_that_it_starts_from(uses, trees):
    subject = subject_of(trees[1], trees[0])
    found = [
        values_of(run_fairness(subject, each, budget=Budget(checks=400)))["idis"]
        for each in (Generator.named("boundary")(uses=uses), "real_rows")
    ]
    assert found[0] > 2 * found[1]


@pytest.mark.parametrize("name", Generator.available())
@pytest.mark.parametrize("metric", ["none", "nc"])
def test_a_budget_of_queries_is_spent_and_never_passed(name, metric, subject):
    run_fairness(subject, name, metric, budget=Budget(checks=1))
    before, budget = subject.model.queries, QueryBudget(queries=7001)
    together = run_fairness(subject, name, metric, runs=[0, 1], budget=budget)
    runs = [values_of(together, run) for run in (0, 1)]
    assert all(6980 <= each["queries"] <= 7001 for each in runs)
    assert runs[0]["setup_queries"] == {"aft": 5000, "expga": 5000, "limi": 5000, "neuronfair": 840}.get(name, 0)
    # A set-up that the runs share was done before, and each is charged for it.
    shared = runs[0]["setup_queries"] if name in ("expga", "neuronfair") else 0
    assert_all_are_charged(sum(each["queries"] - shared for each in runs), subject.model.queries - before)
    assert values_of(run_fairness(subject, name, metric, runs=[1], budget=budget), 1) == runs[1]


def test_finite_differences_count_and_a_set_up_beyond_the_budget_is_undefined(trees):
    subject = subject_of(trees[1], trees[0])
    for name in ("adf", "maft"):
        ledger = search(Generator.named(name)(), subject, ["a"], QueryBudget(queries=3000))
        assert (2970 <= ledger.queries.item() <= 3000, ledger.checks.item() < 700) == (True, True)
    with pytest.raises(Undefined, match="set-up takes 5,000 queries"):
        search(Generator.named("aft")(), subject, ["a"], QueryBudget(queries=3000))


@pytest.mark.parametrize("name", LATER)
def test_frozen_columns_keep_combinations_that_occur(name, loans, loans_network, checks):
    table = dataclasses.replace(loans, frozen=(0, 5))
    search(
        Generator.named(name)(),
        Subject(ModelUnderTest(loans_network, (6,), DEVICE), table, table.train),
        ["a"],
        Budget(checks=200),
    )
    assert {(inputs[0], inputs[5]) for _, inputs, _ in checks} <= set(map(tuple, table.test.inputs[:, [0, 5]].tolist()))


def test_a_generator_that_does_not_say_how_long_a_seed_lasts_is_pointed_out(subject):
    class Walker(Generator):
        name = "walker"

        def explore(self, phase):
            for _ in phase.rounds():
                phase.check(phase.uniform_inputs())

    for generator, is_noted in ((Walker(), True), ("random", False)):
        (row, *_) = run_fairness(subject, generator, budget=Budget(seeds=10, local_steps=5)).rows
        assert ("checks_per_seed" in (row.note or "")) == is_noted
