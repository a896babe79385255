"""A user table holds the user's rows for their own model, which must get them as it was trained on them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from dlqa_core.base.errors import InputError
from dlqa_core.data.names import match_name, spelling
from dlqa_core.data.table_files import Format, TableFile, open_table
from dlqa_core.data.table_files.readings import (
    ColumnReading,
    are_plain_numbers,
    column_readings,
    exact_readings,
    own_reading,
)


@dataclass(frozen=True)
class UserTable:
    """`frame` has each column as dlqa would read it with no model to ask. A typed source keeps its types and index."""

    frame: pd.DataFrame
    # For a file of text: by column, its readings with the likeliest first, and the text itself.
    readings: dict[str, list[ColumnReading]] = field(default_factory=dict)
    file: TableFile | None = None

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, form: Format) -> Self:
        """Take a DataFrame as it is, but for the columns and words that `form` names."""
        if len(set(map(str, frame.columns))) < frame.shape[1]:
            raise InputError("Two columns have the same name.")
        names = dict(zip(map(str, frame.columns), frame.columns, strict=True))
        frame = frame.copy(deep=False)
        for name in frame.columns if form.missing else ():
            words = [each for each in frame[name].dropna().unique().tolist() if spelling(each).strip() in form.missing]
            if words:
                frame[name] = frame[name].mask(frame[name].isin(words))
        for name in (names[match_name("column to keep as text:", each, names)] for each in form.text):
            frame[name] = frame[name].astype(object).map(spelling, na_action="ignore").astype("str")
        return cls(frame)

    @classmethod
    def of_file(cls, path: Path, form: Format, expected: Sequence[str]) -> Self:
        """Read a table file. `expected` is as for `read_table`."""
        file = open_table(path, form, expected=expected)
        if file.stored is not None:
            return dataclasses.replace(cls.of_frame(file.stored, form), file=file)
        return cls.of_text(file, form)

    @classmethod
    def of_text(cls, file: TableFile, form: Format) -> Self:
        exact = {match_name("column", name, file.tidy.columns) for name in form.text}
        own, readings = {}, {}
        for name, tidy in file.tidy.items():
            written = file.written[name]
            if name in exact:
                own[name], readings[name] = tidy, exact_readings(written, form.missing)
            else:
                readings[name] = column_readings(tidy, written, form.missing, is_sheet=file.is_sheet)
                own[name] = tidy if are_plain_numbers(readings[name]) else own_reading(tidy, written)
        return cls(pd.DataFrame(own), readings, file)

    @property
    def names(self) -> list[str]:
        """Return the names of the columns, and of the index's levels."""
        levels = [name for name in self.frame.index.names if name is not None]
        return list(dict.fromkeys(map(str, [*self.frame.columns, *levels])))
