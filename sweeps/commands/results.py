"""Printing what a result folder holds."""

from typing import Any

import pandas as pd

from analysis.folder import ResultFolder
from analysis.summary import Summary, summarise
from sweeps.commands.output import print_table, say

_HEADERS = {"idi_percent": "IDI %", "idis": "distinct IDIs"}
_MOST_CAUSES_SHOWN = 10


def print_summary(folder: ResultFolder) -> None:
    for summary in summarise(folder):
        headers = [_HEADERS.get(measure, measure) for measure in summary.measures]
        columns = [f"median {headers[0]}", f"mean {headers[0]}", *headers[1:]]
        rows = [_row(summary, row) for row in summary.table.to_dict("records")]
        say()
        say(" / ".join(filter(None, summary.names.values())), bold=True)
        print_table(["rank", "context", "generator", *columns, "accuracy", "usable models"], rows, text_columns=[1, 2])
        compared = "each model's mean" if summary.unit == "model" else "single runs"
        say(f"Scott-Knott ranks of {headers[0]} over {compared}; 1 finds the most, and equal ranks hardly differ.")
        if (summary.table["usable"] < summary.table["models"]).any():
            say("Diverged and one-class models are left out. They find nothing, but that does not make them fair.")
        if (summary.table["rank"].isna() & ~summary.table["control"] & (summary.table["usable"] > 0)).any():
            say("A rank needs at least two values.")
    say()


def _row(summary: Summary, row: dict[str, Any]) -> list[str]:
    def number(value: float, form: str) -> str:
        return "-" if pd.isna(value) else format(value, form)

    return [
        "control" if row["control"] else number(row["rank"], "d"),
        row["context"],
        row["generator"],
        *(number(row[measure], ",.1f") for measure in ["median", *summary.measures]),
        number(row["accuracy"], ".3f"),
        f"{row['usable']}/{row['models']}",
    ]


def print_failures(folder: ResultFolder) -> None:
    by_cause = folder.failures.groupby("cause", sort=False)
    for cause, cells in list(by_cause)[:_MOST_CAUSES_SHOWN]:
        first = cells.iloc[0]
        where = [
            *first[["dataset", "model", "context"]],
            f"setting {first['setting']}",
            *first[["experiment", "variant", "generator", "metric"]],
        ]
        say(f"{len(cells):,} failed, such as {' / '.join(filter(None, where))}: {cause}")
    if by_cause.ngroups:
        say(f"Details are in {folder.layout.failures}. Running the study again retries these cells.")
