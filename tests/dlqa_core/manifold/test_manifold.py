"""VAEs, coverage of their codes, and tests drawn from them."""

import math

import numpy as np
import pytest
import scipy.linalg
import torch
from scipy.spatial.distance import jensenshannon

from dlqa_core import load_images
from dlqa_core.base.rng import TorchRng
from dlqa_core.experiments.fuzzing import Fuzzing
from dlqa_core.experiments.generation import Generation, judged_rows
from dlqa_core.experiments.selection import Selection, SuiteBudget, divergence
from dlqa_core.generators.fuzzing.campaign import FuzzingBudget
from dlqa_core.generators.mutators.base import Mutation
from dlqa_core.generators.pools.natural import Clean
from dlqa_core.generators.samplers.base import Sampler
from dlqa_core.manifold.classifier import entropy_in_bits
from dlqa_core.manifold.features import frechet_distance
from dlqa_core.manifold.grid import LatentGrid
from dlqa_core.manifold.networks import vae_loss
from dlqa_core.manifold.swarms import best_positions, fitness_of
from dlqa_core.manifold.vae import Manifold, Vae
from dlqa_core.manifold.verdicts import ValidityVerdicts
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.mcc import ManifoldCoverage
from dlqa_core.models.convnets import LeNet1
from tests.helpers import DEVICE, image_subject, run_cell, values_of
from tests.plain.swarms import one_swarm, plain_fitness

MCC = ManifoldCoverage(sections=3, dimensions=4, vae=Vae(epochs=5))


def sampler(name, **parameters):
    return Sampler.named(name)(dimensions=8, vae=Vae(epochs=12), **parameters)


def test_the_worked_example_of_the_loss():
    inputs, decoded, mean, spread = torch.tensor([[1, 0], [0.8, 0.1], [0.5, -0.5], [1, 0.5]]).unsqueeze(1)
    losses = {
        each: vae_loss(inputs, decoded, torch.tensor(each).log(), mean, spread).item()
        for each in (0.25, 0.024, 0.025, 0.026)
    }
    assert (losses[0.25], min(losses, key=losses.get)) == (pytest.approx(1.119730, abs=1e-6), 0.025)


def test_the_worked_example_of_cells():
    grid = LatentGrid.of(torch.arange(1.0, 9)[:, None], 4)
    assert (grid.cuts.tolist(), grid.bins(torch.tensor([[4.5]])).item()) == ([[2.75, 4.5, 6.25]], 2)
    codes = torch.tensor([[-1, -1, -1], [-1, 1, 1], [1, -1, 1], [1, 1, -1], [-0.5, -2, -0.1]])
    grid = LatentGrid.of(codes, 2, gaussian=True)
    assert (len(grid.keys(codes).unique()), grid.items(codes, 2).unique().tolist()) == (4, list(range(12)))
    assert grid.spread_out(codes[[0, 4, 1, 2, 3]])[-1] == 1
    points, counts = grid.gaps(codes, codes[1:3], 5)
    assert (points.sign().tolist(), counts.tolist()) == ([[-1, -1, -1], [1, 1, -1]], [2, 1])


def test_the_worked_examples_of_fitness_balance_and_fid():
    assert fitness_of(torch.tensor([0.0, 1]), torch.tensor(1.0), 2, 1).item() == pytest.approx(1.829997, abs=1e-6)
    nats = divergence(torch.tensor([5, 5]), torch.tensor([9, 1]))
    assert (1 - nats / math.log(2), 1 - math.sqrt(nats)) == pytest.approx((0.853207, 0.681018), abs=1e-6)
    square = torch.tensor([[0.0, 0], [2, 0], [0, 2], [2, 2]])
    assert frechet_distance(square, 2 * square + torch.tensor([1, 0])) == pytest.approx(7.666667, abs=1e-6)
    assert frechet_distance(square, square) == pytest.approx(0, abs=1e-9)


def test_fid_agrees_with_a_matrix_square_root():
    random = np.random.default_rng(0)
    first, second = (random.normal(size=(200, 6)) @ random.normal(size=(6, 6)) for _ in range(2))
    one, other = np.cov(first.T), np.cov(second.T)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(
        one + other - 2 * scipy.linalg.sqrtm(one @ other).real
    )
    assert frechet_distance(torch.tensor(first), torch.tensor(second)) == pytest.approx(expected)


def test_a_learnt_gamma_settles_near_the_error_and_sharpens_images_of_any_shape(lenet):
    images, errors = lenet.training_inputs()[..., :7, :6], {}
    for gamma in ("fixed", "learnt"):
        autoencoder = Manifold(vae=Vae(epochs=15, gamma=gamma), dimensions=6).trained(images)
        errors[gamma] = (autoencoder.decode(autoencoder.encode(images)[0]) - images / 255).square().mean()
        assert (
            autoencoder.first.log_gamma == 0
            if gamma == "fixed"
            else errors[gamma] < autoencoder.first.log_gamma.exp() < 0.2
        )
    assert errors["learnt"] < 0.7 * errors["fixed"]


