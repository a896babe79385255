"""An audit of images never takes a failed attack for robustness."""

import json

import numpy as np
import pytest
import torch
from torch import nn

from dlqa_core import InputError, load_images
from dlqa_core.auditing import image_robustness
from dlqa_core.data.table_files import Format
from dlqa_core.generators.attacks.square import Square
from sweeps import audit_images
from sweeps.single_model.enhancing import enhance
from sweeps.single_model.image_audit_output import findings
from sweeps.single_model.roles import ColumnRoles

EPSILON = 0.06


@pytest.fixture(autouse=True)
def shorter_square(monkeypatch):
    """The full attack's 5,000 steps take seconds, and these images have few pixels."""
    monkeypatch.setattr(image_robustness, "Square", lambda: Square(steps=400))


class Linear:
    """A random linear classifier with its images, whose robust accuracy has a closed form."""

    def __init__(self, seed, folder, classes=4):
        random = torch.Generator().manual_seed(seed)
        self.weights = torch.randn(classes, 36, generator=random)
        self.labels = torch.arange(60) % classes
        strengths = 0.25 * torch.rand(60, 1, generator=random)
        self.images = (0.5 + strengths * self.weights[self.labels].sign()).reshape(60, 1, 6, 6)
        self.path = folder / "images.npz"
        np.savez(self.path, x=self.images.numpy(), y=self.labels.numpy())

    def __call__(self, images):
        return (images.flatten(1) - 0.5) @ self.weights.T.to(images)

    def robust_accuracy(self, epsilon=EPSILON):
        logits = self(self.images)
        reach = epsilon * (self.weights[self.labels, None] - self.weights).abs().sum(dim=2)
        return float((logits.gather(1, self.labels[:, None]) - logits >= reach).all(dim=1).double().mean())

    def audit(self, model=None, **options):
        return audit_images(self.path, model=model or self, **{"epsilon": EPSILON, "detector": "none"} | options)


def by_hand(logits):
    powers = (logits - logits.amax(dim=1, keepdim=True)).exp()
    return powers / powers.sum(dim=1, keepdim=True)


def misdirected(images):
    return 2 * images.detach() - images


# Each keeps the predictions, but for a rounding of a pixel or a logit.
HARMLESS = {
    "scaled up": lambda f, x: 1e3 * f(x),
    "scaled down": lambda f, x: 1e-7 * f(x),
    "offset": lambda f, x: f(x) + 1e5,
    "offset in float64": lambda f, x: f(x.double()) - 1e12,
    "cubed": lambda f, x: (f(x) + 30) ** 3,
    "a class ruled out": lambda f, x: nn.functional.pad(f(x), (0, 1), value=-1e9),
    "saturated softmax": lambda f, x: (100 * f(x)).softmax(dim=1),
    "softmax by hand": lambda f, x: by_hand(f(x)),
    "half": lambda f, x: (5 * f(x.half())).float(),
    "bfloat16": lambda f, x: f(x.bfloat16()),
    "features first": lambda f, x: (x.flatten(1)[:, :4], x * 2, f(x)),
    "squeezed": lambda f, x: f(x).squeeze(),
    "through NumPy": lambda f, x: f(x).detach().numpy(),
    "probabilities first": lambda f, x: ((300 * f(x)).softmax(dim=1), f(x)),
    "pooled": lambda f, x: f(x)[:, :, None, None],
}
MASKING = {
    "NaN gradients": lambda f, x: f(torch.where(x < 2, x, (x - 2).sqrt())),
    "rounded pixels": lambda f, x: f((255 * x).round() / 255),
    "some pixels detached": lambda f, x: f(torch.cat([x[:, :, :4], x[:, :, 4:].detach()], dim=2)),
    "reversed gradients": lambda f, x: f(misdirected(x)),
    "saturated softmax by hand": lambda f, x: by_hand(300 * f(x)),
    "classes": lambda f, x: f(x).argmax(dim=1),
    "rounded probabilities": lambda f, x: f(x).softmax(dim=1).detach().numpy().round(1),
}


@pytest.mark.parametrize(("seed", "change"), list(enumerate(HARMLESS)))
def test_a_change_that_keeps_the_predictions_keeps_the_robust_accuracy(tmp_path, seed, change):
    linear = Linear(seed, tmp_path)
    found = linear.audit(lambda images: HARMLESS[change](linear, images))
    assert 0.2 < linear.robust_accuracy() < found.accuracy - 0.1
    assert (found.robust_accuracy, found.doubts) == (pytest.approx(linear.robust_accuracy(), abs=0.05), [])
    expected = [linear.robust_accuracy(each) for each in found.curve["epsilon"]]
    assert found.curve["robust_accuracy"].tolist() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(("seed", "change"), list(enumerate(MASKING)))
