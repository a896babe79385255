"""Group fairness compares a model's rates between groups. The four main measures are as Fairlearn defines them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.base.intervals import (
    IntervalEstimate,
    confidence_for_pairs,
    estimate_mean,
    estimate_share,
    largest_difference,
    smallest_ratio,
)

# A smaller group is too small to judge.
FEWEST_ROWS = 30
# A gap is called large beyond these: the four-fifths rule for a ratio, and ten points for a difference.
SMALL_RATIO, LARGE_DIFFERENCE = 0.8, 0.1

PARITY_DIFFERENCE, PARITY_RATIO = "demographic_parity_difference", "demographic_parity_ratio"
OPPORTUNITY_DIFFERENCE, ODDS_DIFFERENCE = "equal_opportunity_difference", "equalized_odds_difference"
OUTPUT_DIFFERENCE = "mean_output_difference"
MAIN_MEASURES = (PARITY_DIFFERENCE, PARITY_RATIO, OPPORTUNITY_DIFFERENCE, ODDS_DIFFERENCE)

# By measure, the rates that it compares.
_RATES = {
    PARITY_DIFFERENCE: ("selection_rate",),
    PARITY_RATIO: ("selection_rate",),
    OPPORTUNITY_DIFFERENCE: ("true_positive_rate",),
    ODDS_DIFFERENCE: ("true_positive_rate", "false_positive_rate"),
    "calibration_difference": ("calibration_error",),
    OUTPUT_DIFFERENCE: ("mean_output",),
    "mean_error_difference": ("mean_error",),
    "mean_absolute_error_difference": ("mean_absolute_error",),
}
SHARES = ("selection_rate", "true_positive_rate", "false_positive_rate")
_ROWS_NEEDED = {"true_positive_rate": "positive rows", "false_positive_rate": "negative rows"}
_GAP_COLUMNS = ["by", "measure", "value", "low", "high", "rate", "lowest", "highest", "too_small", "counts", "note"]
_MOST_NAMED = 8

# By rate, each row's contribution to it. The rate is their mean, and NaN marks a row that has no part in it.
RowValues = Mapping[str, NDArray[np.float64]]


class Grouping(NamedTuple):
    """A grouping divides the rows by one or more sensitive `columns`. In `codes`, -1 is a row in no group."""

    columns: tuple[str, ...]
    words: tuple[str, ...]
    codes: NDArray[np.int64]

    @classmethod
    def of_column(cls, name: str, words: Sequence[str], codes: NDArray[Any]) -> "Grouping":
        return cls((name,), tuple(f"{name}={word}" for word in words), codes.astype(np.int64))

    @property
    def name(self) -> str:
        return " and ".join(self.columns)

    def members(self) -> dict[str, NDArray[np.int64]]:
        """Return the rows of each group that has any."""
        rows = pd.Series(self.codes).groupby(self.codes).indices
        return {self.words[code]: rows[code] for code in sorted(rows) if code >= 0}


def intersection(groupings: Sequence[Grouping]) -> Grouping:
    """Return the grouping by all of the groupings at once, with groups such as `race=Black, sex=Female`."""
    codes = np.stack([each.codes for each in groupings])
    combined = np.ravel_multi_index(tuple(codes.clip(min=0)), [len(each.words) for each in groupings])
    return Grouping(
        tuple(name for each in groupings for name in each.columns),
        tuple(map(", ".join, itertools.product(*(each.words for each in groupings)))),
        np.where((codes < 0).any(axis=0), -1, combined),
    )


def with_intersections(columns: Sequence[Grouping]) -> list[Grouping]:
    sizes = range(1, len(columns) + 1)
    return [intersection(chosen) for size in sizes for chosen in itertools.combinations(columns, size)]


def decision_values(is_selected: NDArray[np.bool_], labels: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
    """Return the row values of a classifier's rates. `labels` are 1 for positive, 0 for negative, or else unknown."""
    values = {"selection_rate": is_selected.astype(float)}
    if np.isin(labels, (0, 1)).any():
        values["true_positive_rate"] = np.where(labels == 1, is_selected, np.nan)
        values["false_positive_rate"] = np.where(labels == 0, is_selected, np.nan)
    return values


def group_rates(columns: Sequence[Grouping], values: RowValues) -> pd.DataFrame:
    """Return each rate of each group with its 95% interval, for each column and each intersection."""
    records = []
    for grouping in with_intersections(columns):
        for (group, rows), rate in itertools.product(grouping.members().items(), values):
            own = _known(values[rate][rows])
            found = _estimate(rate, own, 0.95) if len(own) else IntervalEstimate(math.nan, math.nan, math.nan)
            note = "" if len(own) else f"no {_ROWS_NEEDED.get(rate, 'labelled rows')}"
            records.append((grouping.name, group, len(rows), len(rows) < FEWEST_ROWS, rate, *found, note))
    names = ["by", "group", "rows", "too_small", "rate", "value", "low", "high", "note"]
    return pd.DataFrame(records, columns=names).replace([math.inf, -math.inf], math.nan)


