"""Selectors, the retraining loop, and the generators of pairs that serve it."""

import numpy as np
import pytest
import torch
from scipy.stats import gaussian_kde

from dlqa_core import InputError
from dlqa_core.base.methods import Method
from dlqa_core.base.user_code import refer_to
from dlqa_core.experiments.base import Procedure
from dlqa_core.experiments.enhancement import Enhancement
from dlqa_core.experiments.enhancing.failure_search import FailureSearch
from dlqa_core.experiments.enhancing.loop import EnhancementBudget
from dlqa_core.experiments.fairness import Fairness
from dlqa_core.experiments.translation import brightness_contrast_share
from dlqa_core.generators.attacks.gradient_sign import FgsmAndPgd, Pgd
from dlqa_core.generators.fairness.adf import Adf
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.generators.fairness.fol_fuzz import FolFuzz
from dlqa_core.generators.fairness.uniform import Random
from dlqa_core.generators.image_pairs.deepfait import DeepFait
from dlqa_core.generators.image_pairs.search import PairSearch
from dlqa_core.harness import failures as made
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.lsa import kernel_densities
from dlqa_core.metrics.detectors.energy import Energy
from dlqa_core.metrics.prioritisers.base import Prioritiser
from dlqa_core.metrics.selectors.base import Selector, select
from dlqa_core.models.weights import read_weights
from tests.helpers import (
    DEVICE,
    image_subject,
    images_of,
    loans_table,
    plain_module,
    run_cell,
    run_fairness,
    subject_of,
    trained_network,
    values_of,
)

SELECTORS = ["be_st", "km_st", "random", "deepgini", "mcp", "lsa", "dsa"]
SMALL = {"inputs": 150, "training_inputs": 300, "epochs": 2, "share": 0.5}


def selector(name, **parameters):
    return Method.among([Selector, Prioritiser], name)(**parameters)


def with_fol(values):
    fol = torch.tensor(values, dtype=torch.float64, device=DEVICE)
    return made.FailureSet(fol, fol, fol, fol)


def test_the_worked_example_of_selection(lenet):
    pool = with_fol([0, 0.1, 0.15, 0.2, 0.9, 0.45, 0.05, 1.0])
    assert set(select(selector("be_st"), lenet, pool, 4, "").tolist()) == {0, 6, 4, 7}
    draws = [select(selector("km_st", sections=4), lenet, pool, 4, str(seed)).tolist() for seed in range(40)]
    assert all(len(set(each)) == 4 and 5 in each and {4, 7} & set(each) and set(each) - {4, 5, 7} for each in draws)
    assert set(np.ravel(draws)) == set(range(8))
    flat = {tuple(select(selector("km_st"), lenet, with_fol([1] * 8), 3, str(seed)).tolist()) for seed in range(20)}
    assert len(flat) > 10
    assert sorted(select(selector("be_st"), lenet, with_fol([1] * 5), 5, "").tolist()) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("name", SELECTORS)
def test_a_selector_gives_exactly_as_many_different_tests_as_it_can(lenet, name):
    pool = FailureSearch(generator=Pgd(), from_training=True, inputs=60, seed="", epsilon=0.2).against(lenet)
    for count in (1, 7, len(pool), 1000):
        chosen = select(selector(name), lenet, pool, count, "").tolist()
        assert len(chosen) == len(set(chosen)) == min(count, len(pool))


def test_lsa_for_selection_is_scipys_density_on_the_units_that_vary():
    random = np.random.default_rng(0)
    train, test = (np.c_[random.normal(size=(rows, 3)) @ np.triu(np.ones((3, 3))), np.ones(rows)] for rows in (80, 5))
    (scorer,) = kernel_densities([torch.tensor(train)], None)
    assert scorer(torch.tensor(test)).numpy() == pytest.approx(
        -gaussian_kde(train[:, :3].T).logpdf(test[:, :3].T), rel=1e-4
    )


def steps_of(outcome, measure):
    return [row.value for row in outcome.rows if row.measure == measure and row.step is not None]


