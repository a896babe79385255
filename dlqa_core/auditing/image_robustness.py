"""Measure one model's robust accuracy, and check that its attacks did not fail for some other reason."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dlqa_core.auditing.image_masking import ModelProbe, share_of
from dlqa_core.data.images import Images
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.generators.attacks.finite_differences import FiniteDifferences
from dlqa_core.generators.attacks.gradient_sign import Fgsm, Pgd
from dlqa_core.generators.attacks.margin_pgd import MarginPgd
from dlqa_core.generators.attacks.runner import AttackResult, AttackRunner
from dlqa_core.generators.attacks.square import Square
from dlqa_core.harness.subject import Subject

# A robust accuracy that may be too high by more than this is doubted.
TOLERANCE = 0.03
# Of the epsilon asked for, the further ones that the curve is drawn through.
_CURVE = (0.25, 0.5, 2.0)
_SHORT_SQUARE, _CURVE_SQUARE = Square(steps=300), Square(steps=500)
_LONG_MARGIN = MarginPgd(steps=50, targets=9)
_MOST_CHECKED, _MOST_UNBOUNDED = 100, 32
# In an image of more values, the square attack falls behind gradients, and finite differences cost too much.
_MOST_FOR_SQUARE, _MOST_FOR_DIFFERENCES = 1024, 4096
_LET_IT_RETURN_LOGITS = "Let it return logits, and not classes or rounded or saturated probabilities."
_GIVE_GRADIENTS = "Audit the PyTorch module that it was made from, in floating point."
ODD_SCALE = "The scale or offset of the model's outputs blunts the search"


@dataclass(frozen=True)
class MeasuredRobustness:
    """A model's robustness holds each attack's result, and the robust accuracy at several values of epsilon."""

    by_attack: dict[str, AttackResult]
    # By epsilon. A failure within a smaller one counts for every larger one too.
    curve: dict[float, float]
    notes: list[str]
    # Reasons to think that the true robust accuracy is lower.
    doubts: list[str]
    # What the default attacks would leave, going by a sample, if that is clearly less than the named ones left.
    estimate: float | None = None


def default_attacks(subject: Subject[Images]) -> dict[str, Attack]:
    """Return the attacks that go first if none is named. Without gradients, that is the square attack."""
    return {"fgsm": Fgsm(), "pgd": Pgd()} if "backpropagation" in subject.offers else {"square": Square()}


def on_small_epsilon(epsilon: float, bounds: tuple[float, float]) -> list[str]:
    """Return a sentence if epsilon is under one grey level, of 8 bits or of the deeper range that `bounds` give."""
    levels = max(255, bounds[1] - bounds[0])
    if epsilon * levels > 1 - 0.01:
        return []
    return [
        f"Epsilon is under one grey level (1/{levels:g}), so it says little about robustness. It is a share of "
        "the pixels' range, whatever the bounds: 8/255 is 0.031."
    ]


class RobustnessTest:
    """A robustness test attacks one sample of a subject's test images, and keeps track of those that withstand."""

    def __init__(self, subject: Subject[Images], epsilon: float, inputs: int, seed: str) -> None:
        self._subject, self._epsilon, self._inputs, self._seed = subject, epsilon, inputs, seed
        self._has_gradients = "backpropagation" in subject.offers
        self._values = math.prod(subject.data.input_shape)
        unattacked = self._run(Fgsm(), epsilon=0)
        self._rows, self._is_right = unattacked.rows, unattacked.is_right
        self._standing = self._is_right
        self._by_attack: dict[str, AttackResult] = {}

    def measure(self, attacks: Mapping[str, Attack] | None = None, *, with_curve: bool = True) -> MeasuredRobustness:
        """Run the attacks that are named and check their figure, or else run the default ones and back them up."""
        estimate = None
        if attacks:
            for name, attack in attacks.items():
                self._count(name, self._run(attack))
            curve_attack, (signs, estimate) = self._best_cheap(attacks), self._check_named()
        else:
            curve_attack, signs = self._attack_by_default()
        curve = self._curve(curve_attack, _CURVE if with_curve else (), exactly=not attacks)
        if curve[self._epsilon]:
            return MeasuredRobustness(self._by_attack, curve, [], signs, estimate)
        # Every image has a failure that the judge confirmed, so the figure is exact.
        return MeasuredRobustness(self._by_attack, curve, signs, [])

    def _run(
        self, attack: Attack, among: Tensor | None = None, *, epsilon: float | None = None, exactly: bool = False
    ) -> AttackResult:
        size = self._epsilon if epsilon is None else epsilon
        return AttackRunner(epsilon=size, inputs=self._inputs, failures_per_input=1).run(
            attack, self._subject, self._subject.data.test, self._seed, among=among, judges_exactly=exactly
        )

    def _count(self, name: str, found: AttackResult) -> None:
        self._by_attack[name], self._standing = found, self._standing & found.withstood

    def _back_up(self, attack: Attack, among: Tensor) -> None:
        """Attack some of the images that still stand. The result says what is left after all attacks so far."""
        found = self._run(attack, among, exactly=True)
        found.withstood.logical_and_(self._standing)
        self._count(attack.name, found)

    def _attack_by_default(self) -> tuple[Attack, list[str]]:
        """Run the default attacks, and return the one that suits the curve with any signs that they failed."""
        if not self._has_gradients:
            self._back_up(Square(), self._standing)
            if self._values <= _MOST_FOR_DIFFERENCES and self._standing.any():
                self._back_up(FiniteDifferences(), self._standing)
            return _CURVE_SQUARE, self._signs_in_outputs() or self._sign_without_bound()
        for name, attack in default_attacks(self._subject).items():
            self._count(name, self._run(attack))
        after_pgd = self._standing
        # On small images, the square attack can beat a short gradient attack with nothing masked.
        for margin in (MarginPgd(), _LONG_MARGIN):
            self._standing = after_pgd
            self._back_up(margin, after_pgd)
            after_margin, checked = self._standing, _some_of(self._standing, _MOST_CHECKED)
            if signs := self._signs_in_gradients():
                break
            self._back_up(_SHORT_SQUARE, checked)
            if not (signs := self._sign_of_square(checked, self._standing, share_of(after_margin))):
                signs = self._sign_without_bound()
                break
        if signs:
            # The full attack takes the short one's place, in the results too.
            self._standing = after_margin
            self._back_up(Square(), after_margin)
            return _CURVE_SQUARE, signs + self._signs_in_outputs()
        is_pgd_enough = share_of(after_pgd & ~after_margin) <= TOLERANCE
        return Pgd() if is_pgd_enough else MarginPgd(), self._signs_in_outputs()

    def _check_named(self) -> tuple[list[str], float | None]:
        """Try the backing attacks on some of what withstood the named ones, and return doubts and an estimate."""
        checked = _some_of(self._standing, _MOST_CHECKED)
        if not self._epsilon or not checked.any():
            return [], None
        figure, left = share_of(self._standing), checked
        signs = self._signs_in_outputs() + self._signs_in_gradients()
        if self._has_gradients:
            left = left & self._run(MarginPgd(), left).withstood
        elif self._values <= _MOST_FOR_DIFFERENCES:
            left = left & self._run(FiniteDifferences(), left, exactly=True).withstood
        after_square = left & self._run(_SHORT_SQUARE, left, exactly=True).withstood
        if self._has_gradients and not signs:
            left = left & self._run(_LONG_MARGIN, left & ~after_square).withstood
            signs = self._sign_of_square(left, after_square, figure * _ratio(left, checked))
        signs = signs or self._sign_without_bound()
        estimate = figure * _ratio(after_square, checked)
        if figure - estimate <= TOLERANCE:
            return signs, None
        if (probe := self.probe()) and probe.has_odd_scale():
            signs.append(f"{ODD_SCALE} for failures, in the attacks that were named.")
        return signs, estimate

    def probe(self) -> ModelProbe | None:
        """Return a probe around some of the images that still stand, or None if there is nothing to find out."""
        if not self._epsilon or not self._standing.any():
            return None
        model, rows = self._subject.model, self._rows[_some_of(self._standing, _MOST_CHECKED).cpu().numpy()]
        test = self._subject.data.test.take(rows)
        labels = torch.tensor(test.labels, device=model.device).long()
        return ModelProbe(model, model.as_inputs(test.inputs), labels, self._epsilon, self._seed)

    def _matters(self, share: float) -> bool:
        return share * share_of(self._standing) > TOLERANCE or share > 0.5

    def _signs_in_outputs(self) -> list[str]:
        if (probe := self.probe()) is None:
            return []
        if self._matters(share := probe.broken_outputs()):
            return [f"The model's outputs are not finite near {share:.0%} of the images that withstood the attacks."]
        if not self._has_gradients and self._matters(share := probe.flat_outputs()):
            return [
                f"The model has no gradients, and its outputs do not move near {share:.0%} of the images that "
                f"withstood, so the attack had nothing to follow. {_LET_IT_RETURN_LOGITS}"
            ]
        test = self._subject.data.test
        others = self._subject.model.as_inputs(test.take(np.arange(min(len(test), _MOST_CHECKED))).inputs)
        if (share := probe.jumping_outputs(others)) > 0.5:
            return [
                f"The model's outputs jump from one class to another with no warning, for {share:.0%} of the images "
                f"that withstood, so the attacks had nothing to follow. {_LET_IT_RETURN_LOGITS}"
            ]
        return [] if self._has_gradients else self._signs_of_size(probe)

    def _signs_of_size(self, probe: ModelProbe) -> list[str]:
        """Return a sign if the images are too large for the attacks that need no gradients."""
        if self._values > _MOST_FOR_DIFFERENCES:
            return [
                f"The model has no gradients, and attacks without them can miss many failures in images of more than "
                f"{_MOST_FOR_DIFFERENCES:,} values. These have {self._values:,}. {_GIVE_GRADIENTS}"
            ]
        if self._values > _MOST_FOR_SQUARE and probe.hides_single_values():
            return [
                "The model has no gradients, and its outputs are too coarse to estimate them from, as when it is "
                f"quantised. {_GIVE_GRADIENTS}"
            ]
        return []

    def _signs_in_gradients(self) -> list[str]:
        if not self._has_gradients or (probe := self.probe()) is None:
            return []
        for fault, share in probe.useless_gradients().items():
            if self._matters(share):
                return [
                    f"The model's gradients are masked: they are {fault} near {share:.0%} of the images that withstood "
                    "the attacks which follow them."
                ]
        if probe.has_misleading_gradients():
            return [
                "The model's gradients are masked: they do not say how its outputs really change, as when it rounds "
                "or detaches some of its values."
            ]
        return []

    def _sign_of_square(self, tried: Tensor, standing: Tensor, share_before: float) -> list[str]:
        """Return a sign of masking if the square attack broke much of what it `tried`, a sample of `share_before`."""
        broken = int((tried & ~standing).sum())
        if broken < 3 or share_before * broken / int(tried.sum()) <= TOLERANCE:
            return []
        return [
            f"The model's gradients seem masked: a short attack without them broke {broken} of {int(tried.sum())} "
            "images that had withstood the attacks which follow them."
        ]

    def _sign_without_bound(self) -> list[str]:
        """Return a sign of masking if the attack also fails when it may turn an image into any other."""
        tried = _some_of(self._standing, _MOST_UNBOUNDED)
        if not self._epsilon or not tried.any():
            return []
        attack = MarginPgd() if self._has_gradients else _SHORT_SQUARE
        left = tried & self._run(attack, tried, epsilon=1, exactly=True).withstood
        if _ratio(left, tried) <= 0.25:
            return []
        return [
            f"Even with an epsilon of 1, which allows any image, {attack.name} fails on {int(left.sum())} of "
            f"{int(tried.sum())} images. That is a sign of masked gradients or saturated outputs, not of robustness."
        ]

    def _best_cheap(self, attacks: Mapping[str, Attack]) -> Attack:
        """Return the most successful of the cheap attacks, so that the curve does not cost four AutoAttacks."""
        fewest = min(each.passes() for each in attacks.values())
        cheap = [name for name, each in attacks.items() if each.passes() <= 10 * fewest]
        return attacks[min(cheap, key=lambda name: int(self._by_attack[name].withstood.sum()))]

    def _curve(self, attack: Attack, multiples: tuple[float, ...], *, exactly: bool) -> dict[float, float]:
        standing, curve = self._is_right, {}
        for size in sorted({0, self._epsilon, *(min(1, each * self._epsilon) for each in multiples)}):
            if size == self._epsilon:
                standing = standing & self._standing
            elif size:
                # What withstood every attack at epsilon need not be tried again within less.
                among = standing & ~self._standing if size < self._epsilon else standing
                standing = standing & self._run(attack, among, epsilon=size, exactly=exactly).withstood
            curve[size] = share_of(standing)
        return curve


def _some_of(mask: Tensor, most: int) -> Tensor:
    """Keep the first few of a mask. The test split is shuffled, so they are a random sample."""
    return mask & (mask.cumsum(0) <= most)


def _ratio(part: Tensor, whole: Tensor) -> float:
    return int(part.sum()) / int(whole.sum())