def group_gaps(columns: Sequence[Grouping], values: RowValues) -> pd.DataFrame:
    """Return each measure with its 95% interval, for each column and each intersection.

    - A group of under 30 rows is too small to judge, and is left out. If a column has no two larger groups, all its
      groups are used, and the `note` says so. An intersection in that state is all noise, so it `counts` towards the
      worst gap only if every column is in that state too.
    - A group with no positive rows has no true positive rate, so it is left out of that gap, with a note. Fairlearn
      counts its rate as 0.
    - Where the model gives probabilities, a group's `calibration_error` is its mean probability less the share of it
      that is positive. `calibration_difference` is the gap in that.
    - A model that returns a number has the rates `mean_output`, `mean_error` and `mean_absolute_error`, and their gaps.
    - Intervals have 95% confidence: Wilson's for a share, and Student's for a mean. A gap's interval joins Newcombe's
      for all pairs of groups, or Donner and Zou's for a ratio, with Bonferroni's correction. It treats the rows as an
      independent sample.
    - A gap is **large** if the ratio is under 0.8, a difference is over 0.1, or mean outputs clearly differ by more
      than the tolerance. It then leads the findings, whatever the gates are. So does a clear gap of a group that is too
      small for the gates.
    """
    records, has_large_groups = [], False
    for grouping in with_intersections(columns):
        members = grouping.members()
        large = {group: rows for group, rows in members.items() if len(rows) >= FEWEST_ROWS}
        small, remarks, counts = [group for group in members if group not in large], [], True
        if len(large) >= 2:
            members, has_large_groups = large, True
        else:
            remarks = [f"no two groups have {FEWEST_ROWS} rows, so all were used"]
            counts = len(grouping.columns) == 1 or not has_large_groups
        for measure in (each for each, rates in _RATES.items() if rates[0] in values):
            gap = _gap(measure, members, values)
            note = "; ".join([*remarks, *gap.pop("remarks")])
            records.append(gap | {"by": grouping.name, "too_small": small, "counts": counts, "note": note})
    return pd.DataFrame(records, columns=_GAP_COLUMNS).replace([math.inf, -math.inf], math.nan)


def worst_gap(gaps: pd.DataFrame, measure: str) -> "pd.Series | None":
    """Return the row of `group_gaps` that is worst by the measure, or None if the measure is nowhere defined."""
    own = gaps[(gaps["measure"] == measure) & gaps["counts"]].dropna(subset="value")
    if own.empty:
        return None
    return own.loc[own["value"].idxmin() if measure == PARITY_RATIO else own["value"].idxmax()]


def _gap(measure: str, members: Mapping[str, NDArray[np.int64]], values: RowValues) -> dict[str, Any]:
    """Compare the groups by each of the measure's rates, and return the record of the widest gap."""
    rates, found, remarks = _RATES[measure], [], []
    for rate in rates:
        known = {group: own for group, rows in members.items() if len(own := _known(values[rate][rows]))}
        if lacking := [group for group in members if group not in known]:
            remarks.append(f"no {_ROWS_NEEDED.get(rate, 'labelled rows')} in {first_few(lacking)}")
        if len(known) < 2:
            return {"measure": measure, "remarks": remarks or ["there is only one group"]}
        estimates = [_estimate(rate, own, confidence_for_pairs(len(known), len(rates))) for own in known.values()]
        means = pd.Series([each.value for each in estimates], list(known)).sort_values(kind="stable")
        if measure == PARITY_RATIO and means.max() == 0:
            return {"measure": measure, "remarks": ["no row is selected"]}
        gap = smallest_ratio(estimates) if measure == PARITY_RATIO else largest_difference(estimates)
        found.append(gap._asdict() | {"rate": rate, "lowest": means.index[0], "highest": means.index[-1]})
    ends = {end: max(each[end] for each in found) for end in ("low", "high")}
    return max(found, key=lambda each: each["value"]) | ends | {"measure": measure, "remarks": remarks}


def _estimate(rate: str, values: NDArray[np.float64], confidence: float) -> IntervalEstimate:
    if rate in SHARES:
        return estimate_share(values, confidence)
    found = estimate_mean(values, confidence)
    return IntervalEstimate(*np.clip(found, -1, 1).tolist()) if rate == "calibration_error" else found


def _known(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[~np.isnan(values)]


def first_few(groups: list[str]) -> str:
    """Name the first of the groups, and count the others."""
    others = f"; and {len(groups) - _MOST_NAMED:,} more" if len(groups) > _MOST_NAMED else ""
    return "; ".join(groups[:_MOST_NAMED]) + others
