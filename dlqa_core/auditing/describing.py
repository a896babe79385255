"""Describe who is affected, by rates per group and by short rules for where discrimination concentrates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dlqa_core.auditing.plain_values import PlainColumn
from dlqa_core.auditing.rows import Rows
from dlqa_core.auditing.sensitive import group_names, groups_of
from dlqa_core.data.coding import MISSING

_MOST_RULES = 5
_MOST_CONDITIONS = 3
_MOST_ROWS_FITTED = 30_000
_MOST_CATEGORIES_TRIED = 20
_FEWEST_ROWS_IN_RULE = 10
# A region must be this many times as affected as the rest of the rows.
_LEAST_CONCENTRATION = 2


def group_rates(
    rows: Rows, predicted: np.ndarray, is_binary: bool, is_held_out: np.ndarray, is_idi: np.ndarray
) -> pd.DataFrame:
    """Return the rates of discrimination, accuracy and positive predictions for each group, and for all rows.

    Apart from `discriminated_percent`, they are shares from 0 to 1. One that does not exist is null, and `note` says
    why.
    """
    labels, truth, groups = rows.label.labels, rows.label.truth, groups_of(rows.sensitive)
    is_positive = labels.as_classes(truth, 2) == 1
    says_positive = (predicted if is_binary else labels.as_classes(predicted, 2)) == 1
    is_right = predicted == (is_positive if is_binary else truth)
    names = [*group_names(rows.sensitive), MISSING]

    def among(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return np.where(wanted, values, np.nan)

    facts = pd.DataFrame(
        {
            "discriminated_percent": 100.0 * is_idi,
            "accuracy": among(is_right, is_held_out),
            "predicted_positive": says_positive.astype(float),
            "actually_positive": among(is_positive, rows.has_label),
            "true_positive_rate": among(says_positive, is_held_out & is_positive),
            "false_positive_rate": among(says_positive, is_held_out & ~is_positive),
        }
    )
    by_group = facts.groupby(pd.Categorical.from_codes(groups % len(names), names), observed=False)
    rates = by_group.mean().assign(rows=by_group.size())
    rates = rates.iloc[:-1] if (groups >= 0).all() else rates
    rates.loc[rates["rows"] < 2, list(facts)] = np.nan
    rates = pd.concat([rates.set_axis(list(rates.index)), facts.mean().to_frame("all").T.assign(rows=len(facts))])
    gaps = [
        rates["rows"] == 0,
        rates["rows"] == 1,
        *(rates[name].isna() for name in ("accuracy", "true_positive_rate", "false_positive_rate")),
    ]
    causes = ["no rows", "one row is too few", "no labelled rows to test on", "no positive rows", "no negative rows"]
    return rates[["rows", *facts]].assign(note=np.select(gaps, causes, "")).reset_index(names="group")


def concentration_rules(rows: Rows, is_idi: np.ndarray) -> pd.DataFrame:
    """Return the most affected leaves of a shallow decision tree, as rules.

    They describe these rows, and are not a test.
    """
    records = []
    if 0 < is_idi.sum() < len(is_idi):
        for rule, inside in _leaves(_described(rows), is_idi):
            rate, elsewhere = is_idi[inside].mean(), is_idi[~inside].mean() if not inside.all() else 1
            if rate > 0 and rate >= _LEAST_CONCENTRATION * elsewhere:
                records.append((rule, int(inside.sum()), 100 * rate, 100 * is_idi[inside].sum() / is_idi.sum()))
    rules = pd.DataFrame(records, columns=["rule", "rows", "discriminated_percent", "of_all_discriminated_percent"])
    return rules.sort_values("of_all_discriminated_percent", ascending=False, ignore_index=True).head(_MOST_RULES)


def _described(rows: Rows) -> dict[str, PlainColumn]:
    """Return the columns that a rule may name: those that vary, and are neither sensitive nor identifiers."""
    table = rows.table
    varying = (each for index, each in enumerate(table.columns) if index not in table.sensitive and len(each.words) > 1)
    return {each.name: rows.plain[each.name] for each in varying}


def _leaves(columns: dict[str, PlainColumn], is_idi: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Fit a shallow tree that predicts the IDIs, and yield each leaf's rule with a mask of its rows."""
    from sklearn.tree import DecisionTreeClassifier

    features = pd.DataFrame({name: each.values for name, each in columns.items()})
    # Each is a numeric column, or one category of a column against its others.
    candidates: list[tuple[str, Any]] = []
    for name, values in features.items():
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2:
            candidates.append((str(name), None))
        else:
            candidates += [(str(name), value) for value in values.value_counts().index[:_MOST_CATEGORIES_TRIED]]
    if not candidates:
        return

    def column(candidate: tuple[str, Any], frame: pd.DataFrame) -> np.ndarray:
        name, value = candidate
        if value is None:
            return frame[name].to_numpy(float, na_value=np.nan)
        return (frame[name] == value).to_numpy(float, na_value=0)

    fitted = np.random.default_rng(0).permutation(len(features))[:_MOST_ROWS_FITTED]
    sample = features.iloc[fitted]
    matrix = np.stack([column(each, sample) for each in candidates], axis=1).clip(-1e38, 1e38)
    smallest = max(_FEWEST_ROWS_IN_RULE, len(fitted) // 500)
    tree = (
        DecisionTreeClassifier(max_depth=_MOST_CONDITIONS, min_samples_leaf=smallest, random_state=0)
        .fit(matrix, is_idi[fitted])
        .tree_
    )

    def descend(node: int, inside: np.ndarray, conditions: dict[Any, str]) -> Iterator[tuple[str, np.ndarray]]:
        if tree.children_left[node] < 0 or not 0 < is_idi[inside].sum() < inside.sum():
            yield " and ".join(conditions.values()), inside
            return
        candidate = name, value = candidates[tree.feature[node]]
        values = column(candidate, features)
        if value is None:
            limit = np.nanmax(values, where=values <= tree.threshold[node], initial=-np.inf)
            word = columns[name].word(limit) if columns[name].is_date else f"{limit:.10g}"
            sides = [(values <= limit, f"{name} <= {word}"), (values > limit, f"{name} > {word}")]
        else:
            value = columns[name].word(value)
            sides = [(values == 0, f"{name} is not {value}"), (values == 1, f"{name} is {value}")]
        for side, child, (matches, words) in zip(
            (0, 1), (tree.children_left[node], tree.children_right[node]), sides, strict=True
        ):
            if (inside & matches).any():
                # A later bound on the same side of the same column is the tighter, and replaces the earlier.
                yield from descend(child, inside & matches, conditions | {(candidate, side): words})

    yield from descend(0, np.ones(len(features), dtype=bool), {})
