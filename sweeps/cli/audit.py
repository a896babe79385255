"""`dlqa audit` prints its findings on a table."""

import contextlib
import sys
from typing import Any

import pandas as pd

from dlqa_core.data.table_files import Format
from sweeps.cli.output import print_json, print_table, say
from sweeps.single_model.audit_output import findings, other_notes
from sweeps.single_model.auditing import audit
from sweeps.single_model.gates import check_discriminated_limit, discrimination_gate
from sweeps.single_model.results import Audit
from sweeps.single_model.roles import ColumnRoles
from sweeps.single_model.sources import read_with_roles

_GENERATOR_HEADERS = {
    "idis": "distinct IDIs",
    "familiar_failures": "familiar",
    "idi_percent": "IDI %",
    "queries": "queries",
}
_GROUP_HEADERS = {
    "rows": "rows",
    "discriminated_percent": "discri-\nminated %",
    "accuracy": "accuracy",
    "predicted_positive": "predicted\npositive",
    "actually_positive": "actually\npositive",
}


def audit_command(
    data: str, form: Format, roles: ColumnRoles, *, limit: float | None, json_output: bool, **options: Any
) -> int:
    """Audit a model on a table, and return the exit status: 1 if over `limit` percent are discriminated against."""
    check_discriminated_limit(limit)
    table, columns = read_with_roles(data, form, roles)
    # Whatever the user's model prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        result = audit(table, **columns, **{name: value for name, value in options.items() if value is not None})
    outcome = None if limit is None else discrimination_gate(result, limit)
    passed = outcome and outcome.passed
    if json_output:
        print_json(vars(result) | {"passed": passed}, without="pairs")
    else:
        _print(result)
    if outcome:
        say(outcome.sentence, stderr=json_output, bold=True)
    if options["out"]:
        say(f"Wrote report.html and pairs.csv to {options['out']}", stderr=True)
    return int(passed is False)


def _print(result: Audit) -> None:
    for finding in findings(result):
        say(finding, bold=True)
    say()
    shown = {name: header for name, header in _GENERATOR_HEADERS.items() if name in result.generators}
    rows = [
        [row["generator"], *(format(row[name], ".1f" if name == "idi_percent" else ",") for name in shown)]
        for row in result.generators.to_dict("records")
    ]
    print_table(["generator", *shown.values()], rows, text_columns=[0])
    say()
    forms = dict.fromkeys(_GROUP_HEADERS, ".3f") | {"rows": ",", "discriminated_percent": ".1f"}
    rows = [
        [
            row["group"] + (f" ({row['note']})" if row["note"] else ""),
            *("-" if pd.isna(row[name]) else format(row[name], form) for name, form in forms.items()),
        ]
        for row in result.groups.to_dict("records")
    ]
    print_table(["group", *_GROUP_HEADERS.values()], rows, text_columns=[0])
    if len(result.rules):
        say()
        rows = [[row.rule, f"{row.rows:,}", f"{row.discriminated_percent:.1f}"] for row in result.rules.itertuples()]
        print_table(["where it concentrates", "rows", "discriminated %"], rows, text_columns=[0])
    say()
    for note in other_notes(result):
        say(note)
