"""Define gradient-boosted trees as a model of a study."""

import math
from dataclasses import dataclass
from typing import Any

from dlqa_core.data.table import Table
from dlqa_core.models.base import Size
from dlqa_core.models.estimator import Estimator
from dlqa_core.models.estimator_inputs import Form
from dlqa_core.models.space import Hyperparameter, Range, Recipe

_HYPERPARAMETERS = (
    Hyperparameter("learning_rate", 0.1, Range(0.01, 0.3, log=True), Range(1e-9, 1e3, log=True)),
    Hyperparameter("max_iter", 100, Range(30, 300), Range(1, 100_000)),
    Hyperparameter("max_leaf_nodes", 31, Range(4, 63, log=True), Range(2, 100_000, log=True)),
    Hyperparameter("min_samples_leaf", 20, Range(5, 100, log=True), Range(1, 1_000_000, log=True)),
    Hyperparameter("l2_regularization", 0.01, Range(0.01, 10.0, log=True), Range(0.0, 1e9, log=True)),
)
# A split of scikit-learn's can tell this many apart.
_MOST_CATEGORIES = 255


@dataclass(frozen=True, kw_only=True)
class GradientBoosting(Estimator):
    """Gradient boosting is scikit-learn's on histograms, which splits categories as sets.

    It keeps a column's 255 commonest categories, and also takes regressions.
    """

    name = "gradient_boosting"
    paper = "Friedman 2001"

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return _HYPERPARAMETERS

    def form(self, data: Table) -> Form:
        return "ordinal"

    def estimator(self, data: Table, recipe: Recipe, seed: int) -> Any:
        from sklearn.compose import make_column_transformer
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OrdinalEncoder

        kind = HistGradientBoostingRegressor if data.regression else HistGradientBoostingClassifier
        categories = sorted(data.categories)
        trees = kind(categorical_features=categories or None, early_stopping=False, random_state=seed, **recipe)
        if all(data.highest[at] < _MOST_CATEGORIES for at in categories):
            return trees
        # The rarest share one category. The encoder puts its columns first.
        encoder = OrdinalEncoder(
            max_categories=_MOST_CATEGORIES, handle_unknown="use_encoded_value", unknown_value=math.nan
        )
        trees.set_params(categorical_features=list(range(len(categories))))
        return make_pipeline(make_column_transformer((encoder, categories), remainder="passthrough"), trees)

    def size(self, data: Table, recipe: Recipe) -> Size:
        # A step down a tree takes about as long as 200 multiplications in a batch.
        return Size(200 * recipe["max_iter"] * math.ceil(math.log2(recipe["max_leaf_nodes"])), 0, 0)

    def training_seconds(self, data: Table, recipe: Recipe, members: int) -> float:
        per_tree = recipe["max_leaf_nodes"] * (5e-5 + len(data.columns) * 2e-6) + data.train.inputs.size * 6e-9
        return members * (0.1 + recipe["max_iter"] * per_tree)
