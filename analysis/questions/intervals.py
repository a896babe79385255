"""Estimate means with their 95% intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis.results.table import MODEL


class Estimate(NamedTuple):
    """An estimate is a mean with the margin of its 95% interval."""

    mean: float
    # The half-width of its 95% interval; NaN from a single value.
    margin: float


def estimate(values: ArrayLike) -> Estimate:
    """Estimate the mean from a row of runs per model, with NaN where a run is lacking. Each model counts once.

    The interval is over models, or over the runs of a single one. Run r has the same seed on every model, so the
    models' means do not show what a run adds to all alike. That variance is added to theirs.
    """
    table = np.asarray(values, dtype=float)
    if len(table) == 1:
        table = table[np.isfinite(table)][:, np.newaxis]
    means, count = np.nanmean(table, axis=1), len(table)
    if count < 2:
        return Estimate(float(means[0]), np.nan)
    of_models, of_runs, common = means.var(ddof=1) / count, 0.0, table[:, np.isfinite(table).all(axis=0)]
    if (runs := common.shape[1]) > 1:
        within = common - common.mean(axis=1, keepdims=True)
        residual = ((within - within.mean(axis=0)) ** 2).sum() / ((count - 1) * (runs - 1))
        of_runs = max(0, within.mean(axis=0).var(ddof=1) - residual / count) / runs
    variance = of_models + of_runs
    # Satterthwaite's degrees of freedom.
    freedom = variance**2 / (of_models**2 / (count - 1) + of_runs**2 / (runs - 1)) if of_runs else count - 1
    return Estimate(float(means.mean()), float(_critical_t(freedom) * np.sqrt(variance)))


def _critical_t(freedom: ArrayLike) -> np.ndarray:
    from scipy.special import stdtrit  # slow to import

    return stdtrit(freedom, 0.975)


def mean_intervals(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Return each group's `mean` and the half-width `margin` of its t interval.

    Runs on one model are not independent, so the interval is over models wherever a group has more than one.
    """
    rows = rows.dropna(subset="value")
    model = [name for name in ("context", *MODEL) if name not in by]
    over_runs = rows.groupby([*by, *model, "run"])["value"].mean()
    # Cell by cell, as some may have more runs than others.
    cell = [name for name in ("variant", "generator", "metric") if name in rows and name not in by]
    over_models = rows.groupby([*by, *model, *cell])["value"].mean().groupby([*by, *model]).mean()
    runs, models = (each.groupby(list(by)).agg(["mean", "std", "size"]) for each in (over_runs, over_models))
    summary = models.where(models["size"] > 1, runs)
    # Two values give an interval so wide that it would only hide the means.
    margin = _critical_t((summary["size"] - 1).where(summary["size"] > 2)) * summary["std"] / np.sqrt(summary["size"])
    return summary[["mean"]].assign(margin=margin, values=summary["size"].astype(int)).reset_index()


def with_margins(means: pd.DataFrame, by: Sequence[str], columns: str = "measure") -> pd.DataFrame:
    """Pivot the result of `mean_intervals` to one column per measure, each followed by that of its margin."""
    wide = means.pivot(index=list(by), columns=columns, values=["mean", "margin"])
    names = [name for name in means[columns].unique() if name in wide["mean"]]
    parts = {f"{name}{ending}": wide[part][name] for name in names for part, ending in (("mean", ""), ("margin", " ±"))}
    return pd.DataFrame(parts).dropna(axis=1, how="all").reset_index()
