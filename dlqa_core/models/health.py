"""Whether training gave a model worth testing."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from dlqa_core.data.table import Split
from dlqa_core.models.under_test import ModelUnderTest

Status = Literal["ok", "diverged", "one_class"]

DIVERGED = "the model diverged: its outputs are not finite"


@dataclass(frozen=True)
class Health:
    status: Status
    accuracy: float | None
    # The mean binary cross-entropy.
    loss: float | None


def examine(model: ModelUnderTest, data: Split) -> Health:
    logits = model.logits(model.as_inputs(data.inputs)).cpu()
    if not logits.isfinite().all():
        return Health("diverged", None, None)
    predicted = (logits > 0).numpy()
    one_class = predicted.all() or not predicted.any()
    loss = binary_cross_entropy_with_logits(logits.double(), torch.tensor(data.labels).double()).item()
    return Health("one_class" if one_class else "ok", float((predicted == data.labels).mean()), loss)
