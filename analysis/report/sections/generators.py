"""Report which fairness generator finds the most, by findings that matter for each query and by the raw count."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis.questions.blocks import shared_means
from analysis.questions.intervals import mean_intervals, with_margins
from analysis.questions.summary import UNEQUAL_QUERIES
from analysis.report.content import Answer, Block, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.results.layout import MODEL_COLUMNS
from analysis.results.table import is_usable
from analysis.results.wording import counted, listed

ORDER = 4
_METHOD = (
    "An individual discriminatory instance (IDI) is an input whose prediction changes with its sensitive columns "
    "alone. Near-duplicates inflate their raw count. Natural IDIs are no further from the training rows than 95% of "
    "test rows are, and three columns apart, unless the study sets `separation`. "
    "A query is one input sent through the model, for any purpose. "
    "The means are over the models and metrics that the generators share, and are no test: see the intervals below. "
    "Naturalness is dlqa's own measure, and favours "
    "generators that start from real rows."
)
_NATURAL, _RAW, _CURVE = "natural_per_1000_queries", "idis", "natural_idis_by_queries"
_SHOWN = [_NATURAL, "natural_idis", _RAW, "separated_idis", "distance_to_data", "queries", "setup_queries"]
_CELL = [*MODEL_COLUMNS, "variant", "generator", "metric"]
_CASE = [*MODEL_COLUMNS, "metric"]
_MOST_TOLD = 6


def sections(report_data: ReportData) -> Iterator[Section]:
    results, procedures = report_data.results, report_data.folder.index["procedures"] if report_data.folder else []
    question = "How many of the findings are realistic?"
    for experiment, title, rows in report_data.experiments("fairness", question, [*_SHOWN, _CURVE]):
        is_compared = rows["generator"].nunique() > 1 or (rows["measure"] == _NATURAL).any()
        if is_compared and (rows["measure"] == _RAW).any():
            is_own = (results["measure"] == _RAW) & (results["experiment"] == experiment)
            own = results.loc[is_own, results.columns.intersection(["model", "variant", "generator", "value", "note"])]
            measures = {
                measure["name"]
                for each in procedures
                if each["experiment"] == experiment
                for measure in each["measures"]
            }
            remarks = [*_on_unrun(own), *(_on_lacking(rows) if _NATURAL in measures else ())]
            answer = partial(_answer, rows, report_data.conventions.controls, remarks)
            yield build_section(f"{experiment}-most", title, _METHOD, rows, answer)


def _on_unrun(rows: pd.DataFrame) -> Iterator[str]:
    """Name the generators that have no value at all on some kind of model, with the cause."""
    unrun = rows[rows.groupby(["model", "variant", "generator"])["value"].transform("count") == 0]
    for (model, cause), own in unrun.drop_duplicates(["model", "variant", "generator"]).groupby(["model", "note"]):
        yield f"On {model}, {listed(own['generator'].unique())} did not run: {str(cause).removeprefix('skipped: ')}."


def _on_lacking(rows: pd.DataFrame) -> Iterator[str]:
    runs = rows.loc[rows["measure"].isin([_NATURAL, _RAW]), [*_CELL, "measure"]]
    runs = runs.assign(has=runs["measure"] == _NATURAL)
    # Each run has one row of the raw count, and one of the natural rate if it has that.
    shares = runs.groupby(_CELL)["has"].mean()
    if lacking := int((shares < 0.5).sum()):
        yield (
            f"{lacking:,} of {counted(len(shares), 'cell')} lack the measures of naturalness in some or all runs, "
            "which are left out of them. They were stored without, or found too many IDIs to compare."
        )


def _answer(rows: pd.DataFrame, controls: list[str], remarks: list[str], usable_only: bool) -> Answer:
    is_kept = is_usable(rows) | (not usable_only)
    final = rows.loc[is_kept & rows["step"].isna(), [*_CELL, "run", "measure", "value"]]
    curves = rows.loc[is_kept & (rows["measure"] == _CURVE), [*_CELL, "step", "value"]]
    cells = final.groupby([*_CELL, "measure"])["value"].mean().unstack("measure").rename(columns=str).reset_index()
    findings: list[str] = []
    cases = list(cells.groupby(["model", "variant"], sort=False))
    for (model, variant), own in cases[:_MOST_TOLD]:
        datasets = list(own["dataset"].unique())
        where = f"{model}, on {listed(datasets) if len(datasets) < 4 else counted(len(datasets), 'dataset')}"
        curve = curves[(curves["model"] == model) & (curves["variant"] == variant)]
        findings += _leaders(own, controls, curve, f"For {where}" + (f", with {variant}" if variant else ""))
    if len(cases) > _MOST_TOLD:
        findings.append(f"The table has {len(cases) - _MOST_TOLD} further cases.")
    by = ["dataset", "model", "variant", "generator"]
    shown = cells.groupby(by, sort=False)[[name for name in _SHOWN if name in cells]].mean().reset_index()
    every = with_margins(mean_intervals(final, [*by, "context", "metric", "measure"]), [*by, "context", "metric"])
    blocks: list[Block] = [
        TableBlock("most", "Means over contexts and metrics.", shown, rival="generator"),
        TableBlock(
            "most-by-context", "The same by context, with 95% intervals.", every, folded=True, rival="generator"
        ),
    ]
    return Answer([*findings, *remarks], blocks)


def _leaders(cells: pd.DataFrame, controls: list[str], curves: pd.DataFrame, opening: str) -> Iterator[str]:
    """Name the leaders by natural findings, with their raw counts beside them, and then the leader by that count."""
    is_rival = ~cells["generator"].isin(controls)
    if not cells[_RAW].any():
        yield f"{opening}, no generator found any IDI."
        return
    measured = cells[is_rival].dropna(subset=_NATURAL) if _NATURAL in cells else cells[:0]
    natural, caveat = _means(measured, _NATURAL) if len(measured) else (pd.Series(dtype=float), "")
    if len(natural):
        # The counts and the controls are of the very models that the rates are.
        counts = measured[measured["generator"].isin(natural.index)].groupby(_CASE).size()
        shared = cells.merge(counts.index[counts == len(natural)].to_frame(index=False))
        means = shared.groupby("generator")[[_NATURAL, _RAW, "queries"]].mean()
        told = listed(f"{name} {value:,.1f} ({means.loc[name, _RAW]:,.0f})" for name, value in natural.head(4).items())
        which = "the most natural IDIs" if len(natural) > 1 else "the natural IDIs"
        yield f"{opening}, {which} per 1,000 queries, with a run's raw count in brackets: {told}. {caveat}".strip()
        if len(of_controls := means.loc[means.index.isin(controls), _NATURAL].dropna()):
            yield f"The best control, {of_controls.idxmax()}, has {of_controls.max():,.1f}."
        yield from _on_unequal_queries(means.loc[natural.index, "queries"], curves.merge(shared[_CELL]))
        yield from _on_contexts(measured, natural)
    raw, on_raw = _means(cells[is_rival], _RAW)
    if len(raw) > 1 and raw.iloc[0] > raw.iloc[1] and list(natural.index[:1]) != [raw.index[0]]:
        start = "By the raw count" if len(natural) else f"{opening}, by the raw count"
        yield f"{start}, {raw.index[0]} leads, with {raw.iloc[0]:,.0f} distinct IDIs in a run. {on_raw}".strip()


def _on_unequal_queries(queries: pd.Series, curves: pd.DataFrame) -> Iterator[str]:
    """Warn that a rate favours the generator that stopped soonest, and compare them where all had come."""
    if queries.max() <= UNEQUAL_QUERIES * queries.min():
        return
    text = (
        f"They spent from {queries.min():,.0f} to {queries.max():,.0f} queries, and a rate falls as a search goes on, "
        "so a budget in queries would be fairer."
    )
    by_step = curves[curves["generator"].isin(queries.index)].groupby(["step", "generator"])["value"]
    means, sizes = by_step.mean().unstack(), by_step.size().unstack()
    if len(reached := means[(sizes == sizes.max()).all(axis=1)]) and reached.shape[1] == len(queries):
        found = reached.iloc[-1]
        text += f" Within their first {reached.index[-1]:,}, {found.idxmax()} found the most: {found.max():,.1f}."
    yield text


def _on_contexts(cells: pd.DataFrame, overall: pd.Series) -> Iterator[str]:
    """Say under which contexts another generator has a higher mean than the overall leader."""
    others = []
    for context, own in cells.groupby("context", sort=False):
        means = _means(own, _NATURAL)[0]
        if len(means) and means.iloc[0] > means.get(overall.index[0], float("inf")):
            others.append(f"{means.index[0]} under {context}")
    if others:
        yield f"Another leads in some contexts: {listed(others)}."


def _means(cells: pd.DataFrame, measure: str) -> tuple[pd.Series, str]:
    known = cells.dropna(subset=measure)
    if known.empty:
        return pd.Series(dtype=float), ""
    means, caveat = shared_means(known, "generator", _CASE, "cases (models and metrics)", measure)
    return means.sort_values(ascending=False, kind="stable"), caveat
