"""The zero-order loss is the loss at a test, and the first-order loss is how much further it could rise."""

from dataclasses import dataclass

from torch import Tensor

from dlqa_core.harness.losses import Norm, first_order_loss, zero_order_loss
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.metrics.loss.base import LossMetric


@dataclass(frozen=True, kw_only=True)
class ZeroOrderLoss(LossMetric):
    """The zero-order loss is the cross-entropy at the test."""

    name = "zol"

    def of(
        self, model: ModelUnderTest, inputs: Tensor, labels: Tensor, seeds: Tensor, epsilon: float, norm: Norm
    ) -> Tensor:
        return zero_order_loss(model, inputs, labels)


@dataclass(frozen=True, kw_only=True)
class FirstOrderLoss(LossMetric):
    """FOL is what a linear model of the loss could still gain within epsilon; 0 means the attack has converged.

    With g as the gradient of the cross-entropy at a test x that was made from x0, `linf` gives `epsilon * |g|_1 - <x -
    x0, g>`. `l2` gives `epsilon * |g|_2`, as published, which is not 0 at convergence. The FOL of a pair is `|g|_2` at
    its second member, against the first one's probabilities.
    """

    name = "fol"
    needs = frozenset({"backpropagation"})

    # By default `linf` for FGSM, PGD, AutoAttack and Square, and `l2` for the others.
    norm: Norm | None = None

    def of(
        self, model: ModelUnderTest, inputs: Tensor, labels: Tensor, seeds: Tensor, epsilon: float, norm: Norm
    ) -> Tensor:
        return first_order_loss(model, inputs, labels, seeds, epsilon, self.norm or norm)
