"""Report on the `ood` experiment: which detector finds the outliers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from analysis.questions.blocks import shared_means
from analysis.questions.intervals import mean_intervals, with_margins
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.results.table import BLOCK, MODEL, is_usable
from analysis.results.wording import labels, listed

ORDER = 8
_METHOD = (
    "AUROC is the chance that an outlier scores higher than a test input: 0.5 is guessing. TPR-N is the share of a set "
    "that scores higher than N% of the detector's references. On the data's own test split it should be near 100 - N%."
)
_MOST_REPORTED, _MOST_DETECTORS = 6, 6


def sections(report_data: ReportData) -> Iterator[Section]:
    for name, title, rows in report_data.experiments("ood", "Which detector finds the outliers?"):
        if (rows["measure"] == "roc").any():
            scores = report_data.folder.samples("scores").query("experiment == @name") if report_data.folder else None
            calibrating = report_data.unranked_generators(name, "auroc")
            yield build_section(name, title, _METHOD, rows, partial(_answer, rows, scores, calibrating))


def _answer(rows: pd.DataFrame, scores: pd.DataFrame | None, calibrating: set[str], usable_only: bool) -> Answer:
    rows = rows[is_usable(rows)] if usable_only else rows
    final, by = rows[rows["step"].isna()], ["dataset", "model", "variant", "generator", "context", "metric"]
    final = final.assign(case=labels(final, ["generator", "dataset", "model", "variant"]))
    is_own = final["generator"].isin(calibrating)
    findings = []
    for case, own in list(final[~is_own & (final["measure"] == "auroc")].groupby("case", sort=False))[:_MOST_REPORTED]:
        means, caveat = shared_means(own, "metric", ["context", *MODEL], "models")
        told = listed(f"{mean:.3f} for {name}" for name, mean in means.sort_values(ascending=False).items())
        findings.append(f"Against {case}, the mean AUROC is {told or 'not comparable'}.{caveat}")
    if len(alarms := final[is_own & (final["measure"] == "tpr_99")].groupby("metric")["value"].mean()):
        told = listed(f"{share:.1%} by {name}" for name, share in alarms.items())
        findings.append(f"At the threshold for 1%, the data's own test inputs are flagged: {told}.")
    blocks: list[Block] = [_curves(rows[rows["measure"] == "roc"])]
    if scores is not None and len(scores):
        blocks += [_histograms(dataset, own) for dataset, own in list(scores.groupby("dataset"))[:_MOST_REPORTED]]
    table = with_margins(mean_intervals(final, [*by, "measure"]), by).rename(
        columns={"generator": "outliers", "metric": "detector"}
    )
    return Answer(findings, [*blocks, TableBlock("detectors", "Every detector.", table, folded=True, rival="detector")])


def _curves(rows: pd.DataFrame) -> FigureBlock:
    means = mean_intervals(rows, [*BLOCK, "generator", "metric", "step"])
    points = means.assign(
        panel=labels(means, ["generator", "dataset", "model", "variant"]),
        series=means["metric"],
        x=means["step"],
    )
    figure = figures.curves(points, "% of the familiar inputs flagged", "outliers flagged")
    return FigureBlock("roc", "ROC curves, averaged over all contexts, with 95% intervals.", figure)


def _histograms(dataset: str, scores: pd.DataFrame) -> FigureBlock:
    """Draw the detectors' scores on the first model alone, since each model has a scale of its own."""
    first = scores[scores.groupby([*BLOCK, "context", *MODEL]).ngroup() == 0]
    parts = []
    for metric, own in list(first.groupby("metric"))[:_MOST_DETECTORS]:
        sides = {"(familiar)": own["familiar"].iloc[0], **dict(zip(own["generator"], own["outliers"], strict=True))}
        finite = {name: values[np.isfinite(values)] for name, values in sides.items()}
        # A score based on confidence spans many powers of ten, and a distance has a long tail.
        is_positive = all((values > 0).all() for values in finite.values())
        for name, values in finite.items():
            parts.append(
                pd.DataFrame(
                    {"panel": metric, "series": name, "value": np.log10(values) if is_positive else np.arcsinh(values)}
                )
            )
    points = pd.concat(parts)
    figure = figures.histograms(points, "log10 of the score, or else its asinh")
    return FigureBlock(f"{dataset}-scores", f"The scores of the first model on {dataset}.", figure)
