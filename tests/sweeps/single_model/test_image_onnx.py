"""An ONNX model of images gets the figure of the module that it was made from, or a doubt."""

import numpy as np
import pytest
import torch
from torch import nn

from dlqa_core.auditing import image_robustness
from dlqa_core.generators.attacks.square import Square
from sweeps import audit_images
from tests.sweeps.single_model.test_image_robustness import Changed, Linear

pytestmark = pytest.mark.filterwarnings("ignore")

IMAGES = torch.rand(4, 1, 6, 6)
# The change to the module, an example of its input, and whether its batch may have any size.
EXPORTS = {
    "plain": (lambda f, x: f(x), IMAGES, True),
    "fixed batch": (lambda f, x: f(x), IMAGES, False),
    "one image, squeezed": (lambda f, x: f(x).squeeze(), IMAGES[:1], False),
    "channels last": (lambda f, x: f(x.permute(0, 3, 1, 2)), IMAGES.permute(0, 2, 3, 1), True),
    "bytes": (lambda f, x: f(x.float() / 255), IMAGES.byte(), True),
    "softmax": (lambda f, x: f(x).softmax(dim=1), IMAGES, True),
    "pooled": (lambda f, x: f(x)[:, :, None, None], IMAGES, True),
    "features first": (lambda f, x: (x.flatten(1)[:, :7], f(x)), IMAGES, True),
    "probabilities first": (lambda f, x: ((300 * f(x)).softmax(dim=1), f(x)), IMAGES, True),
}


@pytest.fixture(autouse=True)
def shorter_square(monkeypatch):
    """So short an attack leaves much to the finite differences, as the full one does on larger images."""
    monkeypatch.setattr(image_robustness, "Square", lambda: Square(steps=20))
    monkeypatch.setattr(image_robustness, "_CURVE_SQUARE", Square(steps=1))


def exported(module, example, is_dynamic, folder):
    shapes = ({0: torch.export.Dim("rows")},) if is_dynamic else None
    torch.onnx.export(module.eval(), (example,), folder / "net.onnx", dynamic_shapes=shapes, verbose=False)
    return folder / "net.onnx"


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_keeps_the_robust_accuracy(tmp_path, name):
    linear, (change, *how) = Linear(0, tmp_path), EXPORTS[name]
    found = linear.audit(exported(Changed(linear, change), *how, tmp_path))
    assert found.doubts == []
    assert found.robust_accuracy == pytest.approx(linear.robust_accuracy(), abs=0.05 if name == "bytes" else 1e-6)
    assert found.bounds == (0, 255 if name == "bytes" else 1)


def test_a_saturated_export_is_doubted(tmp_path):
    linear = Linear(0, tmp_path)
    path = exported(Changed(linear, lambda f, x: (300 * f(x)).softmax(dim=1)), IMAGES, True, tmp_path)
    found = linear.audit(path, min_robust_accuracy=0.1, out=tmp_path / "out")
    assert (found.passed, "Let it return logits" in found.doubts[0]) == (False, True)
    assert "autoattack" not in (tmp_path / "out" / "report.html").read_text()


def wide_model(side, folder):
    """Return a linear classifier of larger images, the epsilon that breaks half of them, and their file."""
    torch.manual_seed(0)
    weights, labels = torch.randn(side * side), torch.arange(8) % 2
    strengths = torch.linspace(0.02, 0.16, 8) * (2 * labels - 1)
    images = 0.5 + strengths[:, None] * weights.sign()
    np.savez(folder / "wide.npz", x=images.reshape(8, side, side).numpy(), y=labels.numpy())
    net = nn.Sequential(nn.Flatten(), nn.Linear(side * side, 1)).requires_grad_(False)
    net[1].weight.data, net[1].bias.data = weights[None] / side, -weights.sum()[None] / side / 2
    return net, {"data": folder / "wide.npz", "epsilon": 0.09, "detector": "none"}


def test_finite_differences_find_what_the_square_attack_misses(tmp_path):
    net, options = wide_model(36, tmp_path)
    found = audit_images(model=lambda x: net(x).numpy(), **options)
    assert (found.attacks["robust_accuracy"].tolist(), found.doubts) == ([1, 0.5], [])


def test_large_images_or_noisy_outputs_are_doubted_without_gradients(tmp_path):
    net, options = wide_model(36, tmp_path)
    noisy = audit_images(model=lambda x: (net(x) + 0.1 * (1e4 * net(x)).sin()).numpy(), **options)
    assert "too coarse" in noisy.doubts[0]
    net, options = wide_model(65, tmp_path)
    assert "more than 4,096 values" in audit_images(model=lambda x: net(x).numpy(), **options).doubts[0]
    assert audit_images(model=net, **options).doubts == []
