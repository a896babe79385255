"""Means with their 95% intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from analysis.table import MODEL


def mean_intervals(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Each group's `mean` and the half-width `margin` of its t interval.

    Runs on one model are not independent, so the interval is over models wherever a group has more than one.
    """
    rows = rows.dropna(subset="value")
    model = [name for name in ("context", *MODEL) if name not in by]
    over_runs = rows.groupby([*by, *model, "run"])["value"].mean()
    over_models = over_runs.groupby([*by, *model]).mean()
    runs, models = (each.groupby(list(by)).agg(["mean", "std", "size"]) for each in (over_runs, over_models))
    summary = models.where(models["size"] > 1, runs)
    # Two values give an interval so wide that it would only hide the means.
    margin = (
        stats.t.ppf(0.975, (summary["size"] - 1).where(summary["size"] > 2)) * summary["std"] / np.sqrt(summary["size"])
    )
    return summary[["mean"]].assign(margin=margin, values=summary["size"].astype(int)).reset_index()


def with_margins(means: pd.DataFrame, by: Sequence[str], columns: str = "measure") -> pd.DataFrame:
    """One column per measure, each followed by that of its margin."""
    wide = means.pivot(index=list(by), columns=columns, values=["mean", "margin"])
    names = [name for name in means[columns].unique() if name in wide["mean"]]
    parts = {f"{name}{ending}": wide[part][name] for name in names for part, ending in (("mean", ""), ("margin", " ±"))}
    return pd.DataFrame(parts).dropna(axis=1, how="all").reset_index()
