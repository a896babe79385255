"""Networks for images, ours and the user's, and adequacy metrics on them."""

import copy
import dataclasses
import os

import numpy as np
import pytest
import torch
from torch import nn

from dlqa_core import InputError
from dlqa_core.experiments.robustness import Robustness
from dlqa_core.generators.attacks.gradient_sign import Pgd
from dlqa_core.harness.health import examine
from dlqa_core.harness.losses import differentiable_fol
from dlqa_core.manifold.vae import Vae
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.models.base import Architecture
from dlqa_core.models.user.exported import load_exported
from tests.helpers import DEVICE, image_subject, own_subject, plain_module, run_cell, values_of


@pytest.mark.parametrize(
    ("name", "shape", "parameters"),
    [
        ("lenet1", (1, 28, 28), 7206),
        ("lenet5", (1, 28, 28), 107_786),
        ("lenet5", (3, 32, 32), 136_886),
        ("convnet1", (1, 28, 28), 594_922),
        ("convnet2", (3, 32, 32), 2_915_114),
        ("resnet20", (3, 32, 32), 272_474),
        ("resnet32", (3, 32, 32), 466_906),
        ("nin", (3, 32, 32), 966_986),
        ("resnet18", (3, 32, 32), 11_173_962),
        ("vgg11", (3, 32, 32), 9_231_114),
    ],
)
def test_networks_have_their_published_sizes(name, shape, parameters):
    with torch.device("meta"):
        assert sum(each.numel() for each in Architecture.named(name)().fitted_to(shape, 10).parameters()) == parameters


@pytest.mark.parametrize(
    "name", ["lenet1", "convnet1", "convnet2", "nin", "resnet20", "resnet50", "vgg16", "densenet121"]
)
def test_every_family_takes_small_and_oblong_images(name):
    module = Architecture.named(name)().fitted_to((1, 8, 11), 3)
    assert module(torch.rand(2, 1, 8, 11)).shape == (2, 3)


def test_training_learns_repeats_itself_and_reports_divergence(digits, lenet):
    assert lenet.health().accuracy > 0.93
    first, second = (image_subject(digits, "lenet1", epochs=1).model.weights() for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)
    wild = image_subject(digits, "lenet1", epochs=3, optimiser="sgd", learning_rate=1e6, l2=1e3)
    assert examine(wild.model, digits.test).status == "diverged"


def test_a_neuron_is_a_channels_mean_and_the_shortcuts_change_nothing(lenet):
    module, inputs = plain_module(lenet), lenet.model.as_inputs(lenet.data.test.inputs[:20])
    trace = lenet.model.trace(inputs)
    assert lenet.model.widths == [6, 16, 120, 84]
    assert [layer.kind for layer in lenet.model.layers] == ["convolution", "convolution", "dense", "dense"]
    assert torch.allclose(trace.layers[1], module[:5](inputs).mean(dim=(2, 3)), atol=1e-5)
    assert torch.allclose(lenet.model.scores(inputs), module(inputs), atol=1e-4)
    labels, leaf = (trace.predicted + 1) % 10, inputs.clone().requires_grad_()
    (expected,) = torch.autograd.grad(differentiable_fol(leaf, trace._replace(logits=module(leaf)), labels).sum(), leaf)
    assert torch.allclose(
        lenet.model.value_and_gradient(inputs, differentiable_fol, labels, second_order=True).gradients,
        expected,
        rtol=1e-3,
        atol=1e-3,
    )


@pytest.mark.parametrize("name", [name for name in Metric.available() if name != "none"])
def test_every_adequacy_metric_streams_over_a_convolutional_network(lenet, name, monkeypatch):
    metric, inputs = (
        Metric.named(name)(**{"vae": Vae(epochs=1)} if name == "mcc" else {}),
        lenet.model.as_inputs(lenet.data.test.inputs[:60]),
    )
    odd = torch.cat([inputs, (inputs + inputs.flip(0)).clamp(max=1)])
    whole = metric.adequacy(lenet, odd)
    assert 0 < metric.adequacy(lenet, odd[-20:]) <= whole
    monkeypatch.setattr(lenet.model, "batch_size", 7)
    assert metric.adequacy(lenet, odd) == pytest.approx(whole, rel=0.02)


