"""Regression, on tables and images, and TRADES."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from dlqa_core import InputError, load_dataset, load_images
from dlqa_core.base.identity import random_stream
from dlqa_core.base.warping import rotated
from dlqa_core.contexts.base import Context
from dlqa_core.contexts.strata import Strata
from dlqa_core.experiments.training import ModelConfig, train_models
from dlqa_core.generators.attacks.gradient_sign import Pgd
from dlqa_core.generators.attacks.runner import AttackRunner
from dlqa_core.models.base import TrainingSpec
from dlqa_core.models.convnets import Dense
from dlqa_core.models.fitting import fit
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.trades import Trades
from tests.helpers import DEVICE, image_subject, loans, loans_table, recipe_of


@pytest.fixture(scope="module")
def incomes():
    return loans_table(label="income", positive=None, sensitive=[], task="regression", error_threshold=10)


def test_targets_are_scaled_by_the_training_rows_and_the_threshold_with_them(incomes):
    scale, real = incomes.regression, loans()["income"].to_numpy()[incomes.positions]
    assert (incomes.train.labels.min(), incomes.train.labels.max()) == pytest.approx((-1, 1))
    assert scale.unscaled(incomes.test.labels[:, 0]) == pytest.approx(real[len(incomes.train) :], abs=1e-4)
    assert scale.threshold * scale.half_range == pytest.approx(10)
    with pytest.raises(InputError, match="job must hold finite numbers"):
        loans_table(label="job", positive=None, task="regression")


def test_a_stack_learns_a_regression_as_torch_optim_does(incomes):
    architecture = Mlp(hidden=(8,))
    spec = TrainingSpec(recipe_of(architecture, epochs=3, learning_rate=0.01), incomes.train, "test")
    (stacked,), plain = (
        architecture.train(incomes, [spec], DEVICE),
        fit(architecture.untrained(incomes, spec), spec, DEVICE),
    )
    assert all(torch.allclose(each, plain.weights()[name], atol=1e-4) for name, each in stacked.weights().items())


def test_a_real_table_is_learnt(shared):
    crime, architecture = load_dataset("crime", root=shared / "data", task="regression"), Mlp()
    config = ModelConfig(Context.named("baseline")(), {"seed": 0}, recipe_of(architecture), "test")
    (trained,) = train_models(architecture, crime, [config], DEVICE)
    guessing = np.abs(crime.test.labels - np.median(crime.train.labels)).mean() * crime.regression.half_range
    assert {row.measure: row.value for row in trained.outcome.rows}["mean_absolute_error"] < 0.8 * guessing


def test_contexts_resample_and_shift_the_bands_of_the_target(incomes):
    def data(name, setting):
        context = Context.named(name)()
        return context.training_data(incomes, context.checked(setting, incomes, None), random_stream("test"))

    skewed, shifted = data("selection_bias", {"band=5": 0.6}), data("label_bias", {"band=1": -0.2})
    assert (skewed.labels > np.quantile(incomes.train.labels, 0.8)).mean() == pytest.approx(0.6, abs=0.01)
    assert np.allclose(
        (shifted.labels - shifted.true_labels)[:, 0], -0.2 * (Strata(incomes).of(shifted) == 0), atol=1e-6
    )


def test_rotation_is_scipys_and_its_angle_can_be_learnt():
    image = ndimage.gaussian_filter(np.pad(np.random.default_rng(0).random((6, 10)), 6), 1)
    ours = rotated(torch.tensor(image)[None, None], torch.tensor([30.0]))[0, 0].numpy()
    assert ours == pytest.approx(ndimage.rotate(image, 30, reshape=False, order=1), abs=1e-4)
    angles = load_images("digits", rotate=45)
    health = image_subject(angles, "dense", learning_rate=0.003).health()
    assert (health.status, health.loss * angles.regression.half_range < 10) == ("ok", True)


def test_trades_buys_robustness(digits):
    plain, careful = (
        image_subject(digits, Dense(dropout=0, trades=each), epochs=12, learning_rate=0.005)
        for each in (None, Trades(steps=3))
    )
    robust = [
        AttackRunner(epsilon=0.1, inputs=400).run(Pgd(), each, digits.test, "").withstood.float().mean()
        for each in (plain, careful)
    ]
    assert robust[1] > robust[0] + 0.15
    assert careful.health().accuracy > 0.9
