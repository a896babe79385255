"""Find which parameters of a search account for its values."""

from typing import NamedTuple

import numpy as np
import pandas as pd

FEWEST_TRIALS = 15
_FOLDS, _SHUFFLES, _TREES = 5, 5, 100


class Importance(NamedTuple):
    """An importance says how well a random forest predicts a search's values, and how much each parameter adds."""

    # The share of the variance that is predicted on trials that the forest has not seen.
    explained: float
    # By parameter, the most important first: the share of the variance that is lost when it is shuffled.
    losses: pd.Series


def parameter_importance(parameters: pd.DataFrame, values: pd.Series, groups: pd.Series) -> Importance | None:
    """Return the permutation importance of each parameter in a cross-validated random forest.

    Trials of one group, a model, stay in one fold. With too few trials or constant values, the result is None.
    """
    from sklearn.ensemble import RandomForestRegressor  # slow to import
    from sklearn.model_selection import GroupKFold

    target = values.to_numpy(float)
    if len(target) < FEWEST_TRIALS or not np.ptp(target):
        return None
    coded = [
        (own if pd.api.types.is_numeric_dtype(own) and own.notna().all() else pd.get_dummies(own.map(str))).to_numpy(
            float
        )
        for _, own in parameters.items()
    ]
    inputs = np.column_stack(coded)
    owner = np.repeat(np.arange(len(coded)), [each.size // len(target) for each in coded])
    folds = GroupKFold(_FOLDS).split(inputs, groups=groups if groups.nunique() >= _FOLDS else np.arange(len(target)))
    random, errors = np.random.default_rng(0), np.zeros(len(coded) + 1)
    for known, unseen in folds:
        forest = RandomForestRegressor(_TREES, max_features=0.5, random_state=0).fit(inputs[known], target[known])
        others = inputs[random.integers(len(inputs), size=(_SHUFFLES, len(unseen)))]
        # The last has no parameter shuffled.
        shuffled = np.stack([np.where(owner == at, others, inputs[unseen]) for at in range(len(errors))])
        predicted = forest.predict(shuffled.reshape(-1, len(owner))).reshape(shuffled.shape[:-1])
        errors += ((predicted - target[unseen]) ** 2).mean(axis=1).sum(axis=1)
    errors /= len(target) * target.var()
    losses = pd.Series(np.maximum(errors[:-1] - errors[-1], 0), parameters.columns)
    return Importance(1 - errors[-1], losses.sort_values(ascending=False, kind="stable"))