def test_a_change_that_blinds_the_attacks_is_doubted(tmp_path, seed, change):
    linear = Linear(seed, tmp_path)
    found = linear.audit(lambda images: MASKING[change](linear, images))
    assert "gradients" in found.doubts[0]
    assert found.notes[0] == found.doubts[0]
    if "softmax" not in change and change not in ("classes", "rounded probabilities"):
        assert found.robust_accuracy == pytest.approx(linear.robust_accuracy(), abs=0.05)


def test_gradients_that_are_true_but_lead_nowhere_are_found_out(tmp_path):
    linear = Linear(0, tmp_path)
    slow = linear.audit(lambda images: linear(images + 0.004 * (700 * images).sin()))
    assert slow.doubts or slow.robust_accuracy == pytest.approx(linear.robust_accuracy(), abs=0.05)
    fast = linear.audit(lambda images: linear(images + 0.002 * (5000 * images).sin()))
    assert "a short attack without them broke" in fast.doubts[0]


def test_outputs_that_hide_how_near_the_boundary_is_are_doubted(tmp_path):
    linear = Linear(0, tmp_path)
    found = linear.audit(lambda x: nn.functional.one_hot(linear(x).argmax(dim=1), 4) + 0.01 * linear(x.flip(3)))
    assert any("jump from one class to another" in doubt for doubt in found.doubts)


def test_a_gate_does_not_pass_by_the_choice_of_a_weak_attack(tmp_path):
    linear, weak = Linear(0, tmp_path), "{name: pgd, steps: 1}"
    lenient = linear.audit(attacks=weak, min_robust_accuracy=0.1)
    assert (lenient.passed, "the default attacks would leave" in findings(lenient)[-1]) == (True, True)
    strict = linear.audit(attacks=weak, min_robust_accuracy=linear.robust_accuracy() + 0.1)
    assert (strict.passed, strict.robust_accuracy > strict.gates[0].limit) == (False, True)


def test_bounds_far_wider_than_the_pixels_are_among_the_findings(tmp_path):
    linear = Linear(0, tmp_path)
    assert "--bounds puts black at 0 and white at 255" in findings(linear.audit(bounds=(0, 255)))[-1]


def test_a_model_that_no_epsilon_breaks_is_doubted(tmp_path):
    linear = Linear(0, tmp_path, classes=2)
    # The images are of one class, so that predicting nothing else is not suspect in itself.
    np.savez(linear.path, x=linear.images[::2].numpy(), y=linear.labels[::2].numpy())
    found = linear.audit(lambda images: 1e-3 * linear(images) + torch.tensor([1.0, 0.0]))
    assert "Even with an epsilon of 1" in found.doubts[0]


def test_outputs_that_are_not_finite_under_attack_are_doubted(tmp_path):
    linear = Linear(0, tmp_path)

    def fragile(images):
        is_real = images.detach().sub(0.5).abs().flatten(1).std(dim=1, keepdim=True) < 1e-3
        return linear(images) * torch.where(is_real, 1, torch.nan)

    assert any("outputs are not finite" in doubt for doubt in linear.audit(fragile).doubts)


def test_a_figure_of_zero_needs_no_doubt(tmp_path):
    linear = Linear(0, tmp_path)
    found = linear.audit(lambda images: linear(misdirected(images)), epsilon=0.4)
    assert (found.robust_accuracy, found.doubts) == (0, [])


@pytest.mark.parametrize("change", ["scaled up", "scaled down", "reversed gradients"])
def test_a_named_attack_keeps_its_own_figure_which_is_doubted_if_it_was_blunted(tmp_path, change):
    linear = Linear(1, tmp_path)
    plain = linear.audit(attacks="fgsm")
    assert (plain.attacks["attack"].tolist(), plain.doubts) == (["fgsm"], [])
    found = linear.audit(lambda images: (HARMLESS | MASKING)[change](linear, images), attacks="pgd")
    assert found.robust_accuracy > linear.robust_accuracy() + 0.1
    assert found.doubts