def test_the_loop_stops_at_the_requirement_and_its_weights_give_its_figures(lenet):
    before = {name: each.clone() for name, each in lenet.model.weights().items()}
    outcome = run_cell(
        Enhancement(**SMALL, requirement=0.45, transfer=(Pgd(steps=3),)), lenet, FgsmAndPgd(), selector("km_st")
    )
    static, final = (
        steps_of(outcome, "static_quality"),
        {row.measure: row.value for row in outcome.rows if row.step is None},
    )
    assert static[0] == 0 == steps_of(outcome, "transfer_pgd")[0]
    assert max(static[:-1]) < 0.45 <= static[-1] == final["static_quality"]
    assert (final["met"], final["rounds"]) == (1, len(static) - 1)
    assert final["adaptive_quality"] > steps_of(outcome, "adaptive_quality")[0]
    assert final["fol_pgd"] < final["fol_fgsm"]
    assert all(torch.equal(before[name], each) for name, each in lenet.model.weights().items())
    module, test = plain_module(lenet), lenet.data.test
    module.load_state_dict(read_weights(outcome.weights[0]))
    assert (module(lenet.model.as_inputs(test.inputs)).argmax(dim=1).cpu().numpy() == test.labels).mean() == final[
        "clean_accuracy"
    ]


@pytest.mark.parametrize(
    ("changes", "rounds", "note"),
    [
        ({"budget": EnhancementBudget(rounds=1)}, 1, None),
        ({"learning_rate": 0.03, "max_accuracy_drop": 0.0, "epochs": 1}, 0, "cost too much accuracy"),
        ({"learning_rate": 1000}, 0, "diverged or one-class"),
        ({"epsilon": 0.0}, 0, "no failure to retrain on"),
    ],
)
def test_the_loop_says_why_it_stopped_short(lenet, changes, rounds, note):
    outcome = run_cell(Enhancement(**SMALL | changes, requirement=1), lenet, Pgd(), selector("random"))
    final = {row.measure: row for row in outcome.rows if row.step is None}
    assert (final["met"].value, final["rounds"].value, len(outcome.weights)) == (0, rounds, rounds)
    assert note in final["met"].note if note else final["met"].note is None
    assert rounds or final["clean_accuracy"].value == lenet.health().accuracy


def test_pools_come_from_training_inputs_alone(lenet):
    pool = FailureSearch(generator=Pgd(), from_training=True, inputs=50, seed="", epsilon=0.1).against(lenet)
    distances = torch.cdist(pool.inputs.flatten(1), lenet.model.as_inputs(lenet.training.inputs).flatten(1), torch.inf)
    assert distances.amin(dim=1).max() <= 0.1 + 1e-6


def test_retraining_on_pairs_makes_a_table_model_fairer(subject):
    experiment = Enhancement(
        inputs=200, training_inputs=300, epochs=15, share=1, budget=EnhancementBudget(rounds=2), transfer=(Random(),)
    )
    outcome = run_cell(experiment, subject, Adf(), selector("be_st"))
    assert steps_of(outcome, "static_quality")[0] == 0
    assert steps_of(outcome, "static_quality")[-1] > 0.3
    assert steps_of(outcome, "transfer_random")[-1] > 0.3
    assert steps_of(outcome, "adaptive_quality")[-1] > steps_of(outcome, "adaptive_quality")[0]
    pool = FailureSearch(generator=Adf(), from_training=True, inputs=50, seed="").against(subject)
    inputs, labels = pool.as_training(torch.arange(len(pool), device=DEVICE))
    assert (pool.inputs != pool.partners).any(dim=0).nonzero().flatten().tolist() == list(subject.data.sensitive)
    assert (subject.model.scores(inputs).argmax(dim=1) == labels).tolist() == [True] * len(pool) + [False] * len(pool)
    with pytest.raises(InputError, match="do not test the same quality"):
        Procedure(Enhancement(transfer=(Pgd(),)), Adf(), selector("random")).check(subject.data)


@pytest.mark.parametrize("budget", [EnhancementBudget(rounds=1), EnhancementBudget(seconds=0.01)])
def test_only_a_budget_in_seconds_is_said_to_depend_on_the_machine(subject, budget):
    experiment = Enhancement(inputs=20, training_inputs=20, epochs=1, budget=budget, generator_budget=Budget(checks=50))
    notes = [row.note or "" for row in run_cell(experiment, subject, Random(), selector("random")).rows]
    assert any("in seconds" in note for note in notes) == (budget.seconds is not None)


def test_fol_fuzz_leads_more_real_rows_to_discrimination_than_chance_does(subject):
    fuzzed, drawn = (
        values_of(run_fairness(subject, each, budget=Budget(seeds=150, local_steps=0)))
        for each in (FolFuzz(), Random())
    )
    assert fuzzed["idis"] > 1.5 * drawn["idis"] > 0
    assert fuzzed["checks"] <= 150 * FolFuzz().checks_per_seed