def test_a_suite_is_the_first_input_of_each_cell(lenet):
    experiment, pool = Selection(budget=SuiteBudget(tests=50)), Clean().draw(lenet, 50_000, "seed")
    outcome = experiment.run(lenet, Clean(), MCC, {0: "seed"})
    firsts = {}
    for row, cell in enumerate(MCC.grid(lenet).bins(MCC.codes(lenet, pool.inputs)).tolist()):
        firsts.setdefault(tuple(cell), row)
    suite = pool.take(torch.tensor(list(firsts.values())[:50]))
    failures = (lenet.model.scores(suite.inputs).argmax(dim=1) != suite.labels).sum().item()
    histograms = (np.bincount(each, minlength=10) for each in (suite.labels.cpu(), lenet.training.labels))
    expected = {"suite_size": 50, "adequacy": 50 / 81, "failures_so_far": failures, "failure_rate": failures / 50}
    expected["balance_similarity"] = 1 - jensenshannon(*histograms)
    assert {name: values_of(outcome)[name] for name in expected} == pytest.approx(expected)
    assert 0 < len(outcome.samples["gaps"]) <= 81 - 50


def test_surprise_buckets_reach_the_most_surprising_input_of_the_pool(lenet):
    pool = torch.cat([lenet.model.stored(lenet.data.test.inputs[:50]), 255 - lenet.training_inputs()[:20]])
    buckets = Metric.named("dsa")(buckets=10).fitted(lenet).spanning(lenet.model.traces(pool))
    cells = buckets.hits(lenet.model.trace(pool))
    assert (cells.min() >= 0, cells.max()) == (True, 9)


def test_prioritising_matters_more_than_the_criterion(lenet):
    found = {
        (order, metric.name): values_of(
            run_cell(Selection(budget=SuiteBudget(tests=40), order=order), lenet, Clean(), metric)
        )["failures_per_budget"]
        for order in ("shuffled", "prioritised")
        for metric in (MCC, Metric.named("none")())
    }
    assert min(found["prioritised", "mcc"], found["prioritised", "none"]) > max(
        found["shuffled", "mcc"], found["shuffled", "none"]
    )


def test_a_regressions_suite_is_judged_and_retrained_on():
    angles = image_subject(
        load_images("digits", rotate=45, max_rows=600), LeNet1(dropout=0.1), epochs=5, learning_rate=0.01
    )
    experiment = Selection(budget=SuiteBudget(tests=60), order="prioritised", retrain_on=20, epochs=2)
    values = values_of(run_cell(experiment, angles, Clean(), Metric.named("kmnc")(sections=20)))
    assert (values["suite_size"] <= 60, 0.8 < values["balance"] <= 1, 2 < values["retrained_error"] < 25) == (True,) * 3


def test_coverage_of_codes_guides_a_fuzzer(lenet):
    experiment = Fuzzing(inputs=10, budget=FuzzingBudget(mutants=1000))
    values = values_of(run_cell(experiment, lenet, Mutation.named("all")(), MCC))
    assert 5 < values["benign"] < round(81 * values["adequacy"]) <= values["benign"] + 10


def test_swarms_in_a_batch_move_as_each_would_alone():
    def fitness(positions):
        return (3 * positions).sin().sum(dim=-1) - 0.1 * positions.square().sum(dim=-1)

    together, rng = best_positions(fitness, 20, 5, 10, TorchRng(DEVICE, "swarms")), TorchRng(DEVICE, "swarms")
    starts, pulls = rng.normal((20, 8, 5)).clamp(-3, 3), torch.stack([rng.uniform((2, 20, 8, 5)) for _ in range(10)])
    alone = torch.stack([one_swarm(fitness, starts[each], pulls[:, :, each]) for each in range(20)])
    assert torch.allclose(together, alone, atol=1e-4)
    assert fitness(together).mean() > fitness(starts).amax(dim=1).mean() + 0.5


def test_dropout_as_one_product_agrees_with_its_passes(lenet):
    method, codes = sampler("unconditional"), TorchRng(DEVICE, "codes").normal((300, 8))
    own = fitness_of(codes, entropy_in_bits(method.classifier.chances(lenet)(codes, codes[:, 0].long())), 2, 1)
    assert (own - plain_fitness(method, lenet)(codes, 0)).abs().mean() < 0.03


def test_conditional_samples_are_digits_and_unconditional_search_finds_doubtful_ones(lenet):
    names = ("random", "conditional", "unconditional", "in_the_loop")
    random, conditional, unconditional, looped = (
        values_of(run_cell(Generation(tests=100, panel=("lenet5", "dense")), lenet, sampler(name, attempts=5), None))
        for name in names
    )
    for each in (random, conditional):
        assert (each["tests"], each["validity"] * each["label_accuracy"] > 0.8) == (100, True)
    assert unconditional["mismatches"] > 3 * random["mismatches"]
    assert unconditional["label_accuracy"] > 0.3  # by chance, as under a collapsed second stage, it is 0.1
    assert (unconditional["fid"] > random["fid"], random["reconstruction_fid"] > 0, looped["fid"]) == (True, True, None)
    assert looped["failures"] <= looped["mismatches"] == looped["tests"] < 100


def test_close_codes_of_one_label_are_dropped(lenet):
    assert sorted(sampler("random", spacing=100).sample(lenet, 50, "")["labels"].tolist()) == list(range(10))


def test_a_mismatch_is_a_failure_only_if_the_verdict_confirms_it():
    # Right; a real failure; an invalid image; a wrong label; and one that the model shares.
    labels, predicted, classes = torch.tensor([[0, 0, 0, 0, 0], [0, 1, 1, 1, 0], [0, 0, -1, 1, 1]])
    rows = judged_rows(torch.eye(2)[predicted], labels, ValidityVerdicts(classes, None), 0)
    expected = {"failures": 2, "mismatches": 3, "validity": 0.8, "label_accuracy": 0.5, "corrected_accuracy": 0.5}
    assert {row.measure: row.value for row in rows} == pytest.approx(expected | {"false_positive_ratio": 2 / 3})
