"""Print what a result folder holds."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.questions.ranks import FEWEST_FOR_TIES
from analysis.questions.summary import Summary, summarise
from analysis.results.folder import ResultFolder
from analysis.results.layout import Layout
from analysis.results.wording import counted
from sweeps.cli.output import print_table, say

_MOST_CAUSES_SHOWN = 10
_WIDTH, _HEADER_WIDTH = 80, 8
_FEWEST_COLUMNS = 6


def print_summary(folder: ResultFolder) -> None:
    """Print the tables of ranks that sum up a study, in at most 80 columns."""
    for summary in summarise(folder, folder.results):
        ranked, *others = summary.measures.values()
        titles = [f"median {ranked}", f"mean {ranked}", *others]
        measures = [textwrap.fill(title, _HEADER_WIDTH, break_long_words=False) for title in titles]
        headers = ["rank", "context", summary.rival, *measures, "accuracy", "usable\nmodels"]
        table = [headers, *(_row(summary, row) for row in summary.table.to_dict("records"))]
        # Long names leave less room, so the measures after the first go one by one.
        while _width(table) > _WIDTH and len(table[0]) > _FEWEST_COLUMNS:
            table = [[*row[:-3], *row[-2:]] for row in table]
        say()
        say(textwrap.fill(" / ".join(filter(None, summary.names.values())), _WIDTH), bold=True)
        print_table(table[0], table[1:], text_columns=[1, 2], most_width=_WIDTH)
        for remark in _remarks(summary, ranked):
            say(textwrap.fill(remark, _WIDTH))
    say()


def _width(table: list[list[str]]) -> int:
    """Return the width of a table with one space between its columns."""
    columns = zip(*table, strict=True)
    return sum(1 + max(len(line) for field in column for line in field.split("\n")) for column in columns) - 1


def print_searches(folder: ResultFolder, out: Path) -> None:
    for search in folder.searches:
        say()
        say(f"{search.about['dataset']} / {search.about['model']}", bold=True)
        for finding in search.findings():
            say(finding)
        if search.study_files:
            say()
            print_table(list(search.settings), search.settings.to_numpy().tolist(), text_columns=[0])
            for file in search.study_files.values():
                say(f"As a study: {Layout(out).search(search.name) / file}")
    say()


def _remarks(summary: Summary, ranked: str) -> Iterator[str]:
    """Yield the sentences that explain a summary's ranks, or warn about them."""
    table = summary.table
    if not summary.is_ranked:
        return
    compared = "each model's mean" if summary.unit == "model" else "single runs"
    first = "finds the most" if summary.rival == "generator" and summary.is_count else "is best"
    yield f"By {ranked}, rank 1 {first}."
    yield f"These are Scott-Knott ranks, from {compared}."
    yield from summary.remarks
    if summary.unit == "model" and table.loc[table["rank"].notna(), "usable"].min() < FEWEST_FOR_TIES:
        yield f"With under {FEWEST_FOR_TIES} models, tiny gaps part ranks. The report gives their stability."
    if table["control"].any():
        yield "A control (c) is not ranked."
    if (table["rank"].isna() & ~table["control"] & table["median"].notna()).any():
        yield "A rank needs two values: raise `settings` or `replicas`, or say `unit: run`."
    if (table["usable"] < table["models"]).any():
        yield "Diverged, one-class and chance models are left out: they have learnt nothing."
    if len(poor := table.loc[table["below_guessing"], "context"].unique()):
        yield f"Warning: models under {', '.join(poor)} are less accurate than always guessing the commonest class."


def _row(summary: Summary, row: dict[str, Any]) -> list[str]:
    def number(value: float, form: str) -> str:
        return "-" if pd.isna(value) else format(value, form)

    columns = [("median", next(iter(summary.measures))), *zip(summary.measures, summary.measures, strict=True)]
    return [
        "c" if row["control"] else number(row["rank"], "d"),
        row["context"],
        row["generator"],
        *(number(row[column], ".3f" if measure in summary.shares else ",.1f") for column, measure in columns),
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
        opening = "One failed," if len(cells) == 1 else f"{len(cells):,} failed, such as"
        say(f"{opening} {' / '.join(filter(None, where))}: {cause}")
    for cause, count in Counter(folder.crashes).most_common(_MOST_CAUSES_SHOWN):
        say(f"A worker crashed {counted(count, 'time')}: {cause}. Its output is in logs/workers.log.")
    if by_cause.ngroups:
        say(f"Details are in {folder.layout.failures}. Running the study again retries these cells.")