@pytest.fixture(scope="module")
def shaded(digits):
    """Digits on a grey ground in one group, which the labels favour."""
    random, labels = np.random.default_rng(0), (digits.train.labels > 4).astype(int)
    group = random.random(len(labels)) < 0.2 + 0.6 * labels
    pixels = (0.6 * digits.train.inputs / 255 + 0.3 * group.reshape(-1, 1, 1, 1)).astype(np.float32)
    return image_subject(images_of(pixels, labels, sensitive="ground", ground=group), "lenet1", learning_rate=0.01)


@pytest.mark.parametrize("strategy", ["gradient", "random", "gaussian"])
def test_deepfait_moves_both_images_alike_until_they_differ(shaded, tmp_path, strategy):
    (tmp_path / "shade.py").write_text(
        "def other(x):\n    return x + 0.3 - 0.6 * (x.amin((1, 2, 3), keepdim=True) > 0.1)"
    )
    maker = DeepFait(strategy=strategy, transform=refer_to("shade.py:other", tmp_path))
    found = PairSearch(maker, shaded, shaded.data.test, "", None, None).run(Budget(seeds=100, local_steps=0))
    first, second = found.images.unbind(1)
    assert (plain_module(shaded)(first).argmax(dim=1) != plain_module(shaded)(second).argmax(dim=1)).all()
    assert (first - second).abs().flatten(1).median(dim=1).values.median().item() == pytest.approx(0.3, abs=0.01)
    unmoved = PairSearch(maker, shaded, shaded.data.test, "", None, None).run(Budget(seeds=100, local_steps=0))
    assert torch.equal(unmoved.images, found.images)
    moved = (first != shaded.model.as_inputs(shaded.data.test.inputs[found.rows.cpu()])).flatten(1).any(dim=1)
    assert moved.sum() >= (20 if strategy == "gradient" else 2)
    values = values_of(run_cell(Fairness(budget=Budget(checks=333)), shaded, maker, Metric.named("nc")()))
    assert (values["checks"], values["idis"] > 0, values["adequacy"] > 0) == (333, True, True)


def test_the_cyclegan_moves_each_group_towards_the_other(shaded):
    test = shaded.data.test
    images, groups = shaded.model.as_inputs(test.inputs), torch.tensor(test.groups, device=DEVICE)
    change = (DeepFait(gan_steps=250).translator(shaded)(images, groups) - images).mean(dim=(1, 2, 3))
    assert change[groups == 0].mean() > 0.005 > -0.005 > change[groups == 1].mean()
    # These groups differ in shade alone.
    rows = run_cell(Fairness(budget=Budget(checks=50)), shaded, DeepFait(gan_steps=250), Metric.named("none")()).rows
    (share,) = [row for row in rows if row.measure == "brightness_contrast_share"]
    assert (share.value > 0.5, "brightness and contrast explain most" in share.note) == (True, True)


def test_the_share_of_brightness_and_contrast_is_that_of_a_least_squares_fit():
    images, noise = torch.rand(2, 5, 3, 8, 8, generator=torch.Generator().manual_seed(0)).double()
    assert brightness_contrast_share(images, 0.7 * images + 0.2) == pytest.approx(1)
    assert brightness_contrast_share(images, images) is None
    partners = 0.9 * images + 0.1 * noise
    left = sum(
        np.polyfit(x, y, 1, full=True)[1][0] for x, y in zip(images.view(15, 64), partners.view(15, 64), strict=True)
    )
    expected = 1 - left / (partners - images).square().sum().item()
    assert brightness_contrast_share(images, partners) == pytest.approx(expected)


def test_an_undefined_detector_nulls_only_its_own_measures():
    table = loans_table()
    subject = subject_of(trained_network(table, (8,), epochs=20, learning_rate=0.02), table)
    experiment = Enhancement(**SMALL, budget=EnhancementBudget(rounds=1), requirement=1, detector=Energy())
    outcome = run_cell(experiment, subject, Adf(), selector("random"))
    final = {row.measure: row for row in outcome.rows if row.step is None}
    nulls = {name for name, row in final.items() if row.value is None}
    assert nulls == {"static_familiar", "static_unfamiliar", "familiar_failures", "familiar_share"}
    assert all("energy needs a logit for each class" in final[name].note for name in nulls)

    first = {row.measure: row.value for row in outcome.rows if row.step == 0}
    by_random = values_of(run_fairness(subject, "random", "none", [0], budget=Budget(checks=20_000)))
    assert 100 * (1 - first["random_fairness"]) == pytest.approx(by_random["idi_percent"], abs=1.5)
    assert first["random_fairness"] < 0.97
    (stored,) = [each["values"] for each in outcome.samples["fol"] if (each["step"], each["validator"]) == (0, "adf")]
    assert stored.mean() == pytest.approx(first["fol_adf"], rel=0.02)
