"""Define logistic regression as a model of a study."""

from dataclasses import dataclass
from typing import Any

from dlqa_core.base.errors import InputError
from dlqa_core.data.table import Table
from dlqa_core.models.base import Size
from dlqa_core.models.estimator import Estimator
from dlqa_core.models.one_hot_coding import feature_count
from dlqa_core.models.space import Hyperparameter, Range, Recipe


@dataclass(frozen=True, kw_only=True)
class Logistic(Estimator):
    """The logistic model is scikit-learn's logistic regression, on one-hot categories and standardised numbers."""

    name = "logistic"

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return (Hyperparameter("C", 1.0, Range(1e-3, 1e2, log=True), Range(1e-9, 1e9, log=True)),)

    def check(self, data: Table) -> None:
        if data.regression:
            raise InputError("logistic needs classes, and not a regression.")
        super().check(data)

    def estimator(self, data: Table, recipe: Recipe, seed: int) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(max_iter=1000, **recipe)

    def size(self, data: Table, recipe: Recipe) -> Size:
        return Size(200 * feature_count(data), 0, 0)

    def training_seconds(self, data: Table, recipe: Recipe, members: int) -> float:
        return members * (0.05 + len(data.train) * feature_count(data) * 1e-7)
