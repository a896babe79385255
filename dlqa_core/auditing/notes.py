"""Notes tell the reader of an audit what to know before trusting its numbers, and doubts why not to trust them."""

import itertools
import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.rows import Rows
from dlqa_core.data.one_hot import OneHotGroup
from dlqa_core.data.table_files.readings import are_plain_numbers, change_in
from dlqa_core.data.user_table import UserTable
from dlqa_core.models.user.outputs import ClassOutputReader

_MOST_NOTES_ON_COLUMNS = 20
_ROWS_READ, _FEWEST_SENTENCES, _FEWEST_SPACES = 1000, 8, 2
_SHARE_THAT_NAME_GROUP = 0.25


def notes_on_file(table: UserTable, used: pd.DataFrame) -> list[str]:
    """Say what was assumed in reading the file. `used` has the columns that matter, in the readings that were taken."""
    file = table.file
    if file is None or not table.readings:
        return []
    notes = []
    for name, values in used.items():
        is_tidy = any(each.kind == "tidy" and each.values.equals(values) for each in table.readings[name])
        if is_tidy and pd.api.types.is_numeric_dtype(values):
            notes += [f"{file.path.name}: {note}." for note in file.column_notes.get(name, ()) if "missing" not in note]
        if are_plain_numbers(table.readings[name]) and not values.hasnans:
            continue
        if change := change_in(values, file.written[name]):
            notes.append(f"In {name}, {change}. --text keeps a column as it is written.")
    if len(notes) > _MOST_NOTES_ON_COLUMNS:
        notes[_MOST_NOTES_ON_COLUMNS:] = [f"There are {len(notes) - _MOST_NOTES_ON_COLUMNS:,} more such notes."]
    return [*(f"{file.path.name}: {note}." for note in file.notes), *notes]


def notes_on_missing(missing: dict[str, int], filled: list[str]) -> list[str]:
    if not missing:
        return []
    counts = ", ".join(f"{count:,} in {name}" for name, count in missing.items())
    rule = "They reach the model as missing."
    if filled:
        names = ", ".join(filled)
        rule = f"The model cannot take them in {names}, so each becomes its column's median or commonest value."
    return [f"Missing values: {counts}. No row is dropped. {rule}"]


def note_on_one_hot(group: OneHotGroup) -> str:
    note = f"The one-hot columns {group} are treated as one column, {group.name}."
    return f"{note} If they are unrelated flags, give --no-one-hot." if group.is_doubtful else note


def notes_on_rule(reader: ClassOutputReader | None) -> list[str]:
    if reader is None or reader.labels.threshold is None or reader.form == "estimates":
        return []
    return [
        f"The rule {reader.labels.threshold} was applied to the label, and the model decides its own classes. To cut "
        "its score elsewhere, give a function that returns the decision."
    ]


def doubts_on_predictions(predicted: NDArray[Any]) -> list[str]:
    """Doubt a model whose classes, or numbers, are all the same."""
    if len(np.unique(predicted)) > 1:
        return []
    what = "one number" if predicted.dtype.kind == "f" else "one class"
    return [f"The model predicts {what} for every row, so finding nothing is not fairness. Check --outputs."]


def free_text_columns(rows: Rows) -> list[str]:
    """Return the model's columns that hold sentences, and in which no terms were swapped."""
    found, sensitive = [], {each.name for each in rows.groupings}
    for name, column in rows.plain.items():
        if name not in sensitive and rows.reaches_model(name) and pd.api.types.is_string_dtype(column.values):
            texts = column.values.dropna().head(_ROWS_READ).drop_duplicates()
            if len(texts) >= _FEWEST_SENTENCES and texts.str.count(r"\S\s+\S").mean() >= _FEWEST_SPACES:
                found.append(name)
    return found


def doubts_on_text(rows: Rows) -> list[str]:
    """Doubt the flip test where a text names the row's group, since its twins then still name the old one."""
    doubts = []
    for name, column in itertools.product(free_text_columns(rows), rows.sensitive):
        texts, groups = (rows.plain[each].values.head(_ROWS_READ) for each in (name, column.name))
        if pd.api.types.is_string_dtype(groups):
            pairs = zip(texts.fillna(""), groups.fillna(""), strict=True)
            is_named = [len(own) > 1 and bool(re.search(rf"(?i)\b{re.escape(own)}\b", text)) for text, own in pairs]
            if np.mean(is_named) >= _SHARE_THAT_NAME_GROUP:
                doubts.append(
                    f"The text in {name} names the row's {column.name}, and was not changed with it. Give --swap "
                    f"{name}:FILE to exchange those words, or --drop {name} if the model does not read it."
                )
    return doubts
