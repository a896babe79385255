"""Read anyone's table of results, keeping the names of methods and datasets as they are written."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dlqa_core.data.table_files import Format, open_table

# Columns with such names say which dataset a value was measured on.
DATASET_COLUMNS = re.compile(
    r"(data[ _]?set|data|task|problem|benchmark|instance|project|subject|corpus|environment|env|game)s?"
    r"([ _]?(id|name|no|number))?",
    re.I,
)


def read_results(path: Path, form: Format, expected: Sequence[str], holds_names: Callable[[str], bool]) -> pd.DataFrame:
    """Read a table file. In the columns that hold names, only an empty cell or one of `form.missing` is missing."""
    file = open_table(path, form, expected=expected, is_text=holds_names)
    names = {column: file.written[column].str.strip() for column in file.tidy if holds_names(column)}
    replace(file, column_notes={key: own for key, own in file.column_notes.items() if key not in names}).log_notes()
    table = file.tidy.copy()
    for column, written in names.items():
        table[column] = written.mask(written.isin(["", *form.missing]))
    return table
