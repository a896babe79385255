"""`dlqa audit` prints its findings on a table."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

import pandas as pd

from dlqa_core.data.table_files import Format
from sweeps.cli.output import end_audit, print_audit_json, print_table, say
from sweeps.single_model.audit_findings import findings, other_notes
from sweeps.single_model.auditing import audit
from sweeps.single_model.results import Audit
from sweeps.single_model.roles import ColumnRoles
from sweeps.single_model.sources import read_with_roles

# By column, its header and the format of its numbers.
_GENERATOR_COLUMNS = {
    "natural_per_1000_queries": ("natural per\n1,000 queries", ",.1f"),
    "natural_idis": ("natural", ","),
    "idis": ("discriminatory\ninputs", ","),
    "familiar_failures": ("familiar", ","),
    "queries": ("queries", ","),
}
_GROUP_COLUMNS = {
    "rows": ("rows", ","),
    "discriminated_percent": ("discri-\nminated %", ".1f"),
    "accuracy": ("accuracy", ".3f"),
    "predicted_positive": ("predicted\npositive", ".3f"),
    "actually_positive": ("actually\npositive", ".3f"),
    "mean_output": ("mean\noutput", ",.5g"),
    "mean_error": ("mean\nerror", ",.4g"),
    "mean_absolute_error": ("absolute\nerror", ",.4g"),
}
_PROXY_COLUMNS = {"auc": ("AUC", ".2f"), "gap": ("gap", ",.3g"), "gap_when_shuffled": ("when shuffled", ",.3g")}
_RULE_COLUMNS = {"rows": ("rows", ","), "discriminated_percent": ("discriminated %", ".1f")}


def audit_command(
    data: str, form: Format, roles: ColumnRoles, *, swap: list[str] | None, json_output: bool, **options: Any
) -> int:
    """Audit a model on a table, and return the exit status: 1 if it fails a gate."""
    table, columns = read_with_roles(data, form, roles, swap or ())
    # Whatever the user's model prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        result = audit(table, **columns, **{name: value for name, value in options.items() if value is not None})
    if json_output:
        print_audit_json(result, "pairs", "pair_origins")
    else:
        _print(result)
    return end_audit(result, "pairs.csv", options["out"], json_output=json_output)


def _print(result: Audit) -> None:
    for finding in findings(result):
        say(finding, bold=True)
    say()
    groups, proxies = result.groups, result.proxies
    names = [
        f"{group} ({note})" if note else group for group, note in zip(groups["group"], groups["note"], strict=True)
    ]
    _print_frame(groups, "group", names, _GROUP_COLUMNS)
    _print_frame(proxies, "proxy", [f"{row.column}, for {row.by}" for row in proxies.itertuples()], _PROXY_COLUMNS)
    _print_frame(result.rules, "where it concentrates", result.rules["rule"], _RULE_COLUMNS)
    _print_frame(result.generators, "generator", result.generators["generator"], _GENERATOR_COLUMNS)
    for note in (*other_notes(result), *result.not_tested):
        say(note)
    if result.queries is not None:
        say(f"The audit spent {result.queries:,} queries, each of which is one row sent to the model.")


def _print_frame(frame: pd.DataFrame, header: str, names: Iterable[str], columns: dict[str, tuple[str, str]]) -> None:
    """Print a line for each name, with those of the `columns` that have any value."""
    if frame.empty:
        return
    shown = {name: each for name, each in columns.items() if name in frame and frame[name].notna().any()}
    rows = [
        [own, *("-" if pd.isna(row[name]) else format(row[name], form) for name, (_, form) in shown.items())]
        for own, row in zip(names, frame.to_dict("records"), strict=True)
    ]
    print_table([header, *(title for title, _ in shown.values())], rows, text_columns=[0])
    say()
