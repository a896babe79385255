"""Print text, tables and JSON. Names come from users, so nothing printed is read as markup."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from sweeps.single_model.results import Audit, ImageAudit

# Wide enough that a table in a file or a pipe is never wrapped.
_WIDTH_WHEN_REDIRECTED = 400


def console(*, stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _WIDTH_WHEN_REDIRECTED
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(text: str = "", *, stderr: bool = False, bold: bool = False) -> None:
    console(stderr=stderr).print(text, style="bold" if bold else None, soft_wrap=True)


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    text_columns: Iterable[int],
    most_width: int | None = None,
) -> None:
    """Print a table. Columns other than `text_columns` hold numbers, and are aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    text_columns = set(text_columns)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index in text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    screen = console()
    screen.width = min(screen.width, most_width or screen.width)
    if screen.measure(table, options=screen.options.update_width(sys.maxsize)).maximum > screen.width:
        table.padding = 0  # narrow gaps read better than broken words
    screen.print(table)


def print_json(values: Mapping[str, Any], *, without: Sequence[str] = ()) -> None:
    """Print all values but those named `without` as JSON, with each DataFrame as a list of records."""
    import pandas as pd

    plain = {
        name: json.loads(value.to_json(orient="records", double_precision=15))
        if isinstance(value, pd.DataFrame)
        else value
        for name, value in values.items()
        if name not in without
    }
    print(json.dumps(plain, indent=2))


def print_audit_json(result: "Audit | ImageAudit", *without: str) -> None:
    gates = [dataclasses.asdict(each) for each in result.gates]
    print_json(vars(result) | {"gates": gates, "passed": result.passed}, without=without)


def end_audit(result: "Audit | ImageAudit", file: str, out: object, *, json_output: bool) -> int:
    """Say how each gate ended and where the report and its `file` are, and return the exit status."""
    for gate in result.gates:
        say(gate.sentence, stderr=json_output, bold=True)
    if out:
        say(f"Wrote report.html and {file} to {out}", stderr=True)
    return int(result.passed is False)
