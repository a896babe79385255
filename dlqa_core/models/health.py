"""Whether training gave a model worth testing."""

from dataclasses import dataclass
from typing import Literal

import torch
from numpy.typing import ArrayLike
from torch import Tensor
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
    return health_of(model.scores(model.stored(data.inputs)), data.labels)


def health_of(scores: Tensor, classes: ArrayLike) -> Health:
    scores, labels = scores.cpu(), torch.tensor(classes).long()
    if not scores.isfinite().all():
        return Health("diverged", None, None)
    predicted = scores.argmax(dim=1)
    status: Status = "one_class" if (predicted == predicted[0]).all() else "ok"
    return Health(status, (predicted == labels).double().mean().item(), cross_entropy(scores.double(), labels).item())
