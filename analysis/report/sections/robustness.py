"""Report on the `robustness` experiment: how much accuracy the models keep under attack."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis.questions.intervals import estimate, mean_intervals, with_margins
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Lead, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.report.phrases import phrases_of, told_mean
from analysis.results.table import BLOCK, MODEL, is_usable
from analysis.results.wording import INTERVALS, labels

ORDER = 0
HAS_LEADS = True
_METHOD = (
    "Robust accuracy is the share of the test inputs that a model gets right and on which an attack finds no failure "
    "within epsilon, a share of the range of a pixel. A stronger attack could find more, so each value is an upper "
    "bound, and the lowest is the best estimate."
)
_RUN = [*BLOCK, "context", *MODEL, "generator", "metric", "run"]
_MOST_REPORTED = 4


def sections(report_data: ReportData) -> Iterator[Section]:
    rows = report_data.defined(kind="robustness")
    for experiment, own in rows.groupby("experiment"):
        if (own["measure"] == "epsilon").any():
            title = "How robust are the models?" + (f" ({experiment})" if rows["experiment"].nunique() > 1 else "")
            yield build_section(
                str(experiment),
                title,
                f"{_METHOD} {INTERVALS}",
                own,
                partial(_answer, own),
                about="models",
                leads=_leads(own[is_usable(own)], report_data.labelled("Robustness", str(experiment))),
            )


def _with_epsilon(rows: pd.DataFrame) -> pd.DataFrame:
    epsilons = rows.loc[rows["measure"] == "epsilon", [*_RUN, "value"]].rename(columns={"value": "epsilon"})
    return rows[rows["measure"] != "epsilon"].merge(epsilons)


def _answer(rows: pd.DataFrame, usable_only: bool) -> Answer:
    rows = _with_epsilon(rows[is_usable(rows)] if usable_only else rows)
    by = ["dataset", "model", "context", "variant", "epsilon", "generator"]
    means = mean_intervals(rows, [*by, "measure"])
    means = means.sort_values("measure", key=lambda names: names != "robust_accuracy", kind="stable")
    table = TableBlock(
        "attacks",
        "Every attack.",
        with_margins(means[means["measure"] != "adequacy"], by),
        folded=True,
        rival="generator",
    )
    blocks: list[Block] = [table]
    if (rows.groupby(["dataset", "model"])["epsilon"].nunique() > 1).any():
        blocks.insert(0, _curves(rows))
    else:
        robust = mean_intervals(rows[rows["measure"] == "robust_accuracy"], [*BLOCK, "generator"])
        points = robust.assign(
            effect=robust["mean"], low=robust["mean"] - robust["margin"], high=robust["mean"] + robust["margin"]
        )
        figure = figures.effects(points.assign(panel=labels(points, BLOCK)), "panel", "generator", "robust accuracy")
        blocks.insert(0, FigureBlock("attacks", "Robust accuracy under each attack, with 95% intervals.", figure))
    return Answer([], blocks)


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


def _leads(rows: pd.DataFrame, label: str) -> Iterator[Lead]:
    """Give each kind of model's robust accuracy at the middle epsilon, under the attack that is strongest on each."""
    cases = list(_with_epsilon(rows).groupby(["dataset", "model"]))[:_MOST_REPORTED]
    for number, ((dataset, model), own) in enumerate(cases):
        epsilons = sorted(own["epsilon"].unique())
        own = own[own["epsilon"] == epsilons[len(epsilons) // 2]]
        robust = own[own["measure"] == "robust_accuracy"]
        if robust.empty:
            continue
        lowest = (
            robust.groupby(["context", *MODEL, "variant", "generator"])["value"]
            .mean()
            .groupby(["context", *MODEL])
            .min()
        )
        clean = own.loc[own["measure"] == "clean_accuracy", "value"].mean()
        told = told_mean(
            *estimate(lowest.to_numpy()[:, None]),
            len(lowest),
            phrases_of("robust_accuracy", "")._replace(unit="per 100"),
        )
        text = (
            f"On {dataset}, {model} gets {100 * clean:.0f} images per 100 right, and under attack with an epsilon of "
            f"{own['epsilon'].iloc[0]:g} at most {told}"
        )
        by_context = lowest.groupby("context").mean()
        if by_context.max() > by_context.min():
            text += f", and only {100 * by_context.min():.0f} under {by_context.idxmin()}"
        yield Lead(label, f"{text}.", 3 if number else 1)
