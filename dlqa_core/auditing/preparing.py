"""Prepare a user's table and model for an audit, or for retraining."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from dlqa_core.auditing.frame_layout import flattened, layouts_for
from dlqa_core.auditing.label_column import read_label
from dlqa_core.auditing.matching import TableMatcher
from dlqa_core.auditing.models import AuditedModel, trained_model, users_model
from dlqa_core.auditing.notes import notes_on_file, notes_on_missing
from dlqa_core.auditing.plain_values import plain_column
from dlqa_core.auditing.rows import Rows
from dlqa_core.auditing.sensitive import Cuts
from dlqa_core.base.errors import InputError, at
from dlqa_core.data.names import match_name
from dlqa_core.data.one_hot import OneHotGroup, find_one_hot_groups
from dlqa_core.data.user_table import UserTable
from dlqa_core.models.user.table_model import UserModel


@dataclass(frozen=True, kw_only=True)
class TableRoles:
    """Table roles say what each column of the user's table is for, as the arguments of `audit` do."""

    label: str
    positive: object
    sensitive: Sequence[str]
    cuts: Mapping[str, Cuts] = field(default_factory=dict)
    drop: Sequence[str] = ()
    freeze: Sequence[str] = ()
    one_hot: bool = True


class PreparedTable(NamedTuple):
    """A prepared table has its model and rows, and says what was assumed and why that may be wrong."""

    model: AuditedModel
    rows: Rows
    missing_values: dict[str, int]
    notes: list[str]
    doubts: list[str]


def prepare_table(table: UserTable, roles: TableRoles, model: Any, seed: int, **options: Any) -> PreparedTable:
    """Give the rows the form that the model knows or, with no model, train one. `options` are those of `UserModel`."""
    frame, whole = flattened(table.frame)
    with at("label"):
        label = read_label(frame[match_name("column", str(roles.label), frame.columns)], roles.positive)
    with at("drop"):
        dropped = [match_name("column", str(name), frame.columns) for name in roles.drop]
    features = frame[[name for name in whole.columns if name not in (label.name, *dropped)]]
    groups = _one_hot_groups(features, frame.columns) if roles.one_hot else []
    names = {name: name for name in frame} | {name: each.name for each in groups for name in (each.name, *each.columns)}

    def named(given: object) -> str:
        return names[match_name("column", str(given), names)]

    sensitive = list(dict.fromkeys(map(named, roles.sensitive)))
    _check_roles(label.name, sensitive, dropped)
    layouts, notes, doubts = layouts_for(whole, [label.name, *dropped]), [], []
    layout, own, filled, with_gaps = layouts[0], None, [], frame
    if model is not None:
        readings = {name: each for name, each in table.readings.items() if name in features}
        # A one-hot group is probed by its first column.
        probed = [next((each.columns[0] for each in groups if each.name == name), name) for name in sensitive]

        def make(probe: pd.DataFrame, rows: Any) -> UserModel:
            return UserModel(model, probe, label.labels, truth=label.truth[rows], **options)

        matched = TableMatcher(frame, readings, make, label.truth, probed).match(layouts)
        frame, with_gaps, layout, own, filled = (
            matched.frame,
            matched.with_gaps,
            matched.layout,
            matched.model,
            matched.filled,
        )
        notes, doubts = [*matched.notes, *own.notes], list(own.doubts)
    rows = Rows(
        frame,
        layout,
        label,
        sensitive=sensitive,
        cuts={match_name("sensitive column", named(name), sensitive): each for name, each in roles.cuts.items()},
        freeze=list(map(named, roles.freeze)),
        one_hot=groups,
        seed=seed,
        with_gaps=with_gaps,
    )
    used = [*(name for name in frame if name in rows.sources), label.name]
    missing = {name: int(count) for name, count in with_gaps[used].isna().sum().items() if count}
    notes = [
        *(each.note for each in rows.sensitive if each.note),
        *rows.table.remarks,
        *(f"The one-hot columns {each} are treated as one column, {each.name}." for each in groups),
        *notes_on_file(table, with_gaps[used]),
        *notes_on_missing(missing, filled),
        *notes,
    ]
    return PreparedTable(
        trained_model(rows, seed) if own is None else users_model(own, rows), rows, missing, notes, doubts
    )


def _one_hot_groups(features: pd.DataFrame, taken: Sequence[str]) -> list[OneHotGroup]:
    numeric = {
        name: plain_column(features[name]).values for name in features.select_dtypes(["number", "bool", "boolean"])
    }
    return find_one_hot_groups(pd.DataFrame(numeric), list(taken))


def _check_roles(label: str, sensitive: list[str], dropped: list[str]) -> None:
    if not sensitive:
        raise InputError("Name at least one sensitive column.", "sensitive")
    if label in sensitive:
        raise InputError("The label and the sensitive columns must all be different columns.", "sensitive")
    if needed := [name for name in dropped if name in (label, *sensitive)]:
        raise InputError(f"{needed[0]!r} is the label or a sensitive column, so it cannot be dropped.", "drop")
