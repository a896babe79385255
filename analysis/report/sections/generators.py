"""Report which fairness generator finds the most, by findings that matter for each query and by the raw count."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis.questions.blocks import shared_means
from analysis.questions.intervals import mean_intervals, with_margins
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.results.layout import MODEL_COLUMNS
from analysis.results.table import is_usable
from analysis.results.wording import counted, labels, listed

ORDER = 1
_METHOD = (
    "An individual discriminatory instance (IDI) is an input whose prediction changes with its sensitive columns "
    "alone. Near-duplicates inflate their raw count. Natural IDIs are no further from the training rows than 95% of "
    "test rows are, and all some columns apart. A query is one input sent through the model, for any purpose. "
    "Generators are compared on the models and metrics that they share. Naturalness is dlqa's own measure, and favours "
    "generators that start from real rows."
)
_NATURAL, _RAW, _CURVE = "natural_per_1000_queries", "idis", "natural_idis_by_queries"
_SHOWN = [_NATURAL, "natural_idis", _RAW, "separated_idis", "distance_to_data", "queries", "setup_queries"]
_CELL = [*MODEL_COLUMNS, "variant", "generator", "metric"]
_MOST_TOLD, _MOST_CURVES = 6, 7


def sections(report_data: ReportData) -> Iterator[Section]:
    controls = report_data.conventions.controls
    for experiment, title, rows in report_data.experiments("fairness", "Which generator finds the most?"):
        rows = rows[rows["measure"].isin([*_SHOWN, _CURVE])]
        is_compared = rows["generator"].nunique() > 1 or (rows["measure"] == _NATURAL).any()
        if is_compared and (rows["measure"] == _RAW).any():
            yield build_section(f"{experiment}-most", title, _METHOD, rows, partial(_answer, rows, controls))


def _answer(rows: pd.DataFrame, controls: list[str], usable_only: bool) -> Answer:
    rows = rows[is_usable(rows)] if usable_only else rows
    final = rows[rows["step"].isna()]
    cells = final.groupby([*_CELL, "measure"])["value"].mean().unstack("measure").rename(columns=str).reset_index()
    findings: list[str] = []
    for case, own in list(cells.groupby(labels(cells, ["model", "variant"]), sort=False))[:_MOST_TOLD]:
        findings += _leaders(own[~own["generator"].isin(controls)], own, str(case))
    if lacking := int(cells[_NATURAL].isna().sum() if _NATURAL in cells else len(cells)):
        findings.append(
            f"{lacking:,} of {counted(len(cells), 'cell')} have no measure of naturalness, and are left out of it: "
            "they were stored without it, are of images, or found too many IDIs."
        )
    by = ["dataset", "model", "variant", "generator"]
    shown = cells.groupby(by, sort=False)[[name for name in _SHOWN if name in cells]].mean().reset_index()
    every = with_margins(mean_intervals(final, [*by, "context", "metric", "measure"]), [*by, "context", "metric"])
    blocks: list[Block] = [
        *_curves(rows[rows["measure"] == _CURVE]),
        TableBlock("most", "Means over contexts and metrics.", shown),
        TableBlock("most-by-context", "The same by context, with 95% intervals.", every, folded=True),
    ]
    return Answer(findings, blocks)


def _leaders(rivals: pd.DataFrame, everyone: pd.DataFrame, case: str) -> Iterator[str]:
    """Name the leader by natural findings, with its raw count beside it, and then the leader by that count."""
    raw, caveat = _means(rivals, _RAW)
    natural = _means(rivals, _NATURAL)[0] if _NATURAL in rivals else raw[:0]
    if len(natural):
        told = listed(
            f"{name} {value:,.1f} ({raw.get(name, float('nan')):,.0f})" for name, value in natural.head(4).items()
        )
        yield f"On {case}, the most natural IDIs per 1,000 queries, with the raw count of a run in brackets: {told}."
        controls = _means(everyone, _NATURAL)[0].drop(natural.index, errors="ignore")
        if len(controls):
            yield f"The best control, {controls.index[0]}, has {controls.iloc[0]:,.1f}."
        leaders = {context: _means(own, _NATURAL)[0] for context, own in rivals.groupby("context", sort=False)}
        if others := [
            f"{each.index[0]} under {at}"
            for at, each in leaders.items()
            if len(each) and each.iloc[0] > each.get(natural.index[0], 0)
        ]:
            yield f"The lead goes to {listed(others)}."
    if len(raw) > 1 and raw.iloc[0] > raw.iloc[1] and list(natural.index[:1]) != [raw.index[0]]:
        yield f"By the raw count on {case}, {raw.index[0]} leads, with {raw.iloc[0]:,.0f} distinct IDIs in a run."
    if caveat:
        yield caveat.strip()


def _means(cells: pd.DataFrame, measure: str) -> tuple[pd.Series, str]:
    known = cells.dropna(subset=measure)
    if known.empty:
        return pd.Series(dtype=float), ""
    means, caveat = shared_means(known, "generator", [*MODEL_COLUMNS, "metric"], "cases (models and metrics)", measure)
    return means.sort_values(ascending=False, kind="stable"), caveat


def _curves(rows: pd.DataFrame) -> Iterator[FigureBlock]:
    """Draw the best generators' curves, at the steps that all their runs have."""
    if rows.empty:
        return
    named = rows.assign(panel=labels(rows, ["dataset", "model", "variant"]), series=rows["generator"].astype("str"))
    points = named.groupby(["panel", "series", "step"])["value"].agg(["mean", "size"]).reset_index()
    points = points[points["size"] == points.groupby(["panel", "series"])["size"].transform("max")]
    best = points.groupby("series")["mean"].mean().nlargest(_MOST_CURVES).index
    points = points[points["series"].isin(best)].assign(x=points["step"].astype(int), margin=float("nan"))
    caption = f"Natural IDIs against the queries spent, over all contexts, for up to {_MOST_CURVES} generators."
    yield FigureBlock("by-queries", caption, figures.curves(points, "queries", "natural IDIs"))
