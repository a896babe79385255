"""Ask whether one measure predicts another, as adequacy is hoped to predict discrimination."""

import numpy as np
import pandas as pd

from analysis.questions.pooling import cut_equally, weighed_equally
from analysis.results.table import BLOCK, MODEL, Conventions, Unit, answer, each_group, observations
from analysis.statistics import spearman
from analysis.statistics.correlation import band

_CELL = [*BLOCK, "context", "generator", "metric", *MODEL]
_BY = ["experiment", "variant", "context", "metric"]
_COLUMNS = ["unit", "values", "rho", "p", "band", "within_groups", "within_rho", "within_band"]
# Two points always lie on a line.
_FEWEST_POINTS = 3


def correlate_measures(
    results: pd.DataFrame,
    x: str = "adequacy",
    y: str = "idi_percent",
    *,
    unit: Unit | None = None,
    usable_only: bool = False,
) -> pd.DataFrame:
    """Return Spearman's `rho`, with its `p` and `band`, per context and metric, pooled over datasets and generators.

    Pooling mostly measures differences between those, so `within_rho` is the mean rho within each dataset, model
    and generator. Signs are raw, also for a metric that is minimised. Controls are left out.
    """
    unit, records = Conventions.of(results).chosen_unit(unit), []
    for names, rows in each_group(paired(results, x, y, unit=unit, usable_only=usable_only), _BY):
        record = names | {"unit": unit, "values": len(rows)}
        tested = cut_equally(rows, _BY, _CELL) if unit == "run" else rows
        rows = weighed_equally(rows, _BY, _CELL, order="run") if unit == "run" else rows
        xs, ys = rows["x"].to_numpy(), rows["y"].to_numpy()
        if len(tested) >= _FEWEST_POINTS:
            pooled = spearman(xs, ys)
            p = pooled.p if tested is rows else spearman(tested["x"], tested["y"]).p
            record |= {"rho": pooled.rho, "p": p, "band": pooled.band}
        groups = rows.groupby(["dataset", "model", "generator"]).indices.values()
        within = [spearman(xs[at], ys[at]).rho for at in groups if len(at) >= _FEWEST_POINTS]
        within = [rho for rho in within if not np.isnan(rho)]
        mean = float(np.mean(within)) if within else np.nan
        records.append(record | {"within_groups": len(within), "within_rho": mean, "within_band": band(mean)})
    return answer(records, [*_BY, *_COLUMNS]).astype({"rho": float, "p": float, "within_rho": float})


def paired(results: pd.DataFrame, x: str, y: str, *, unit: Unit, usable_only: bool) -> pd.DataFrame:
    """Return the two measures side by side as `x` and `y`, from the runs that have both."""
    key = [*_CELL, "run"]
    first, second = (
        observations(results, measure, usable_only=usable_only)
        .groupby(key)["value"]
        .mean()
        .rename(column)
        .reset_index()
        for measure, column in ((x, "x"), (y, "y"))
    )
    rows = first.merge(second, on=key)
    rows = rows[~rows["generator"].isin(Conventions.of(results).controls)]
    return rows.groupby(_CELL)[["x", "y"]].mean().reset_index() if unit == "model" else rows
