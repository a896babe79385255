"""The Mahalanobis detector measures how far an input's activations lie from those of every class."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dlqa_core.base.devices import rows_per_pass
from dlqa_core.base.errors import Undefined, require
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
from dlqa_core.metrics.detectors.gaussians import MOST_FEATURES, Gaussians
from dlqa_core.models.fitting import as_floats

_COMBINING_INPUTS = 1000
_ROWS_PER_PART = 4096
# Stands for a layer, where the features are the input's own values.
_INPUT = -1


@dataclass(frozen=True, kw_only=True)
class Mahalanobis(Detector):
    """The score is the Mahalanobis distance of an input's neurons to the nearest class, in several layers.

    With `outliers`, the layers' weights are learnt from them.

    Without them, the layers are standardised and averaged, which the original does not do. A model whose neurons cannot
    be seen gets the distances of its inputs. A layer may have 8,192 features. With fewer than three training rows for
    each independent feature the result is null, since every new input would look unfamiliar.
    """

    name = "mahalanobis"
    paper = "Lee et al. 2018"

    # `blocks` is the last layer of each size of feature map, and the last hidden one.
    layers: Literal["blocks", "last", "all", "input"] = "blocks"
    # The step towards the nearest class. A table's rows, which lie on a grid, take none.
    step_size: float = 0.001
    # `synthetic`, `fgsm`, or a set's name or path.
    outliers: FittingOutliers | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.step_size <= 1, "step_size", "from 0 to 1", self.step_size)
        has_several = self.layers in ("blocks", "all")
        require(
            has_several or not self.outliers, "outliers", "left out with one layer, as they weigh layers", self.outliers
        )

    def check(self, data: Data) -> None:
        if self.outliers:
            require_images("Weighing layers on outliers", data)

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return outlier_prerequisites(self.outliers)

    def fitted_on(self) -> frozenset[str]:
        return frozenset(filter(None, [self.outliers]))

    def passes(self) -> float:
        return 10 if self.step_size else 1.2

    def _chosen(self, model: ModelUnderTest) -> list[int]:
        """Return the layers to measure. A model whose neurons cannot be seen gets the distances of its inputs."""
        sizes = [layer.values // width for layer, width in zip(model.layers, model.widths, strict=True)]
        if self.layers == "input" or not sizes:
            return [_INPUT]
        ends = [at for at, size in enumerate(sizes[:-1]) if size != sizes[at + 1]]
        return [*{"blocks": ends, "last": [], "all": range(len(sizes) - 1)}[self.layers], len(sizes) - 1]

    def fit(self, subject: Subject) -> Scorer:
        model = subject.model
        can_step = len(model.input_shape) > 1 and "backpropagation" in model.offers
        distances = _Distances(subject, self._chosen(model), self.step_size if can_step else 0.0)
        if len(distances.gaussians) == 1:
            return lambda inputs: distances(inputs)[:, 0]
        familiar = distances(model.as_inputs(subject.training.inputs[:_COMBINING_INPUTS]))
        mean, deviation = familiar.mean(dim=0), familiar.std(dim=0).clamp(min=1e-12)
        weights, offset = torch.full_like(mean, 1 / len(mean)), 0.0
        if self.outliers:
            unfamiliar = distances(
                OutlierSampler(subject, self.outliers, TorchRng(model.device, "mahalanobis")).draw(len(familiar))
            )
            weights, offset = _logistic((torch.cat([familiar, unfamiliar]) - mean) / deviation)
        return lambda inputs: (distances(inputs) - mean) / deviation @ weights + offset


def _logistic(features: Tensor) -> tuple[Tensor, float]:
    """Return the weights and the offset of a logistic regression. The second half of the rows are the outliers."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    fitted = LogisticRegression(max_iter=1000).fit(
        features.cpu().numpy(), torch.arange(len(features)) >= len(features) / 2
    )
    return features.new_tensor(fitted.coef_[0]), float(fitted.intercept_[0])


class _Distances:
    """Each chosen layer gets Gaussians fitted to the training rows, from which inputs' distances are measured."""

    def __init__(self, subject: Subject, layers: list[int], step_size: float) -> None:
        model, inputs = subject.model, subject.training_inputs()
        self._model, self._step_size = model, step_size
        widths = {at: inputs[0].numel() if at == _INPUT else model.widths[at] for at in layers}
        if max(widths.values()) > MOST_FEATURES:
            raise Undefined(f"mahalanobis takes at most {MOST_FEATURES:,} features in a layer")
        labels = torch.tensor(subject.training.labels, device=model.device).long()
        self.gaussians = {at: Gaussians(width, int(labels.max()) + 1, model.device) for at, width in widths.items()}
        rows = rows_per_pass(_ROWS_PER_PART)
        for part, classes in zip(inputs.split(rows), labels.split(rows), strict=True):
            for at, features in self._features(as_floats(part)).items():
                self.gaussians[at].add(features, classes)
        for each in self.gaussians.values():
            each.finish_fit().require_enough_rows(Mahalanobis.name)

    def _features(self, inputs: Tensor) -> dict[int, Tensor]:
        if _INPUT in self.gaussians:
            return {_INPUT: inputs.flatten(1)}
        trace = self._model.trace(inputs)
        return {at: trace.layers[at] for at in self.gaussians}

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return the squared distances to the nearest class, shaped (rows, layers)."""
        if not self._step_size or _INPUT in self.gaussians:
            return torch.stack(
                [self.gaussians[at].distances(each) for at, each in self._features(inputs).items()], dim=1
            )
        return torch.stack([self._after_step(inputs, at) for at in self.gaussians], dim=1)

    def _after_step(self, inputs: Tensor, at: int) -> Tensor:
        """Return the distances in one layer, after a signed step of the inputs towards the nearest class."""

        def distance(inputs: Tensor, trace: Trace) -> Tensor:
            return self.gaussians[at].distances(trace.layers[at])

        moved = inputs.sub(
            self._model.value_and_gradient(inputs, distance, traced=True).gradients.sign_(), alpha=self._step_size
        )
        return distance(moved, self._model.trace(moved))