class Twin(nn.Module):
    """Takes other bounds, flattens with `view`, and has dropout and batch norm that do nothing in evaluation."""

    def __init__(self, plain, low, high, ending):
        super().__init__()
        self.plain, self.low, self.high, self.ending = plain, low, high, ending
        self.dropout, self.norm = nn.Dropout(), nn.BatchNorm1d(10, eps=1e-12)

    def forward(self, images):
        maps = self.plain[:6](images.sub_(self.low).div_(self.high - self.low))
        return self.ending(self.norm(self.plain[7:](self.dropout(maps.view(len(maps), -1)))))


@pytest.mark.parametrize(
    ("bounds", "ending"), [((0, 255), nn.Identity()), ((-2, 2.6), nn.Softmax(1)), ((0, 1), nn.LogSoftmax(1))]
)
def test_twins_of_a_model_give_the_same_findings_and_are_left_as_they_were(lenet, bounds, ending):
    twin = Twin(plain_module(lenet), *bounds, ending).to(DEVICE).train()
    before = copy.deepcopy(twin.state_dict())
    theirs = own_subject(twin, dataclasses.replace(lenet.data, bounds=bounds))
    cells = [
        values_of(run_cell(Robustness(inputs=10_000), each, Pgd(random_start=False), Metric.named("nc")()))
        for each in (lenet, theirs)
    ]
    assert cells[1] == pytest.approx(cells[0], rel=0.01)
    assert twin.training
    assert all(torch.equal(before[name], each) for name, each in twin.state_dict().items())


def test_a_function_has_gradients_unless_it_cuts_them(lenet):
    module = plain_module(lenet)
    assert "backpropagation" in own_subject(lambda images: module(images), lenet.data).offers
    opaque = own_subject(lambda images: module(images).detach().cpu().numpy(), lenet.data)
    assert opaque.health().accuracy == lenet.health().accuracy
    (row, *_) = run_cell(Robustness(), opaque, Pgd(), Metric.named("none")()).rows
    assert (row.value, row.note) == (None, "skipped: pgd needs a model that PyTorch can differentiate")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda images: torch.rand(len(images), 10), "changes from call to call"),
        (lambda images: images.flatten(1)[:, :4] - 2, "has 4 classes, but the images have 10"),
        (nn.Linear, "not the class Linear"),
        (np.zeros(3), "not a ndarray"),
    ],
)
def test_unfit_models_are_refused(digits, model, message):
    with pytest.raises(InputError, match=message):
        own_subject(model, digits)


class Careful(nn.Module):
    """A frozen first layer, a sigmoid as wide as its output, and a softmax in evaluation mode alone."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.last = (
            nn.Linear(64, 32).requires_grad_(False),
            nn.Linear(32, 10),
            nn.Linear(10, 10),
        )

    def forward(self, images):
        logits = self.last(self.second(self.first(images.flatten(1))).sigmoid())
        return logits if self.training else logits.softmax(dim=1)


def test_retraining_trains_the_layers_that_the_user_would(digits):
    subject = own_subject(Careful().to(DEVICE), digits)
    inputs, labels = subject.model.as_inputs(digits.test.inputs[:5]), torch.zeros(5, dtype=torch.long)
    recipe = {"optimiser": "adam", "l2": 0, "learning_rate": 0.01, "epochs": 1, "batch_size": 256}
    before, after = subject.model.weights(), subject.retrained(inputs, labels, recipe, "").model.weights()
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == {"second", "last"}


@pytest.mark.skipif("DLQA_STAND_IN" in os.environ, reason="the stand-in for a GPU cannot be exported")
def test_an_exported_program_takes_a_single_image(lenet, tmp_path):
    module, inputs = plain_module(lenet).append(nn.Softmax(1)), lenet.model.as_inputs(lenet.data.test.inputs[:3])
    torch.export.save(
        torch.export.export(module, (inputs,), dynamic_shapes=[{0: torch.export.Dim("rows")}]), tmp_path / "a.pt2"
    )
    theirs = own_subject(load_exported((tmp_path / "a.pt2").read_bytes()), lenet.data).model.trace(inputs[:1])
    ours = lenet.model.trace(inputs[:1])
    assert torch.allclose(theirs.logits, ours.logits, atol=1e-4)
    assert torch.allclose(theirs.neurons, ours.neurons, atol=1e-4)
