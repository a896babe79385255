"""Augmentation, schedules, early stopping and checkpoints, and dropout after convolutions."""

import dataclasses

import numpy as np
import pytest
import torch
from torch import nn

from dlqa_core import InputError, load_images
from dlqa_core.base.identity import random_stream
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.table import Split
from dlqa_core.models import fitting
from dlqa_core.models.augmentation import augmented
from dlqa_core.models.base import TrainingSpec
from dlqa_core.models.checkpoints import Checkpoints
from dlqa_core.models.convnets import Dense, LeNet1, LeNet5
from dlqa_core.models.early_stopping import hold_out
from dlqa_core.models.image_network import ImageNetwork
from dlqa_core.models.space import Space
from dlqa_core.models.trades import Trades
from tests.helpers import DEVICE, recipe_of

OPTIONS = {"augmentation": "crop_flip", "schedule": "one_cycle", "patience": 2}


@pytest.fixture(scope="module")
def few():
    return load_images("digits", max_rows=200).train


def small_network(width=4):
    layers = [nn.Conv2d(1, width, 3), nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, 4, 3), nn.Dropout(0.2)]
    return ImageNetwork(nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 10)))


def trained(data, checkpoints=None, *, build=small_network, trades=None, **values):
    recipe = recipe_of(LeNet1(), **{"epochs": 4, "learning_rate": 0.02} | values)
    return fitting.fit_new(lambda _: build(), TrainingSpec(recipe, data, "test", checkpoints), DEVICE, trades)


def are_equal(network, other):
    return all(torch.equal(each, other.weights()[name]) for name, each in network.weights().items())


def test_an_option_is_in_no_space_or_recipe_unless_it_is_given():
    plain = Space(LeNet5().hyperparameters(), {})
    for names in (plain.default_recipe, plain.written(), plain.free, plain.sample(1, random_stream(0))[0]):
        assert not OPTIONS.keys() & names.keys()
    given = {"patience": {"min": 1, "max": 3}, "augmentation": ["none", "crop"], "schedule": "cosine"}
    space, reordered = (Space(LeNet5().hyperparameters(), each) for each in (given, dict(reversed(given.items()))))
    recipes = space.sample(6, random_stream(0))
    assert recipes == reordered.sample(6, random_stream(0))
    assert [{each[name] for each in recipes} for name in given] == [{1, 2, 3}, {"none", "crop"}, {"cosine"}]


def test_each_option_changes_the_weights_and_its_default_does_not(few):
    plain = trained(few)
    assert are_equal(plain, trained(few, augmentation="none", schedule="constant", patience=0))
    assert not any(are_equal(plain, trained(few, **{name: value})) for name, value in OPTIONS.items())


@pytest.mark.parametrize(("augmentation", "count"), [("none", 1), ("flip", 2), ("crop", 15), ("crop_flip", 30)])
def test_augmentation_gives_every_window_and_mirror_image_and_nothing_else(augmentation, count):
    image = torch.randint(1, 256, (3, 8, 12), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    padded = nn.functional.pad(image, (2, 2, 1, 1))
    windows = [padded[:, top : top + 8, left : left + 12] for top in range(3) for left in range(5)]
    expected = windows if "crop" in augmentation else [image]
    expected += [each.flip(2) for each in expected] if "flip" in augmentation else []
    found = augmented(image.to(DEVICE).expand(600, -1, -1, -1), augmentation, TorchRng(DEVICE, 0)).cpu().unique(dim=0)
    assert len(found) == count
    assert torch.equal(found, torch.stack(expected).unique(dim=0))


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("one_cycle", np.array([3, 9, 11, 9, 7, 5, 3, 1]) / 12),
        ("cosine", np.cos(np.pi * np.arange(1, 16, 2) / 32) ** 2),
    ],
)
def test_the_rate_follows_its_schedule_at_every_step(few, monkeypatch, schedule, shares):
    rates = []
    monkeypatch.setattr(torch.optim.SGD, "step", lambda self: rates.append(self.param_groups[0]["lr"]))
    trained(few, schedule=schedule, optimiser="sgd", batch_size=100)
    assert rates == pytest.approx(0.02 * shares)


