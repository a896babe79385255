"""Whether training gave a model worth testing."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch.nn.functional import cross_entropy

from dlqa_core.data.table import Split
from dlqa_core.models.under_test import ModelUnderTest

Status = Literal["ok", "diverged", "one_class"]

DIVERGED = "the model diverged: its outputs are not finite"


@dataclass(frozen=True)
class Health:
    status: Status
    accuracy: float | None
    # The mean cross-entropy.
    loss: float | None


def examine(model: ModelUnderTest, data: Split) -> Health:
    scores, labels = model.scores(model.stored(data.inputs)).cpu(), torch.tensor(data.labels).long()
    if not scores.isfinite().all():
        return Health("diverged", None, None)
    predicted = scores.argmax(dim=1)
    status: Status = "one_class" if (predicted == predicted[0]).all() else "ok"
    return Health(status, (predicted == labels).double().mean().item(), cross_entropy(scores.double(), labels).item())
