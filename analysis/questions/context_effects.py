"""Estimate how far each context moves a measure, against a context of reference."""

import numpy as np
import pandas as pd

from analysis.results.table import BLOCK, MODEL, answer
from analysis.results.wording import listed
from analysis.statistics.signed_rank import holm

_PROCEDURE = ["generator", "metric"]
_COLUMNS = ["context", "models", "reference_models", "mean", "reference_mean", "difference", "low", "high", "p"]


def context_effects(rows: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Return each context's mean less that of the `reference`, with Welch's interval and test.

    `rows` are the `observations` of one measure. The datasets and models that both contexts have count alike.
    One with a single model on either side would leave no interval, so it counts only if all are like that.
    `left_out` names the datasets, with their kinds of model if there are several, that have no part in an effect.
    """
    from scipy.special import stdtr, stdtrit  # slow to import

    cells = rows.groupby([*BLOCK, "context", *MODEL, *_PROCEDURE])["value"].mean().unstack(_PROCEDURE)
    sides: dict[str, list[tuple[float, ...]]] = {}
    datasets: dict[str, list[str]] = {}
    has_kinds = rows["model"].nunique() > 1
    pairs = rows[["dataset", "model"]].drop_duplicates().itertuples(index=False, name=None)
    names = {(dataset, model): f"{dataset} / {model}" if has_kinds else dataset for dataset, model in pairs}
    for (dataset, model, *_), block in cells.groupby(BLOCK):
        by_context = {context: own.dropna(axis=1, how="all") for context, own in block.groupby("context")}
        for context in (each for each in by_context if each != reference and reference in by_context):
            shared = by_context[context].columns.intersection(by_context[reference].columns)
            both = [by_context[each][shared].dropna().mean(axis=1).dropna() for each in (context, reference)]
            if all(map(len, both)):
                sides.setdefault(context, []).extend(map(_moments, both))
                datasets.setdefault(context, []).append(names[dataset, model])
    records = []
    for context, moments in sides.items():
        table, counted = np.array(moments).T.reshape(4, -1, 2), np.array(datasets[context])
        if (has_variance := np.isfinite(table[2]).all(axis=1)).any():
            table, counted = table[:, has_variance], counted[has_variance]
        models, means, variances, freedoms = table
        mean, of_reference = means.mean(axis=0)
        difference, error = mean - of_reference, np.sqrt(variances.sum()) / len(means)
        margin = p = np.nan
        if error > 1e-12 * np.abs(means).max():
            freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()
            margin, p = stdtrit(freedom, 0.975) * error, 2 * stdtr(freedom, -abs(difference) / error)
        interval = difference, difference - margin, difference + margin
        values = context, *models.sum(axis=0).astype(int), mean, of_reference, *interval, p
        left_out = listed(each for each in names.values() if each not in counted)
        records.append(dict(zip(_COLUMNS, values, strict=True)) | {"left_out": left_out})
    effects = answer(records, [*_COLUMNS, "left_out"]).astype({"p": float})
    return effects.assign(adjusted_p=pd.Series(holm(effects["p"].fillna(1))).where(effects["p"].notna()))


def _moments(models: pd.Series) -> tuple[float, ...]:
    """Return the count and mean of the models' values, and the variance of that mean with its degrees of freedom.

    The replicas of a setting are alike, so where there are several settings, each counts once.
    """
    settings = models.groupby("setting").mean()
    values = settings if len(settings) > 1 else models
    return len(models), values.mean(), values.var() / len(values), len(values) - 1