def test_no_copy_of_a_held_out_image_is_trained_on(digits):
    repeated = digits.train.take(np.random.default_rng(0).integers(0, 400, 1200))
    kept, held_out = (repeated.take(rows) for rows in hold_out(repeated, "test"))
    assert not {each.tobytes() for each in kept.inputs} & {each.tobytes() for each in held_out.inputs}
    assert len(kept) + len(held_out) == 1200
    assert 80 < len(held_out) < 160
    assert set(held_out.labels) == set(range(10))
    with pytest.raises(InputError, match="leave none"):
        hold_out(digits.train.take(np.arange(5)), "test")


def test_early_stopping_keeps_the_best_epoch_and_never_learns_the_held_out_rows(few):
    noisy, kept = Split(few.inputs, np.random.default_rng(0).permutation(few.labels)), []
    stopped = trained(noisy, Checkpoints(None, kept.append, 0), epochs=50, patience=3)
    assert len(kept) + 1 == stopped.best_epoch + 3 < 20
    assert are_equal(stopped, trained(noisy.take(hold_out(noisy, "test")[0]), epochs=stopped.best_epoch))


def test_early_stopping_takes_a_regression():
    angles = load_images("digits", rotate=45, max_rows=200)
    recipe = recipe_of(LeNet1(), epochs=3, patience=1, augmentation="crop")
    assert LeNet1().train(angles, [TrainingSpec(recipe, angles.train, "test")], DEVICE)[0].best_epoch


@pytest.mark.parametrize(
    "how",
    [
        {"optimiser": "sgd", "l2": 1e-3, **OPTIONS},
        {"trades": Trades(steps=1), "schedule": "cosine"},
        {"epochs": 30, "patience": 3, "learning_rate": 0.1},
    ],
    ids=["sgd", "trades", "stopped early"],
)
def test_training_resumes_from_any_epoch_to_the_same_weights(few, how):
    kept = []
    whole = trained(few, Checkpoints(None, kept.append, 0), **how)
    assert are_equal(whole, trained(few, **how))
    assert 3 <= len(kept) < 29
    for checkpoint in kept[:1] + kept[-2:]:
        later = []
        resumed = trained(few, Checkpoints(checkpoint.content, later.append, 0), **how)
        assert are_equal(whole, resumed)
        assert resumed.best_epoch == whole.best_epoch
        assert [each.epoch for each in later] == [each.epoch for each in kept[checkpoint.epoch :]]


def test_a_short_training_makes_no_checkpoint(few):
    trained(few, Checkpoints(None, pytest.fail, 60))


def test_a_damaged_checkpoint_or_that_of_another_network_is_ignored(few):
    kept, others = [], []
    whole = trained(few, Checkpoints(None, kept.append, 0))
    trained(few, Checkpoints(None, others.append, 0), build=lambda: small_network(5))
    content = kept[0].content
    flipped = content[:-1] + bytes([content[-1] ^ 1])
    for bad in (content[:-9], flipped, content.replace(b'epoch\\": 1', b'epoch\\": 2'), b"none"):
        assert Checkpoints(bad, pytest.fail, 60).is_damaged
    for bad in (flipped, others[0].content):
        assert are_equal(whole, trained(few, Checkpoints(bad, pytest.fail, 60)))


def test_a_training_in_stages_resumes_only_its_first(few):
    def in_stages(checkpoints):
        spec = TrainingSpec(recipe_of(LeNet1(), epochs=3), few, "first", checkpoints)
        first = fitting.fit_new(lambda _: small_network(), spec, DEVICE)
        return fitting.fit(first, dataclasses.replace(spec, seed="second"), DEVICE)

    kept = []
    whole = in_stages(Checkpoints(None, kept.append, 0))
    assert are_equal(whole, in_stages(Checkpoints(kept[-1].content, pytest.fail, 60)))


def test_dropout_stands_after_each_stage_of_convolutions():
    layers = list(LeNet5(conv_dropout=0.25).fitted_to((1, 28, 28), 10))
    before = [type(layers[at - 1]) for at, each in enumerate(layers) if isinstance(each, nn.Dropout)]
    assert before == [nn.MaxPool2d] * 2
    for architecture, rate in ((Dense, 0.2), (LeNet5, 1.0)):
        with pytest.raises(InputError, match=r"no convolutions|below 1"):
            architecture(conv_dropout=rate)
