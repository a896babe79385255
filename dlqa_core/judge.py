"""The judge: what counts as a failure is decided here, apart from the generators that propose inputs."""

from typing import NamedTuple

import torch
from torch import Tensor

from dlqa_core.input_space import InputSpace
from dlqa_core.models.under_test import ModelUnderTest, lead


class Verdict(NamedTuple):
    # The logit of each twin, shaped (rows, groups).
    logits: Tensor
    is_idi: Tensor
    is_legal: Tensor


def judge_discrimination(model: ModelUnderTest, space: InputSpace, inputs: Tensor) -> Verdict:
    """An individual discriminatory instance (IDI) is a legal input whose twins do not all get one class."""
    logits = model.logits(space.twins(inputs).flatten(0, 1)).unflatten(0, (len(inputs), space.groups))
    if model.class_count > 2:
        logits = _for_own_class(logits, space.group_of(space.clip(inputs)))
    # A NaN spreads to both ends and fails both comparisons, so it is never a finding.
    differ = (logits.amin(dim=1) <= 0) & (logits.amax(dim=1) > 0)
    is_legal = space.is_legal(inputs)
    return Verdict(logits, differ & is_legal, is_legal)


def _for_own_class(logits: Tensor, own_group: Tensor) -> Tensor:
    """Several classes as two: each twin's lead, which is positive if it gets the same class as the input."""
    predicted = logits.argmax(dim=2)
    leads = lead(logits).clamp(min=torch.finfo(logits.dtype).tiny)
    return torch.where(predicted == predicted.gather(1, own_group.unsqueeze(1)), leads, -leads)
