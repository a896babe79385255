"""Describe who is affected, by rates per group and by short rules for where discrimination concentrates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.flip_test import FlipTest
from dlqa_core.auditing.plain_values import PlainColumn
from dlqa_core.auditing.preparing import PreparedTable
from dlqa_core.auditing.rows import Rows
from dlqa_core.data.coding import MISSING
from dlqa_core.metrics.group_fairness import RowValues, intersection
from dlqa_core.models.user.labels import UNLABELLED

_MOST_RULES = 5
_MOST_CONDITIONS = 3
_MOST_ROWS_FITTED = 30_000
_MOST_CATEGORIES_TRIED = 20
_FEWEST_ROWS_IN_RULE = 10
# A region must be this many times as affected as the rest of the rows.
_LEAST_CONCENTRATION = 2


def group_table(
    prepared: PreparedTable, classes: NDArray[np.int64] | None, values: RowValues, flips: FlipTest
) -> pd.DataFrame:
    """Return the main rates for each combination of groups, and for all rows. `classes` are the predicted ones.

    Apart from `discriminated_percent`, shares run from 0 to 1. One that does not exist is null, and `note` says why.
    """
    model, label = prepared.model, prepared.label
    grouping, unknown = intersection(model.rows.groupings), np.full(len(model.rows), np.nan)
    names, groups, is_right, is_positive = [*grouping.words, MISSING], grouping.codes, unknown, unknown
    if label:
        has_label = label.truth != UNLABELLED
        is_positive = np.where(has_label, label.sides, np.nan)
        if model.reader and classes is not None:
            expected = label.labels.as_classes(label.truth, model.reader.class_count)
            is_right = np.where(has_label & model.is_held_out, classes == expected, np.nan)
    facts = pd.DataFrame(
        {
            "discriminated_percent": np.where(flips.is_tested, 100.0 * flips.is_discriminated, np.nan),
            "accuracy": is_right,
            "predicted_positive": values.get("selection_rate", unknown),
            "actually_positive": is_positive,
            **{name: values.get(name, unknown) for name in ("true_positive_rate", "false_positive_rate")},
            **{name: own for name, own in values.items() if name.startswith("mean_")},
        }
    )
    by_group = facts.groupby(pd.Categorical.from_codes(groups % len(names), names), observed=False)
    rates = by_group.mean().assign(rows=by_group.size())
    rates = rates.iloc[:-1] if (groups >= 0).all() else rates
    rates.loc[rates["rows"] < 2, list(facts)] = np.nan
    rates = pd.concat([rates.set_axis(list(rates.index)), facts.mean().to_frame("all").T.assign(rows=len(facts))])
    causes = {"no rows": rates["rows"] == 0, "one row is too few": rates["rows"] == 1}
    if label and classes is not None:
        causes["no labelled rows to test on"] = rates["accuracy"].isna()
        causes["no positive rows"] = rates["true_positive_rate"].isna()
        causes["no negative rows"] = rates["false_positive_rate"].isna()
    note = np.select(list(causes.values()), list(causes), "")
    return rates[["rows", *facts]].assign(note=note).reset_index(names="group")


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
    """Return the columns that a rule may name: those that vary and recur, and are not sensitive."""
    sensitive, described = {each.name for each in rows.groupings}, {}
    for name, column in rows.plain.items():
        count = column.values.nunique()
        is_identifier = count > len(rows) / 2 and not pd.api.types.is_numeric_dtype(column.values)
        if name not in sensitive and count > 1 and not is_identifier:
            described[name] = column
    return described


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