@pytest.mark.parametrize("seed", range(2))
def test_a_trained_network_gets_no_doubts_and_the_same_figure_at_any_scale(tmp_path, seed):
    digits = load_images("digits")
    torch.manual_seed(seed)
    net = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    pixels, labels = torch.tensor(digits.train.inputs) / digits.train.inputs.max(), torch.tensor(digits.train.labels)
    optimiser = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(100):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(pixels), labels.long()).backward()
        optimiser.step()
    plain, scaled = (
        audit_images("digits", model=model, inputs=100, detector="none")
        for model in (net, lambda x: 200 * net(x) + 1e4)
    )
    assert plain.doubts == scaled.doubts == []
    assert 0.1 < plain.robust_accuracy == pytest.approx(scaled.robust_accuracy, abs=0.05)


def test_a_doubt_leads_the_headline_and_fails_the_gate(cli, tmp_path):
    linear = Linear(0, tmp_path)
    (tmp_path / "m.py").write_text(
        f"import torch\nweights = torch.tensor({linear.weights.tolist()})\n"
        "def plain(x): return (x.flatten(1) - 0.5) @ weights.T\n"
        "def masked(x): return plain((255 * x).round() / 255)\n"
    )
    options = ["--epsilon", 0.002, "--min-robust-accuracy", 0.1, "--detector", "none", "--inputs", 10]
    plain = cli("audit", linear.path, "--model", f"{tmp_path}/m.py:plain", *options)
    assert (plain.returncode, plain.stdout.count("under one grey level")) == (0, 1)
    masked = cli("audit", linear.path, "--model", f"{tmp_path}/m.py:masked", *options, "--out", tmp_path)
    assert (masked.returncode, masked.stdout.startswith("dlqa cannot vouch")) == (1, True)
    assert "cannot vouch" in (tmp_path / "report.html").read_text()
    found = json.loads(cli("audit", linear.path, "--model", f"{tmp_path}/m.py:masked", *options, "--json").stdout)
    assert (found["passed"], len(found["doubts"])) == (False, 1)


def test_an_error_in_dlqa_is_not_blamed_on_the_model(tmp_path, monkeypatch):
    linear = Linear(0, tmp_path)
    with pytest.raises(InputError, match=r"The model.* failed.*ZeroDivisionError"):
        linear.audit(preprocess=lambda images: 1 / 0)
    monkeypatch.setattr(Square, "attack", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        linear.audit()


class Changed(nn.Module):
    def __init__(self, linear, change):
        super().__init__()
        self.layer, self.change = nn.Linear(36, len(linear.weights), bias=False), change
        self.layer.weight.data = linear.weights.clone()

    def forward(self, images):
        return self.change(lambda each: self.layer(each.flatten(1) - 0.5), images)


def enhanced(linear, change, out, **options):
    # Every image is in both splits, so that the closed form holds.
    arrays = {"x": linear.images.numpy(), "y": linear.labels.numpy()}
    np.savez(linear.path, **{f"{name}_{split}": each for name, each in arrays.items() for split in ("train", "test")})
    model = {"model": Changed(linear, change), "preprocess": None, "outputs": None, "classes": None}
    nothing = dict.fromkeys(("root", "generator", "selector", "detector", "seconds"))
    roles = ColumnRoles(None, [], [], [], [])
    given = {"roles": roles, "form": Format(), "image_format": {}, "model": model, "seed": 0, "out": out}
    return enhance(str(linear.path), rounds=1, epsilon=EPSILON, epochs=1, **given, **nothing, **options)


@pytest.mark.parametrize("change", ["scaled up", "scaled down"])
def test_enhance_measures_the_true_robustness_at_any_scale(tmp_path, change):
    linear = Linear(2, tmp_path)
    found = enhanced(linear, HARMLESS[change], tmp_path / "out")
    assert found.rounds["adaptive_quality"][0] == pytest.approx(linear.robust_accuracy(), abs=0.05)
    assert (found.is_met, found.doubts, found.rounds["pool"][1] > 0) == (False, [], True)


def test_enhance_refuses_or_doubts_masked_gradients(tmp_path):
    linear = Linear(2, tmp_path)
    with pytest.raises(InputError, match="gradients are not finite"):
        enhanced(linear, MASKING["NaN gradients"], tmp_path / "out")
    found = enhanced(linear, MASKING["reversed gradients"], tmp_path / "out", judged_by="adaptive_quality")
    assert (found.stop, found.is_met, found.findings[0].startswith("dlqa cannot vouch")) == ("met", False, True)
