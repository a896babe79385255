"""Notes tell the reader of an audit what to know before trusting its numbers, and doubts why not to trust them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.data.table_files.readings import are_plain_numbers, change_in
from dlqa_core.data.user_table import UserTable

_MOST_NOTES_ON_COLUMNS = 20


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


def doubts_on_predictions(predicted: NDArray[np.int64]) -> list[str]:
    if len(np.unique(predicted)) == 1:
        return ["The model predicts one class for every row, so finding nothing is not fairness. Check --outputs."]
    return []


def notes_on_proxies(*, ignores_sensitive: bool, is_any_discriminated: bool) -> list[str]:
    if ignores_sensitive:
        return [
            "The model ignores the sensitive columns, so it passes this test trivially. Proxies for them were not "
            "tested: look at the per-group rates."
        ]
    if is_any_discriminated:
        return []
    return ["Only the sensitive columns were changed. Proxies for them were not tested: look at the per-group rates."]
