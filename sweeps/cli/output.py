"""Print text, tables and JSON. Names come from users, so nothing printed is read as markup."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

# Wide enough that a table in a file or a pipe is never wrapped.
_WIDTH_WHEN_REDIRECTED = 400


def console(*, stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _WIDTH_WHEN_REDIRECTED
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(text: str = "", *, stderr: bool = False, bold: bool = False) -> None:
    console(stderr=stderr).print(text, style="bold" if bold else None, soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: Iterable[int]) -> None:
    """Print a table. Columns other than `text_columns` hold numbers, and are aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    text_columns = set(text_columns)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index in text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console().print(table)


def print_json(values: Mapping[str, Any], *, without: str = "") -> None:
    """Print all values but the one named `without` as JSON, with each DataFrame as a list of records."""
    import pandas as pd

    plain = {
        name: json.loads(value.to_json(orient="records")) if isinstance(value, pd.DataFrame) else value
        for name, value in values.items()
        if name != without
    }
    print(json.dumps(plain, indent=2))
