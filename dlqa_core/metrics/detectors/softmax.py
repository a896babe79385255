"""These detectors read the model's confidence."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dlqa_core.base.confidence import one_minus_top_probability, top_log_odds
from dlqa_core.base.errors import require
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Data
from dlqa_core.harness.model_under_test import ModelUnderTest, Trace
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector, Scorer
from dlqa_core.metrics.detectors.fitting_outliers import (
    FittingOutliers,
    OutlierSampler,
    outlier_prerequisites,
    require_images,
)
from dlqa_core.metrics.detectors.rates import auroc

_TUNING_INPUTS, _TUNED_STEP_SIZES = 500, [0.0002 * step for step in range(21)]


@dataclass(frozen=True, kw_only=True)
class MaximumSoftmax(Detector):
    """MSP scores an input as one minus its top probability."""

    name = "msp"
    paper = "Hendrycks and Gimpel 2017"
    revision = 2

    def fit(self, subject: Subject) -> Scorer:
        return lambda inputs: one_minus_top_probability(subject.model.scores(inputs))


@dataclass(frozen=True, kw_only=True)
class Odin(Detector):
    """ODIN scores as msp does, at a high temperature and after a step that raises confidence.

    With `outliers`, the size of the step is tuned on them.
    """

    name = "odin"
    paper = "Liang et al. 2018"
    needs = frozenset({"classes", "backpropagation"})
    revision = 2

    # What the logits are divided by.
    temperature: float = 1000.0
    # The size of the step, as a share of the range of pixels.
    step_size: float = 0.0014
    # `synthetic`, `fgsm`, or a set's name or path.
    outliers: FittingOutliers | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.temperature > 0, "temperature", "above 0", self.temperature)
        require(0 <= self.step_size <= 1, "step_size", "from 0 to 1", self.step_size)

    def check(self, data: Data) -> None:
        if self.outliers:
            require_images("Tuning on outliers", data)

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return outlier_prerequisites(self.outliers)

    def fitted_on(self) -> frozenset[str]:
        return frozenset(filter(None, [self.outliers]))

    def passes(self) -> float:
        return 3.5

    def fit(self, subject: Subject) -> Scorer:
        model, step_size = subject.model, self.step_size
        if self.outliers:
            familiar = model.as_inputs(subject.training.inputs[:_TUNING_INPUTS])
            both = torch.cat(
                [familiar, OutlierSampler(subject, self.outliers, TorchRng(model.device, "odin")).draw(len(familiar))]
            )
            signs = self._signs(model, both)
            step_size = max(
                _TUNED_STEP_SIZES, key=lambda each: auroc(*self._doubt(model, both + each * signs).chunk(2))
            )
        return lambda inputs: self._doubt(
            model, inputs.add(self._signs(model, inputs), alpha=step_size) if step_size else inputs
        )

    def _doubt(self, model: ModelUnderTest, inputs: Tensor) -> Tensor:
        return one_minus_top_probability(model.scores(inputs), self.temperature)

    def _signs(self, model: ModelUnderTest, inputs: Tensor) -> Tensor:
        """Return the signs of the step that raises the model's confidence in each input."""

        def confidence(inputs: Tensor, trace: Trace) -> Tensor:
            return top_log_odds(trace.scores.double() / self.temperature)

        return model.value_and_gradient(inputs, confidence).gradients.sign_()
