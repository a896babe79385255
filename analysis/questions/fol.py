"""Ask whether the first-order loss (FOL) of fresh failures falls as retraining improves a model."""

import pandas as pd

from analysis.results.table import BLOCK, MODEL
from analysis.results.wording import labels

CELL = [*BLOCK, "context", *MODEL, "generator", "metric"]
_ORIGINAL = ["dataset", "model", "context", *MODEL]
_BOTH = ["fol", "static_quality"]


def model_states(rows: pd.DataFrame) -> pd.DataFrame:
    """Return one row per trained or retrained model, with its FOL and static quality as means over the runs."""
    steps = rows[rows["step"].notna()]
    wide = steps.pivot(index=[*CELL, "run", "step"], columns="measure", values="value")
    wide = wide.set_axis(list(wide.columns), axis=1).reindex(columns=_BOTH).dropna().reset_index()
    # Runs repeat one way to retrain. Counted singly, they would outweigh the original model.
    wide = wide.groupby([*CELL, "step"])[_BOTH].mean().reset_index()
    return wide[(wide["step"] > 0) | ~wide.duplicated([*_ORIGINAL, "step"])]


def fol_correlations(states: pd.DataFrame) -> pd.Series:
    """Return Pearson's r over each original model and those retrained from it, under the name of its dataset.

    Separately trained models differ so much in FOL that pooling them can hide the correlation, or reverse it.
    """
    if states.empty:
        return pd.Series(dtype=float)
    named = states.assign(name=labels(states, ["dataset", "model"]))
    families = [own for _, own in named.groupby(_ORIGINAL, sort=False) if (own[_BOTH].nunique() > 2).all()]
    correlations = [own["fol"].corr(own["static_quality"]) for own in families]
    return pd.Series(correlations, [own["name"].iloc[0] for own in families], dtype=float)
