"""Compute the losses that attacks climb, and those by which Chen et al. (2023) judge a test."""

from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.rowwise import norms
from dlqa_core.harness.model_under_test import ModelUnderTest, Trace

Norm = Literal["linf", "l2"]


def cross_entropy(inputs: Tensor, trace: Trace, targets: Tensor) -> Tensor:
    """Return each row's cross-entropy against its target, which is a class or a row of probabilities.

    It is in float64, since a confident model's loss has no gradient in float32.
    """
    return torch.nn.functional.cross_entropy(trace.scores.double(), targets, reduction="none")


def of_class(scores: Tensor, classes: Tensor) -> Tensor:
    return scores.gather(1, classes.unsqueeze(1)).squeeze(1)


def margin(scores: Tensor, labels: Tensor) -> Tensor:
    """Return how far each label's score is ahead of the best other class's."""
    return of_class(scores, labels) - scores.scatter(1, labels.unsqueeze(1), -torch.inf).amax(dim=1)


def margin_loss(inputs: Tensor, trace: Trace, labels: Tensor) -> Tensor:
    """Return the loss of Carlini and Wagner, whose gradient keeps its direction under any scale and offset."""
    return -margin(trace.scores, labels)


def differentiable_fol(inputs: Tensor, trace: Trace, targets: Tensor) -> Tensor:
    """Return the first-order loss in the L2 norm with an epsilon of 1, in a form that can be differentiated.

    It serves as part of an objective, whose gradient is then of the second order.
    """
    (gradients,) = torch.autograd.grad(cross_entropy(inputs, trace, targets).sum(), inputs, create_graph=True)
    return norms(gradients)


def zero_order_loss(model: ModelUnderTest, inputs: Tensor, targets: Tensor) -> Tensor:
    """Return each input's zero-order loss (ZOL), which is its cross-entropy."""
    return cross_entropy(inputs, Trace(model.logits(inputs), []), targets)


def first_order_loss(
    model: ModelUnderTest, inputs: Tensor, targets: Tensor, seeds: Tensor, epsilon: float, norm: Norm
) -> Tensor:
    """Return each input's first-order loss (FOL): how much its loss could still rise, going by the gradient.

    The move is bounded by `epsilon`: around the seed in the L-infinity norm, and around the input in the L2 norm.
    """
    gradients = model.value_and_gradient(inputs, cross_entropy, targets).gradients
    if norm == "l2":
        return epsilon * norms(gradients).double()
    # Term by term, as the two sums nearly cancel once an attack has converged.
    return (epsilon * gradients.abs() - (inputs - seeds) * gradients).flatten(1).sum(dim=1, dtype=torch.float64)


def pair_targets(model: ModelUnderTest, firsts: Tensor) -> Tensor:
    """Return the first members' probabilities. A pair's loss is its second member's cross-entropy against them."""
    return model.scores(firsts).double().softmax(dim=1)


def pair_first_order_loss(model: ModelUnderTest, firsts: Tensor, seconds: Tensor) -> Tensor:
    return first_order_loss(model, seconds, pair_targets(model, firsts), firsts, 1.0, "l2")
