import contextlib
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dlqa_core.errors import InputError
from sweeps.audit_data import read_for_model
from sweeps.audit_output import as_json, findings
from sweeps.auditing import Audit, audit
from sweeps.commands.output import print_table, say
from sweeps.tables import Format

_GROUP_HEADERS = {
    "rows": "rows",
    "discriminated_percent": "discri-\nminated %",
    "accuracy": "accuracy",
    "predicted_positive": "predicted\npositive",
    "actually_positive": "actually\npositive",
}


def audit_command(
    data: Path, form: Format, *, sensitive: Sequence[str], limit: float | None, json_output: bool, **options: Any
) -> int:
    if limit is not None and not 0 <= limit <= 100:
        raise InputError(f"--max-discriminated-percent must be from 0 to 100, not {limit}.")
    named = [each.rpartition(":")[0] or each for each in sensitive]
    table = read_for_model(data, form, [options["label"], *named, *options["drop"]])
    cuts = dict(_with_cuts(each, table.columns) for each in sensitive)
    # Whatever the user's model prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        result = audit(table, sensitive=list(cuts), cuts=cuts, **options)
    passed = None if limit is None else 100 * result.discriminated_rows <= limit * result.rows
    if json_output:
        print(json.dumps(as_json(result) | {"passed": passed}, indent=2))
    else:
        _print(result)
    if passed is not None:
        verdict = "Passed: {} is within" if passed else "Failed: {} is over"
        say(
            f"{verdict.format(f'{result.discriminated_percent:.4g}% of the real rows')} the limit of {limit:g}%.",
            stderr=json_output,
            bold=True,
        )
    if options["out"]:
        say(f"Wrote report.html and pairs.csv to {options['out']}", stderr=True)
    return int(passed is False)


def _with_cuts(given: str, columns: Sequence[str]) -> tuple[str, list[float] | str]:
    """`age:25,65` is a column and its cut points, unless a column has that very name."""
    name, _, cuts = given.rpartition(":")
    if not name or given.casefold() in map(str.casefold, columns):
        return given, []
    if cuts == "each":
        return name, cuts
    with contextlib.suppress(ValueError):
        if all(map(math.isfinite, points := [float(each) for each in cuts.split(",")])):
            return name, points
    raise InputError(f"--sensitive {given!r} should be a column, or a column and its cut points, as in age:25,65.")


def _print(result: Audit) -> None:
    for finding in findings(result):
        say(finding, bold=True)
    say()
    rows = [
        [row.generator, f"{row.idis:,}", f"{row.idi_percent:.1f}", f"{row.queries:,}"]
        for row in result.generators.itertuples()
    ]
    print_table(["generator", "distinct IDIs", "IDI %", "queries"], rows, text_columns=[0])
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
    for note in result.notes:
        say(note)
