"""Find the pairs of methods that change their order from one context to another."""

import itertools
import math
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.errors import ResultsError
from analysis.questions.pooling import pooled_for_ranks
from analysis.questions.ranks import rank_groups
from analysis.results.table import (
    BLOCK,
    MODEL,
    Conventions,
    Unit,
    answer,
    each_group,
    observations,
    warn_without_direction,
)

_COLUMNS = ["first", "second", "first_leads_in", "second_leads_in", "first_lead", "second_lead", "p"]


def find_reversals(
    results: pd.DataFrame,
    measure: str,
    *,
    of: Literal["generator", "metric"] = "generator",
    unit: Unit | None = None,
    usable_only: bool = False,
    higher_is_better: bool | None = None,
    variant: str = "nonparametric",
) -> pd.DataFrame:
    """Find pairs of generators (under one metric) or metrics (under one generator) whose order depends on context.

    A method leads in a context if both its Scott-Knott rank there and its mean are better. The leads are
    differences of means. `p` is the larger of two one-sided t-tests, each paired by model, so it is small only if
    both leads are real. `adjusted_p` controls the false discovery rate over every reversal that was possible.
    """
    from scipy.stats import false_discovery_control  # slow to import

    if of not in ("generator", "metric"):
        raise ResultsError(f"of must be 'generator' or 'metric', not {of!r}.")
    conventions, records, possible = Conventions.of(results), [], 0
    case = [*BLOCK, "metric" if of == "generator" else "generator"]
    rows = observations(results, measure, usable_only=usable_only)
    warn_without_direction(results, measure, higher_is_better)
    for names, of_case in each_group(rows[~rows["generator"].isin(conventions.controls)], case):
        higher = conventions.higher_is_better({"metric": of_case["metric"].iloc[0]} | names, measure, higher_is_better)
        leads = {
            context["context"]: _leads(own, of, conventions.chosen_unit(unit), higher, variant)
            for context, own in each_group(of_case, ["context"])
        }
        possible += math.comb(len(leads), 2) * math.perm(of_case[of].nunique(), 2)
        for here, there in itertools.combinations(leads, 2):
            for (first, second), (lead, p) in leads[here].items():
                if opposite := leads[there].get((second, first)):
                    values = first, second, here, there, lead, opposite[0], np.maximum(p, opposite[1])
                    records.append(names | dict(zip(_COLUMNS, values, strict=True)))
    reversals = answer(records, [*case, *_COLUMNS]).astype({"p": float})
    p_values = np.concatenate([reversals["p"].fillna(1), np.ones(possible - len(reversals))])
    adjusted = false_discovery_control(p_values)[: len(reversals)] if len(reversals) else []
    return reversals.assign(adjusted_p=pd.Series(adjusted, dtype=float).where(reversals["p"].notna()))


def _leads(
    rows: pd.DataFrame, of: str, unit: Unit, higher: bool, variant: str
) -> dict[tuple[Any, Any], tuple[float, float]]:
    """Return the lead and its p-value for each (leader, follower) in one context."""
    method, methods = pd.factorize(rows[of])
    model = rows.groupby(MODEL).ngroup().to_numpy()
    sign = 1 if higher else -1
    values = rows["value"].to_numpy() * sign
    shape = model.max() + 1, len(methods)
    cell = np.ravel_multi_index((model, method), shape)
    with np.errstate(invalid="ignore"):
        means = np.divide(*(np.bincount(cell, each, shape[0] * shape[1]) for each in (values, None))).reshape(shape)
    unit = unit if shape[0] > 1 else "run"
    if unit == "model":
        samples = {index: column[~np.isnan(column)] for index, column in enumerate(means.T)}
    else:
        pooled = pooled_for_ranks(rows.assign(method=method), variant, ["method"]).groupby("method")["value"]
        samples = {index: sign * own.to_numpy() for index, own in pooled}
    ranks, leads = rank_groups(samples, variant=variant), {}
    for leader, follower in itertools.permutations(ranks, 2):
        # Rivals ran on the same models, so they are compared model by model.
        gaps = means[:, leader] - means[:, follower]
        gaps = gaps[~np.isnan(gaps)]
        if ranks[leader] < ranks[follower] and len(gaps) and gaps.mean() > 0:
            leads[methods[leader], methods[follower]] = gaps.mean(), _above_zero(gaps)
    return leads


def _above_zero(gaps: NDArray[np.float64]) -> float:
    """Return the p of a one-sided t-test that the mean gap is above 0.

    A bootstrap would call two or three agreeing models certain.
    """
    from scipy.special import stdtr

    if len(gaps) < 2:
        return np.nan
    if np.ptp(gaps) <= 1e-12 * abs(gaps.mean()):  # no spread to estimate, so only the signs count
        return 0.5 ** len(gaps)
    return float(stdtr(len(gaps) - 1, -gaps.mean() / gaps.std(ddof=1) * math.sqrt(len(gaps))))
