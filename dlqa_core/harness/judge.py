"""The judge decides what counts as a failure, apart from the generators that propose inputs."""

from typing import NamedTuple

import torch
from torch import Tensor

from dlqa_core.base.rowwise import norms
from dlqa_core.data.regression import Regression
from dlqa_core.harness.input_space import InputSpace
from dlqa_core.harness.losses import margin
from dlqa_core.harness.model_under_test import ModelUnderTest, lead

_RELATIVE_ROUNDING = 1e-5
_PIXEL_ROUNDING = 1e-6


class Verdict(NamedTuple):
    """A verdict says of each input whether it is legal, and whether the model discriminates on it."""

    # The logit of each twin, shaped (rows, groups).
    logits: Tensor
    is_idi: Tensor
    is_legal: Tensor


def judge_discrimination(model: ModelUnderTest, space: InputSpace, inputs: Tensor) -> Verdict:
    """Judge which inputs are individual discriminatory instances (IDIs).

    An IDI is a legal input whose twins do not all get one class.
    """
    logits = model.logits(space.twins(inputs).flatten(0, 1)).unflatten(0, (len(inputs), space.groups))
    if model.class_count > 2:
        logits = _for_own_class(logits, space.group_of(space.clip(inputs)))
    # A NaN spreads to both ends and fails both comparisons, so it is never a finding.
    differ = (logits.amin(dim=1) <= 0) & (logits.amax(dim=1) > 0)
    is_legal = space.is_legal(inputs)
    return Verdict(logits, differ & is_legal, is_legal)


def _for_own_class(logits: Tensor, own_group: Tensor) -> Tensor:
    """Reduce several classes to two: return each twin's lead, positive if it gets the same class as the input."""
    predicted = logits.argmax(dim=2)
    leads = lead(logits).clamp(min=torch.finfo(logits.dtype).tiny)
    return torch.where(predicted == predicted.gather(1, own_group.unsqueeze(1)), leads, -leads)


def is_fault(scores: Tensor, labels: Tensor, regression: Regression | None) -> Tensor:
    """Return whether each real input is misclassified or, in a regression, has an error past the threshold."""
    if regression:
        return (scores - labels).abs().mean(dim=1) > regression.threshold
    return scores.argmax(dim=1) != labels


def is_wrong(scores: Tensor, labels: Tensor, *, exactly: bool = False) -> Tensor:
    """Return whether each input is misclassified by more than rounding, so that it is wrong in any batch.

    That allowance depends on the scale and offset of the logits. With `exactly`, the prediction alone decides.
    """
    if exactly:
        return (scores.argmax(dim=1) != labels) & ~scores.isnan().any(dim=1)
    return margin(scores, labels) < -rounding_allowance(scores)


def rounding_allowance(scores: Tensor) -> Tensor:
    return _RELATIVE_ROUNDING * scores.abs().amax(dim=1).clamp(min=1)


def is_image(inputs: Tensor) -> Tensor:
    """Return whether all of each input's pixels lie from 0 to 1."""
    return norms(inputs - 0.5, torch.inf) <= 0.5 + _PIXEL_ROUNDING


def relative_distance(inputs: Tensor, seeds: Tensor) -> Tensor:
    return norms(inputs - seeds) / norms(seeds)


def is_within(inputs: Tensor, seeds: Tensor, epsilon: float) -> Tensor:
    return norms(inputs - seeds, torch.inf) <= epsilon + _PIXEL_ROUNDING


def judge_robustness(
    model: ModelUnderTest,
    inputs: Tensor,
    seeds: Tensor,
    labels: Tensor,
    epsilon: float,
    distance: float | None = None,
    *,
    exactly: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return which inputs are images near their seeds that the model gets wrong, and its predictions.

    `epsilon` bounds the change of each pixel, and `distance` that of the image relative to its seed's L2 norm.
    """
    scores = model.scores(inputs)
    is_near = is_within(inputs, seeds, epsilon)
    if distance is not None:
        is_near &= relative_distance(inputs, seeds) <= distance + _PIXEL_ROUNDING
    return is_image(inputs) & is_near & is_wrong(scores, labels, exactly=exactly), scores.argmax(dim=1)


def judge_pairs(model: ModelUnderTest, firsts: Tensor, seconds: Tensor) -> tuple[Tensor, Tensor]:
    """Return which pairs of images are predicted differently, and the predictions, shaped (pairs, 2)."""
    first, second = model.scores(firsts), model.scores(seconds)
    predicted = torch.stack([first.argmax(dim=1), second.argmax(dim=1)], dim=1)
    differ = is_wrong(second, predicted[:, 0]) & is_wrong(first, predicted[:, 1])
    return differ & is_image(firsts) & is_image(seconds), predicted


def is_valid_change(images: Tensor, references: Tensor) -> Tensor:
    """Return whether each image is close enough to its reference. Both are bytes.

    It is if under 2% of the values have changed, or none by as much as a fifth of the range.
    """
    changes = (images.maximum(references) - images.minimum(references)).flatten(1)
    is_slight = changes.amax(dim=1) < 0.2 * 255
    return is_slight | (changes.clamp_(max=1).sum(dim=1, dtype=torch.int32) < 0.02 * changes.shape[1])
