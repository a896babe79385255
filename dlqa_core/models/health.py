"""Whether training gave a model worth testing."""

from dataclasses import dataclass
from typing import Literal

from dlqa_core.data.table import Split
from dlqa_core.models.under_test import ModelUnderTest

Status = Literal["ok", "diverged", "one_class"]

DIVERGED = "the model diverged: its outputs are not finite"


@dataclass(frozen=True)
class Health:
    status: Status
    accuracy: float | None


def examine(model: ModelUnderTest, data: Split) -> Health:
    logits = model.logits(model.as_inputs(data.inputs)).cpu()
    if not logits.isfinite().all():
        return Health("diverged", None)
    predicted = (logits > 0).numpy()
    one_class = predicted.all() or not predicted.any()
    return Health("one_class" if one_class else "ok", float((predicted == data.labels).mean()))
