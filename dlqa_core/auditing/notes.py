"""An audit's notes say what the reader should know before trusting its numbers."""

import numpy as np

from dlqa_core.auditing.rows import Rows
from dlqa_core.auditing.searches import RealRows
from dlqa_core.data.names import spelling


def notes_on(rows: Rows, real: RealRows, accuracy: float | None, *, ignores_sensitive: bool) -> list[str]:
    """Return the notes on how the data was read, and on any reason to doubt the result."""
    notes = list(rows.table.remarks)
    for column in rows.table.sensitive_columns:
        if column.name in rows.banded:
            how = "at its median, by default" if column.name in rows.cut_by_default else "as given"
            bands = ", ".join(
                f"{word} (tried as {spelling(value)})" for word, value in zip(column.words, column.values, strict=True)
            )
            note = f"{column.name} is cut {how}: {bands}."
            if column.name in rows.cut_by_default:
                note += f" Give {column.name}:CUTS for other bands, or {column.name}:each for no bands."
            notes.append(note)
    if rows.missing:
        counts = ", ".join(f"{count:,} in {name}" for name, count in rows.missing.items())
        rule = "They reach the model as missing."
        if rows.is_filled:
            rule = "The model cannot take them, so each becomes its column's median or commonest value."
        notes.append(f"Missing values: {counts}. No row is dropped. {rule}")
    if len(np.unique(real.predicted)) == 1:
        notes.append("The model predicts one class for every row, so finding nothing is not fairness. Check --outputs.")
    elif accuracy is not None and accuracy < 1 / len(rows.labels.words):
        notes.append("The model does worse than chance. Check which class its outputs are about, and its columns.")
    if ignores_sensitive:
        notes.append(
            "The model ignores the sensitive columns, so it passes this test trivially. Proxies for them were not "
            "tested: look at the per-group rates."
        )
    elif (real.other_group < 0).all():
        notes.append(
            "Only the sensitive columns were changed. Proxies for them were not tested: look at the per-group rates."
        )
    return notes
