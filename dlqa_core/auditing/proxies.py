"""A proxy is a column that carries a gap between groups: it predicts the group, and shuffling it narrows the gap.

- `by` is the sensitive column. `lowest` and `highest` are the two groups that are compared: those furthest apart, or
  those whose gap is clearest.
- `auc` says how well the column alone tells the two apart, from 0.5 to 1.
- `gap` is the gap in selection rate or, under a tolerance, in mean output. `gap_when_shuffled` is the same once the
  column is shuffled across the two groups, and `share_of_gap` is the share that goes.

A gap is explained if its interval excludes 0, or if selection rates differ by over 0.1. A column is named if it
predicts the group, at a level of 1% over all columns, and if at least 5% of the gap clearly goes. Of more than 20
columns that predict the group, the best 200 are first tried on a few rows, and only the 20 that the model responds to
most are shuffled in full.

Columns are shuffled one at a time. Two that stand in for each other may each show a small share, and a proxy that only
a combination of columns makes is not found. Shuffling shows what the model responds to, and not what causes the gap in
the world.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.models import AuditedModel
from dlqa_core.auditing.rows import Rows
from dlqa_core.data.coding import BINS
from dlqa_core.metrics.group_fairness import LARGE_DIFFERENCE, PARITY_DIFFERENCE, Grouping, with_intersections

COLUMNS = ["column", "by", "lowest", "highest", "auc", "gap", "gap_when_shuffled", "share_of_gap"]

_ROWS_PER_GROUP = 2000
_MOST_ROWS_FOR_AUC = 10_000
# Each costs a query for every row that is drawn. Of more, a few rows first show which the model responds to.
_MOST_SHUFFLED, _MOST_SCREENED, _ONE_ROW_IN = 20, 200, 20
# The chance of naming any column that has nothing to do with the groups.
_FALSE_ALARM = 0.01
_LEAST_SHARE, _LEAST_STANDARD_ERRORS = 0.05, 3
_MOST_DISTINCT = 0.8


def gaps_to_explain(gaps: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return the gaps by one measure that are beyond chance, or are large gaps in selection rate."""
    own = gaps[(gaps["measure"] == measure) & gaps["counts"]]
    return own[(own["low"] > 0) | ((measure == PARITY_DIFFERENCE) & (own["value"] > LARGE_DIFFERENCE))]


def find_proxies(model: AuditedModel, gaps: pd.DataFrame, answers: NDArray[Any], seed: int) -> pd.DataFrame:
    """Return the proxies for the `gaps_to_explain`, strongest first. `answers` are the model's for the real rows.

    An intersection's gap is explained only if no single column's is, since it would mostly repeat theirs.
    """
    groupings = {each.name: each for each in with_intersections(model.rows.groupings)}
    outcomes = model.outcomes(answers)
    records: list[tuple[Any, ...]] = []
    for gap in gaps.itertuples():
        if not records or len(groupings[gap.by].columns) == 1:
            # The groups furthest apart may be too small to show what the gap between larger ones does.
            for ends in dict.fromkeys([(gap.lowest, gap.highest), _clearest_pair(groupings[gap.by], outcomes)]):
                records += _proxies_of(model, groupings[gap.by], ends, outcomes, seed)
    proxies = pd.DataFrame(records, columns=COLUMNS)
    strongest_first = np.argsort(proxies["gap_when_shuffled"] - proxies["gap"], kind="stable")
    return proxies.iloc[strongest_first].drop_duplicates(["column", "by"], ignore_index=True)


def _clearest_pair(grouping: Grouping, outcomes: NDArray[np.float64]) -> tuple[str, str]:
    """Return the lower and the higher of the two groups whose gap is the most standard errors wide."""
    members = grouping.members()
    means, sizes = np.array([(outcomes[rows].mean(), len(rows)) for rows in members.values()]).T
    widths = (means - means[:, None]) / np.sqrt(1 / sizes + 1 / sizes[:, None])
    lower, higher = np.unravel_index(widths.argmax(), widths.shape)
    return list(members)[lower], list(members)[higher]


