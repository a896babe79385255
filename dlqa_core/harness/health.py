"""Check whether training gave a model worth testing."""

import dataclasses
from dataclasses import dataclass
from typing import Literal

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import cross_entropy

from dlqa_core.data.regression import Regression
from dlqa_core.data.table import Split
from dlqa_core.harness.judge import is_fault
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.skill import Skill, skill_of

Status = Literal["ok", "diverged", "one_class", "chance"]

DIVERGED = "the model diverged: its outputs are not finite"
_CONSTANT = 1e-5


@dataclass(frozen=True)
class Health:
    """A model's health says whether it is usable, and how well it does on one split."""

    status: Status
    accuracy: float | None
    # The mean cross-entropy or, in a regression, the mean absolute error.
    loss: float | None
    # The error that its training raised, if any.
    cause: str | None = None


def examine(model: ModelUnderTest, data: Split, regression: Regression | None = None) -> Health:
    """Run the model on the split, and return its health."""
    return health_of(model.scores(model.stored(data.inputs)), data.labels, regression)


def assess(model: ModelUnderTest, data: Split, regression: Regression | None = None) -> tuple[Health, Skill | None]:
    """Examine a newly trained model, and measure a classifier's skill. If it may have none, its status is `chance`."""
    scores = model.scores(model.stored(data.inputs))
    health = health_of(scores, data.labels, regression)
    skill = None if regression or health.status == "diverged" else skill_of(scores, data.labels)
    if health.status == "ok" and skill and skill.is_at_chance:
        health = dataclasses.replace(health, status="chance")
    return health, skill


def health_of(scores: Tensor, answers: ArrayLike, regression: Regression | None = None) -> Health:
    """Return the health of a model that gave these scores.

    A regression's accuracy is the share within the threshold, and it is `one_class` if its outputs are constant.
    """
    scores, labels = scores.cpu(), torch.tensor(answers)
    if not scores.isfinite().all():
        return Health("diverged", None, None)
    predicted = scores if regression else scores.argmax(dim=1)
    status: Status = "one_class" if ((predicted - predicted[0]).abs() < _CONSTANT).all() else "ok"
    loss = (scores.double() - labels).abs().mean() if regression else cross_entropy(scores.double(), labels.long())
    return Health(status, (~is_fault(scores, labels, regression)).double().mean().item(), loss.item())
