"""The judge: what counts as a failure is decided here, apart from the generators that propose inputs."""

from typing import NamedTuple

from torch import Tensor

from dlqa_core.input_space import InputSpace
from dlqa_core.models.under_test import ModelUnderTest


class Verdict(NamedTuple):
    # The logit of each twin, shaped (rows, groups).
    logits: Tensor
    is_idi: Tensor


def judge_discrimination(model: ModelUnderTest, space: InputSpace, inputs: Tensor) -> Verdict:
    """An individual discriminatory instance (IDI) is a legal input whose twins do not all get one class."""
    logits = model.logits(space.twins(inputs).flatten(0, 1)).view(len(inputs), space.groups)
    # A NaN spreads to both ends and fails both comparisons, so it is never a finding.
    differ = (logits.amin(dim=1) <= 0) & (logits.amax(dim=1) > 0)
    return Verdict(logits, differ & space.is_legal(inputs))