def _proxies_of(
    model: AuditedModel, grouping: Grouping, ends: tuple[str, str], outcomes: NDArray[np.float64], seed: int
) -> Iterator[tuple[Any, ...]]:
    """Yield the record of each proxy for the gap between the lowest group and the highest."""
    members, random = grouping.members(), np.random.default_rng(seed)
    sides = [random.permutation(members[name]) for name in ends]
    gap = outcomes[sides[1]].mean() - outcomes[sides[0]].mean()
    # A small group's rows are drawn several times, each time with other values.
    drawn = np.concatenate([np.resize(each, _ROWS_PER_GROUP) for each in sides])
    # Both groups get the same values, which takes much of the noise out of their difference.
    donors = np.tile(random.choice(np.concatenate(sides), _ROWS_PER_GROUP), 2)
    telling = _telling_columns(model.rows, grouping, [each[:_MOST_ROWS_FOR_AUC] for each in sides])
    if len(telling) > _MOST_SHUFFLED:
        few = slice(None, None, _ONE_ROW_IN)

        def influence(name: str) -> float:
            return np.abs(outcomes[drawn[few]] - model.outcomes(model.on_changed(drawn[few], name, donors[few]))).mean()

        telling = sorted(telling, key=lambda each: -influence(each[0]) * (each[1] - 0.5))[:_MOST_SHUFFLED]
    for name, auc in telling:
        changes = (outcomes[drawn] - model.outcomes(model.on_changed(drawn, name, donors))).reshape(2, -1)
        closing = changes[1] - changes[0]
        is_clear = closing.mean() > _LEAST_STANDARD_ERRORS * closing.std() / np.sqrt(len(closing))
        if is_clear and closing.mean() >= _LEAST_SHARE * gap:
            yield name, grouping.name, *ends, auc, gap, gap - closing.mean(), min(1, closing.mean() / gap)


def _telling_columns(rows: Rows, grouping: Grouping, sides: list[NDArray[np.int64]]) -> list[tuple[str, float]]:
    """Return the model's columns that tell the two groups apart beyond chance, each with its AUC, the best first."""
    chosen, is_highest = np.concatenate(sides), np.repeat([False, True], list(map(len, sides)))
    names = [name for name in rows.plain if name not in grouping.columns and rows.reaches_model(name)]
    found = []
    for name in names:
        tests = list(_tests(rows.plain[name].values.iloc[chosen], is_highest))
        if tests and min(p for _, p in tests) * len(tests) * len(names) < _FALSE_ALARM:
            found.append((name, max(auc for auc, _ in tests)))
    return sorted(found, key=lambda each: -each[1])[:_MOST_SCREENED]


def _tests(values: pd.Series, is_highest: NDArray[np.bool_]) -> Iterator[tuple[float, float]]:
    """Yield the AUC and the p-value with which a column predicts the group: by its order, and as categories."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    if len(distinct) == 2:
        yield _rank_test(codes, is_highest, "two-sided")
    if len(distinct) <= 2:
        return
    if pd.api.types.is_numeric_dtype(values):
        ranks = values.rank(na_option="top").to_numpy()
        yield _rank_test(ranks, is_highest, "two-sided")
        yield _category_test((BINS * ranks / (len(ranks) + 1)).astype(int), is_highest)
    # Numbers that recur may be codes, as zip codes are.
    if len(distinct) < _MOST_DISTINCT * len(values):
        yield _category_test(codes, is_highest)


def _category_test(codes: NDArray[np.int64], is_highest: NDArray[np.bool_]) -> tuple[float, float]:
    """Learn each category's share of the group on half of the rows, and test that on the others."""
    learnt, size = np.arange(len(codes)) % 2 == 0, codes.max() + 1
    hits, counts = np.bincount(codes[learnt], is_highest[learnt], size), np.bincount(codes[learnt], minlength=size)
    return _rank_test(((hits + is_highest.mean()) / (counts + 1))[codes[~learnt]], is_highest[~learnt], "greater")


def _rank_test(scores: NDArray[Any], is_highest: NDArray[np.bool_], alternative: str) -> tuple[float, float]:
    from scipy.stats import mannwhitneyu

    if is_highest.all() or not is_highest.any() or np.ptp(scores) == 0:
        return 0.5, 1.0
    wins, p = mannwhitneyu(scores[is_highest], scores[~is_highest], alternative=alternative, method="asymptotic")
    auc = float(wins / (is_highest.sum() * (~is_highest).sum()))
    return max(auc, 1 - auc) if alternative == "two-sided" else auc, float(p)
