"""Define the random forest as a model of a study."""

import math
from dataclasses import dataclass
from typing import Any

from dlqa_core.data.table import Table
from dlqa_core.models.base import Size
from dlqa_core.models.estimator import Estimator
from dlqa_core.models.one_hot_coding import feature_count
from dlqa_core.models.space import Hyperparameter, Range, Recipe

_HYPERPARAMETERS = (
    Hyperparameter("n_estimators", 100, Range(30, 200), Range(1, 10_000)),
    Hyperparameter("max_depth", 12, Range(3, 20), Range(1, 1000)),
    Hyperparameter("min_samples_leaf", 5, Range(1, 50, log=True), Range(1, 1_000_000, log=True)),
    Hyperparameter("max_features", 0.3, Range(0.05, 0.7), Range(1e-6, 1.0)),
)


@dataclass(frozen=True, kw_only=True)
class RandomForest(Estimator):
    """The random forest is scikit-learn's, on one-hot categories.

    It also takes regressions.
    """

    name = "random_forest"
    paper = "Breiman 2001"

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return _HYPERPARAMETERS

    def estimator(self, data: Table, recipe: Recipe, seed: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        return (RandomForestRegressor if data.regression else RandomForestClassifier)(random_state=seed, **recipe)

    def size(self, data: Table, recipe: Recipe) -> Size:
        # A step down a tree takes about as long as 150 multiplications in a batch.
        return Size(150 * recipe["n_estimators"] * self._depth(data, recipe), 0, 0)

    def training_seconds(self, data: Table, recipe: Recipe, members: int) -> float:
        values = len(data.train) * feature_count(data) * recipe["max_features"] * self._depth(data, recipe)
        return members * recipe["n_estimators"] * (2e-3 + values * 7e-9)

    def _depth(self, data: Table, recipe: Recipe) -> int:
        return min(recipe["max_depth"], math.ceil(math.log2(len(data.train))))
