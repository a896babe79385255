"""Outlier exposure teaches a copy of the model to be uncertain on unfamiliar inputs."""

from dataclasses import dataclass

import numpy as np
import torch

from dlqa_core.base.confidence import one_minus_top_probability
from dlqa_core.base.errors import Undefined, require
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Data, Images
from dlqa_core.harness.health import examine
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.metrics.detectors.base import Detector, Scorer
from dlqa_core.metrics.detectors.fitting_outliers import (
    FittingOutliers,
    OutlierSampler,
    outlier_prerequisites,
    require_images,
)
from dlqa_core.models.base import Size
from dlqa_core.models.exposure import FAMILIAR_PER_STEP, OUTLIERS_PER_STEP, expose
from dlqa_core.models.space import Recipe

# The share of the model's lead over guessing that its copy may lose.
_TOLERATED_LOSS = 0.2


@dataclass(frozen=True, kw_only=True)
class OutlierExposure(Detector):
    """Outlier exposure scores as msp does, on a copy of the model fine-tuned to be uncertain on `outliers`.

    It needs images and an `nn.Module`. A copy that has lost its accuracy says nothing about the model, so the results
    are null if it loses over a fifth of the model's lead over always naming the commonest class. A lower
    `learning_rate` usually helps.
    """

    name = "outlier_exposure"
    paper = "Hendrycks et al. 2019"
    needs = frozenset({"classes", "weights"})
    revision = 3

    # `synthetic` (noise, blobs and shuffled patches), `fgsm`, or a set's name or path. The original uses natural
    # images, so name such a set if you have one.
    outliers: FittingOutliers = "synthetic"
    # The epochs of fine-tuning.
    epochs: int = 10
    # Its rate. Ten times the default can collapse the copy to one class.
    learning_rate: float = 0.001

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.epochs <= 10_000, "epochs", "from 1 to 10,000", self.epochs)
        require(self.learning_rate > 0, "learning_rate", "above 0", self.learning_rate)

    def check(self, data: Data) -> None:
        require_images(self.name, data)

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return [_ExposedWeights(outliers=self.outliers, epochs=self.epochs, learning_rate=self.learning_rate)]

    def fitted_on(self) -> frozenset[str]:
        return frozenset([self.outliers])

    def fit(self, subject: Subject) -> Scorer:
        exposed = subject.model.with_weights(subject.shared(*self.prerequisites(subject.data)))
        _require_accuracy(subject.original, exposed)
        return lambda inputs: one_minus_top_probability(exposed.scores(inputs))


def _require_accuracy(subject: Subject, exposed: ModelUnderTest) -> None:
    """Raise `Undefined` if the copy has lost its accuracy, since its confidence then says nothing about the model."""
    test = subject.data.test
    before, after = subject.health().accuracy or 0, examine(exposed, test).accuracy or 0
    # Against guessing, as a copy that always names the commonest class can still be right most of the time.
    guessing = np.bincount(test.labels).max() / len(test)
    if before - after > _TOLERATED_LOSS * (before - guessing if before > guessing else before):
        raise Undefined(
            f"fine-tuning on outliers cut the copy's accuracy from {before:.1%} to {after:.1%}; "
            "give outlier_exposure a lower learning_rate"
        )


@dataclass(frozen=True, kw_only=True)
class _ExposedWeights(Prerequisite):
    """The exposed weights are those of the model after fine-tuning on outliers."""

    name = "exposed"

    outliers: str
    epochs: int
    learning_rate: float

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return outlier_prerequisites(self.outliers)

    def build(self, subject: Subject[Images]) -> Tensors:
        subject.require(OutlierExposure())
        model = subject.model
        sampler = OutlierSampler(subject, self.outliers, TorchRng(model.device, "outliers"))
        data = subject.training_inputs(), torch.tensor(subject.training.labels, device=model.device).long()
        exposed = model.changed_copy(
            lambda network: expose(network, *data, sampler.draw, self.epochs, self.learning_rate)
        )
        if examine(exposed, subject.data.test).status == "diverged":
            raise Undefined("fine-tuning on outliers diverged")
        return exposed.weights()

    def seconds(self, data: Images, size: Size, recipe: Recipe) -> float:
        batch = FAMILIAR_PER_STEP + OUTLIERS_PER_STEP
        return size.training_seconds(
            len(data.train) * batch // FAMILIAR_PER_STEP, {"epochs": self.epochs, "batch_size": batch}
        )
