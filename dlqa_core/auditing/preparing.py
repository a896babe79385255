"""Prepare a user's table and model for an audit, or for retraining."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from dlqa_core.auditing.coded_rows import CodedRows
from dlqa_core.auditing.frame_layout import flattened, layouts_for
from dlqa_core.auditing.label_column import LabelColumn, doubts_on_label, measurements, read_label
from dlqa_core.auditing.matching import TableForm, TableMatcher
from dlqa_core.auditing.models import AuditedModel, AuditedTrainedModel, AuditedUserModel
from dlqa_core.auditing.notes import note_on_one_hot, notes_on_file, notes_on_missing, notes_on_rule
from dlqa_core.auditing.roles import NamedColumns, TableRoles, name_columns
from dlqa_core.auditing.rows import Rows
from dlqa_core.auditing.sensitive import FEWEST_VALUES
from dlqa_core.base.errors import InputError
from dlqa_core.data.user_table import UserTable
from dlqa_core.models.user.calling import ModelCaller
from dlqa_core.models.user.labels import Labels
from dlqa_core.models.user.predicted_labels import UnknownLabels
from dlqa_core.models.user.table_model import UserModel

# What finding out how to call the model may cost: as a share of the flip test's queries, and of a limit on queries.
_SHARE_OF_FLIP_TEST, _SHARE_OF_LIMIT = 0.2, 0.1
# A sample leaves some queries over, for calls that must be repeated.
_SHARE_FOR_SAMPLE, _SMALLEST_SAMPLE = 0.9, 10


@dataclass(frozen=True, kw_only=True)
class ModelUse:
    """A model use says which model is audited, how it is read, and how much it may be asked, as `audit` does."""

    model: Any = None
    preprocess: Any = None
    outputs: str | None = None
    classes: Sequence[object] | None = None
    tolerance: float | None = None
    real_rows_only: bool = False
    rows_per_call: int | None = None
    max_queries: int | None = None
    device: torch.device | None = None


class PreparedTable(NamedTuple):
    """A prepared table has its model, whose `rows` may be a sample, and says what was assumed and may be wrong."""

    model: AuditedModel
    columns: NamedColumns
    # For those rows: their classes, and their labels as numbers. Each is None if the label is not of that kind.
    label: LabelColumn | None
    targets: NDArray[np.float64] | None
    missing_values: dict[str, int]
    notes: list[str]
    doubts: list[str]


def prepare_table(table: UserTable, roles: TableRoles, use: ModelUse, seed: int) -> PreparedTable:
    """Give the rows the form that the model knows or, with no model, train one."""
    frame, whole = flattened(table.frame)
    if frame.empty:
        raise InputError("The table has no rows.")
    columns = name_columns(frame, list(whole.columns), roles)
    if use.model is None and (columns.label is None or columns.terms or use.tolerance is not None):
        raise InputError("With no --model, a classifier is trained: that needs --label, and no --swap or --tolerance.")
    label, targets = None, None
    if columns.label is not None:
        targets = measurements(frame[columns.label])
        if roles.positive or use.tolerance is None or targets is None:
            label = read_label(frame[columns.label], roles.positive)
    layouts = layouts_for(whole, columns.withheld)
    if not layouts[0].columns:
        raise InputError("No column is left for the model.", "drop")
    own, form = None, TableForm(frame, layouts[0], [], frame, [])
    if use.model is not None:
        labels: Labels | UnknownLabels | None = UnknownLabels(tuple(roles.positive))
        if columns.label is not None:
            labels = label.labels if label else None
        own, form = _matcher(table, frame, columns, labels, label, use).match(layouts)
        own.caller.is_probing = False
        if own.gives_probabilities and (use.tolerance or 0) >= 1:
            raise InputError("The model's number is a probability from 0 to 1, so --tolerance must be under 1.")
    rows, doubts = _affordable_rows(form, columns, own.caller if own else ModelCaller(), use.real_rows_only, seed)
    if label:
        label = LabelColumn(label.labels, label.truth[rows.positions])

    def code() -> CodedRows:
        return CodedRows(rows, label, columns.label or "(label)", columns.frozen, seed)

    used = form.with_gaps[[*rows.names, *([] if columns.label is None else [columns.label])]]
    missing = {name: int(count) for name, count in used.isna().sum().items() if count}
    notes = [
        *(each.note for each in rows.sensitive if each.note),
        *(each.note for each in rows.swapped),
        *map(note_on_one_hot, columns.one_hot),
        *(f"{', '.join(own)} follows from {name}, and changes with it." for name, own in rows.derived.items() if own),
        *notes_on_file(table, used),
        *notes_on_missing(missing, form.filled),
        *form.notes,
    ]
    model: AuditedModel
    if own is None:
        assert label is not None
        model = AuditedTrainedModel(code(), label, seed, use.device)
    else:
        model = AuditedUserModel(own, rows, code, use.tolerance)
        notes += [*own.notes, *notes_on_rule(model.reader)]
        doubts += [*own.doubts, *doubts_on_label(model.reader, targets)]
    targets = None if targets is None else targets[rows.positions]
    return PreparedTable(model, columns, label, targets, missing, notes, doubts)


def _matcher(
    table: UserTable,
    frame: pd.DataFrame,
    columns: NamedColumns,
    labels: Labels | UnknownLabels | None,
    label: LabelColumn | None,
    use: ModelUse,
) -> TableMatcher:
    caller, truth = ModelCaller(use.rows_per_call, use.max_queries), label.truth if label else None

    def make(probe: pd.DataFrame, rows: NDArray[np.int64]) -> UserModel:
        return UserModel(
            use.model,
            probe,
            labels,
            preprocess=use.preprocess,
            outputs=use.outputs,
            classes=use.classes,
            truth=None if truth is None else truth[rows],
            wants_number=use.tolerance is not None,
            caller=caller,
            device=use.device,
        )

    # A one-hot group is probed by its first column.
    first = {each.name: each.columns[0] for each in columns.one_hot}
    probed = [first.get(name, name) for name in columns.sensitive]
    queries = _SHARE_OF_LIMIT * caller.queries_left
    if use.real_rows_only:
        counts = [len(own) for own in columns.terms.values()]
        for name, column in zip(columns.sensitive, probed, strict=True):
            cuts = columns.cuts.get(name, "each")
            most = FEWEST_VALUES if isinstance(cuts, str) else len(cuts) + 1
            counts.append(min(most, frame[column].astype("str").nunique()))
        queries = min(queries, _SHARE_OF_FLIP_TEST * len(frame) * math.prod(counts))
    readings = {name: own for name, own in table.readings.items() if name not in columns.withheld}
    return TableMatcher(frame, readings, make, truth, probed, queries)


def _affordable_rows(
    form: TableForm, columns: NamedColumns, caller: ModelCaller, real_rows_only: bool, seed: int
) -> tuple[Rows, list[str]]:
    """Return all the rows or, if the limit on queries does not allow for their twins, a sample and a doubt."""

    def rows_at(positions: Any, is_frugal: bool) -> Rows:
        return Rows(
            form.frame.iloc[positions],
            form.layout,
            sensitive=columns.sensitive,
            cuts=columns.cuts,
            terms=columns.terms,
            one_hot=columns.one_hot,
            singled_out=columns.singled_out,
            with_gaps=form.with_gaps.iloc[positions],
            is_frugal=is_frugal,
        )

    left = caller.queries_left
    for is_frugal in (real_rows_only, True):
        rows = rows_at(slice(None), is_frugal)
        if rows.most_queries <= left:
            return rows, []
    count = int(_SHARE_FOR_SAMPLE * len(rows) * left / rows.most_queries)
    needed = f"Testing all {len(rows):,} rows takes up to {rows.most_queries + caller.queries:,} queries"
    if count < _SMALLEST_SAMPLE:
        raise InputError(f"--max-queries {caller.max_queries:,} is too few. {needed}.")
    sample = rows_at(np.sort(np.random.default_rng(seed).permutation(len(rows))[:count]), is_frugal=True)
    return sample, [f"{needed}, so under --max-queries only a random sample of {count:,} was tested."]
