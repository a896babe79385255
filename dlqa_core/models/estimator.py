"""An estimator is a model with scikit-learn's interface. Here it is trained and tested as a network would be."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor

from dlqa_core.base.identity import random_stream
from dlqa_core.data.table import Table
from dlqa_core.models.base import Architecture, Network, TrainingSpec
from dlqa_core.models.estimator_inputs import FORMS, EstimatorInputs, Form
from dlqa_core.models.one_hot_coding import require_few_features
from dlqa_core.models.skops_files import estimator_file, read_estimator
from dlqa_core.models.space import Recipe

# A forest is often certain, and its loss must stay finite when it is wrong.
_LEAST_PROBABILITY = 1e-6
_LEAST_MARGIN = 1e-6


class EstimatorNetwork(Network):
    """An estimator network gives coded rows to a fitted estimator. It has no neurons, and no gradients of its own."""

    is_differentiable = False
    fewest_rows_per_pass = 10_000

    def __init__(self, table: Table, packages: Collection[str]) -> None:
        """`packages` may have types in the stored estimator."""
        super().__init__()
        self.highest, self.is_regression = table.highest.tolist(), bool(table.regression)
        self._inputs, self._packages = EstimatorInputs(table), packages
        self._estimator: Any = None
        self._form: Form = FORMS[0]
        self._follows_predict = False

    def fit(self, estimator: Any, form: Form, spec: TrainingSpec) -> Self:
        inputs, labels = self._inputs(spec.data.inputs, form), spec.data.labels.reshape(-1)
        weights = {} if spec.data.weights is None else {weight_parameter(estimator): spec.data.weights}
        if not self.is_regression and len(np.unique(labels)) == 1:
            from sklearn.dummy import DummyClassifier

            estimator, weights = DummyClassifier(), {}
        # One thread, as for networks, so that the result does not depend on the machine.
        with threadpool_limits(1):
            estimator.fit(inputs, labels if self.is_regression else labels.astype(int), **weights)
        self._estimator, self._form = estimator, form
        if not self.is_regression:
            # An estimator with a threshold of its own does not predict its likelier class.
            sample = inputs[: self.fewest_rows_per_pass]
            self._follows_predict = bool(((self._logits(sample) > 0) != (estimator.predict(sample) == 1)).any())
        return self

    def trace(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        if not len(inputs):
            return inputs.new_zeros((0, 1) if self.is_regression else 0), []
        # An illegal input is never a finding, but it must not be an error here either.
        codes = inputs.detach().nan_to_num().round().cpu().numpy().clip(0, self.highest).astype(np.int16)
        rows = self._inputs(codes, self._form)
        outputs = np.reshape(self._estimator.predict(rows), (-1, 1)) if self.is_regression else self._logits(rows)
        if self._follows_predict:
            is_positive = self._estimator.predict(rows) == 1
            outputs = np.where(is_positive, outputs.clip(min=_LEAST_MARGIN), outputs.clip(max=-_LEAST_MARGIN))
        return torch.tensor(outputs, dtype=torch.float32, device=inputs.device), []

    def _logits(self, rows: Any) -> NDArray[np.float64]:
        estimator = self._estimator
        if len(getattr(estimator, "classes_", "01")) == 2:
            if hasattr(estimator, "predict_proba"):
                logs = np.log(np.asarray(estimator.predict_proba(rows), dtype=float).clip(min=_LEAST_PROBABILITY))
                return logs[:, 1] - logs[:, 0]
            if hasattr(estimator, "decision_function"):
                return np.asarray(estimator.decision_function(rows), dtype=float)
        return np.where(estimator.predict(rows) == 1, 1.0, -1.0)

    def weights(self) -> dict[str, Tensor]:
        """Return the estimator's skops file as a tensor of bytes, and how the estimator is called."""
        return {
            "skops": torch.frombuffer(bytearray(estimator_file(self._estimator)), dtype=torch.uint8),
            "form": torch.tensor(FORMS.index(self._form)),
            "follows_predict": torch.tensor(self._follows_predict),
            **{f"one_hot.{name}": each for name, each in self._inputs.one_hot.state_dict().items()},
        }

    def load_weights(self, weights: Mapping[str, Tensor]) -> Self:
        self._estimator = read_estimator(weights["skops"].numpy().tobytes(), self._packages)
        self._form, self._follows_predict = FORMS[int(weights["form"])], bool(weights["follows_predict"])
        one_hot = self._inputs.one_hot
        one_hot.load_state_dict({name: weights[f"one_hot.{name}"] for name in one_hot.state_dict()})
        return self


def weight_parameter(estimator: Any) -> str:
    """Return the argument of `fit` that takes the rows' weights. A pipeline passes them on to its last step."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_parameter(last)}"
    return "sample_weight"


@dataclass(frozen=True, kw_only=True)
class Estimator(Architecture[Table], ABC):
    """An estimator architecture fits one estimator at a time, on the typical real value of each code."""

    @property
    def reads_real_values(self) -> bool:
        return True

    @abstractmethod
    def estimator(self, data: Table, recipe: Recipe, seed: int) -> Any:
        """Return a new estimator, which is a regressor if the data is a regression."""

    def form(self, data: Table) -> Form:
        """Return the form in which the estimator takes its rows."""
        return "one_hot"

    def packages(self, data: Table, recipe: Recipe) -> Collection[str]:
        """Name the packages, beside scikit-learn, whose types its stored estimators may hold."""
        return ()

    def check(self, data: Table) -> None:
        if self.form(data) == "one_hot":
            require_few_features(data)

    def build(self, data: Table, recipe: Recipe) -> EstimatorNetwork:
        return EstimatorNetwork(data, self.packages(data, recipe))

    def train(self, data: Table, specs: Sequence[TrainingSpec], device: torch.device) -> list[Network]:
        return [self.fitted(data, spec, self.form(data)) for spec in specs]

    def fitted(self, data: Table, spec: TrainingSpec, form: Form) -> EstimatorNetwork:
        seed = int(random_stream("estimator", spec.seed).integers(2**31))
        return self.build(data, spec.recipe).fit(self.estimator(data, spec.recipe, seed), form, spec)

    def shape(self, recipe: Recipe) -> Hashable:
        return None

    def stack_limit(self, data: Table, recipe: Recipe) -> int:
        return 1
