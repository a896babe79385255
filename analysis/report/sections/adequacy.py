"""Report whether adequacy predicts discrimination."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis.questions.correlation import correlate_measures, paired
from analysis.report import figures
from analysis.report.content import Answer, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, Topic, build_section
from analysis.results.wording import labels, listed
from analysis.statistics.correlation import band

ORDER = 40

_METHOD = (
    "Spearman's rho per context and metric, in raw signs. Pooling mostly measures differences between datasets and "
    "generators, so the mean rho within each of them is the better guide to whether raising adequacy would help."
)


def sections(report_data: ReportData) -> Iterator[Section]:
    topics = {(topic.experiment, topic.measure): topic for topic in report_data.topics}
    for (experiment, measure), adequacy in topics.items():
        others = [topic for (name, other), topic in topics.items() if name == experiment and other.startswith("idi")]
        if measure == "adequacy" and others:
            rows = pd.concat([adequacy.rows, others[0].rows])
            title = f"Does adequacy predict {others[0].title}?"
            yield build_section(
                f"{experiment}-correlation",
                title,
                _METHOD,
                rows,
                partial(_correlation, rows, others[0]),
                about="contexts",
            )


def _correlation(rows: pd.DataFrame, found: Topic, usable_only: bool) -> Answer:
    table = correlate_measures(rows, y=found.measure, usable_only=usable_only)
    if table["rho"].isna().all():
        return Answer(["There is no correlation to compute: it needs three values that vary."])
    table = table.assign(row=labels(table, ["metric", "variant"]))
    findings = []
    for column, opening in (("rho", "Pooled, rho is"), ("within_rho", "Within dataset and generator, it is")):
        by_metric = table.dropna(subset=column).groupby("row", sort=False)[column]
        if parts := [_over_contexts(own) + (f" for {metric}" if metric else "") for metric, own in by_metric]:
            findings.append(f"{opening} {listed(parts, '; ')}.")
    grid = pd.concat(
        {
            title: table.pivot(index="row", columns="context", values=column).reindex(
                table["row"].unique(), columns=table["context"].unique()
            )
            for title, column in (("pooled", "rho"), ("within", "within_rho"))
        },
        axis=1,
    )
    points = paired(rows, "adequacy", found.measure, unit="model", usable_only=usable_only).sort_values(
        "context", kind="stable"
    )
    points = points.assign(panel=labels(points, ["metric", "variant"]), series=points["context"])
    return Answer(
        findings,
        [
            FigureBlock(
                "rho",
                f"Spearman's rho between adequacy and {found.title}, pooled and within dataset and generator.",
                figures.heat_map(grid, "rho", diverging=True),
            ),
            FigureBlock(
                "scatter",
                "Each dot is one model under one generator.",
                figures.scatters(points, "adequacy", found.title),
            ),
            TableBlock("rho", "Every correlation.", table.drop(columns="row"), folded=True),
        ],
    )


def _over_contexts(rhos: pd.Series) -> str:
    """Describe the correlations of all contexts as a range, since a mean would hide a change of sign."""
    low, high = rhos.min(), rhos.max()
    if low < 0 < high:
        return f"{low:+.2f} to {high:+.2f} (the sign depends on the context)"
    span = f"{low:+.2f}" if round(low, 2) == round(high, 2) else f"{low:+.2f} to {high:+.2f}"
    return f"{span} (typically {band(rhos.median())})"
