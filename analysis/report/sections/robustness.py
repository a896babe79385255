"""Report on the `robustness` experiment: how much accuracy the models keep under attack."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis.questions.intervals import mean_intervals, with_margins
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.results.table import BLOCK, MODEL, is_usable
from analysis.results.wording import INTERVALS, labels, listed

ORDER = 5
_METHOD = (
    "Robust accuracy is the share of the test inputs that a model gets right and on which an attack finds no failure "
    "within epsilon, a share of the range of a pixel. A stronger attack could find more, so each value is an upper "
    "bound, and the lowest is the best estimate."
)
_RUN = [*BLOCK, "context", *MODEL, "generator", "metric", "run"]
_MOST_REPORTED = 4


def sections(report_data: ReportData) -> Iterator[Section]:
    rows = report_data.defined[report_data.defined["kind"] == "robustness"]
    for experiment, own in rows.groupby("experiment"):
        if (own["measure"] == "epsilon").any():
            title = "How robust are the models?" + (f" ({experiment})" if rows["experiment"].nunique() > 1 else "")
            yield build_section(str(experiment), title, f"{_METHOD} {INTERVALS}", own, partial(_answer, own))


def _answer(rows: pd.DataFrame, usable_only: bool) -> Answer:
    rows = rows[is_usable(rows)] if usable_only else rows
    epsilons = rows.loc[rows["measure"] == "epsilon", [*_RUN, "value"]].rename(columns={"value": "epsilon"})
    rows = rows[rows["measure"] != "epsilon"].merge(epsilons)
    by = ["dataset", "model", "context", "variant", "epsilon", "generator"]
    means = mean_intervals(rows, [*by, "measure"])
    means = means.sort_values("measure", key=lambda names: names != "robust_accuracy", kind="stable")
    table = TableBlock("attacks", "Every attack.", with_margins(means[means["measure"] != "adequacy"], by), folded=True)
    blocks: list[Block] = [table]
    if (rows.groupby(["dataset", "model"])["epsilon"].nunique() > 1).any():
        blocks.insert(0, _curves(rows))
    return Answer(list(_findings(rows))[:_MOST_REPORTED], blocks)


def _curves(rows: pd.DataFrame) -> FigureBlock:
    # With no change allowed, robust accuracy is clean accuracy.
    clean = rows[rows["measure"] == "clean_accuracy"].assign(epsilon=0.0)
    points = pd.concat([clean, rows[rows["measure"] == "robust_accuracy"]])
    # A variant without its epsilon, so that other swept values keep their own curves.
    rest = points["variant"].astype("str").str.replace(r"(\w+\.)?epsilon=[^,]*(, )?", "", regex=True).str.strip(", ")
    means = mean_intervals(points.assign(rest=rest), ["dataset", "model", "context", "rest", "generator", "epsilon"])
    means = means.assign(
        panel=labels(means, ["context", "dataset", "model", "rest"]), series=means["generator"], x=means["epsilon"]
    )
    return FigureBlock(
        "curves", "Robust accuracy against epsilon.", figures.curves(means, "epsilon", "robust accuracy")
    )


def _findings(rows: pd.DataFrame) -> Iterator[str]:
    for (dataset, model), own in rows.groupby(["dataset", "model"]):
        epsilons = sorted(own["epsilon"].unique())
        own = own[own["epsilon"] == epsilons[len(epsilons) // 2]]
        robust = own[own["measure"] == "robust_accuracy"]
        by_attack = robust.groupby("generator")["value"].mean()
        strongest = by_attack.index[by_attack == by_attack.min()]
        clean = own.loc[own["measure"] == "clean_accuracy", "value"].mean()
        finding = (
            f"On {dataset}, {model} has a mean accuracy of {clean:.1%}, "
            f"and at most {by_attack.min():.1%} at epsilon {own['epsilon'].iloc[0]:g} (under {listed(strongest)})."
        )
        by_context = robust[robust["generator"] == strongest[0]].groupby("context")["value"].mean()
        if by_context.max() > by_context.min():
            finding += (
                f" That runs from {by_context.min():.1%} under {by_context.idxmin()} "
                f"to {by_context.max():.1%} under {by_context.idxmax()}."
            )
        yield finding
