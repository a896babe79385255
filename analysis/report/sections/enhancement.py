"""Report on the `enhancement` experiment: whether retraining helps."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from scipy import stats

from analysis.questions.intervals import mean_intervals, with_margins
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.results.table import BLOCK, MODEL, is_usable
from analysis.results.wording import INTERVALS, labels, listed

ORDER = 6
METHOD = (
    "Static quality is measured on failures that were made once, against the original model. Adaptive quality is "
    "measured by searching the retrained model afresh, as an adversary would. The first alone misleads, and a model "
    "that loses accuracy can gain on both."
)
QUALITIES = {
    "static_quality": "static quality",
    "adaptive_quality": "adaptive quality",
    "clean_accuracy": "clean accuracy",
}
_CELL = [*BLOCK, "context", *MODEL, "generator", "metric"]
_MOST_REPORTED = 4
# A gain in static quality counts as borne out if the adaptive gain is at least this share of it.
_BORNE_OUT = 0.25


def sections(report_data: ReportData) -> Iterator[Section]:
    for name, title, rows in report_data.experiments("enhancement", "Does retraining help?"):
        if rows["step"].notna().any():
            yield build_section(name, title, f"{METHOD} {INTERVALS}", rows, partial(_answer, rows))


def _answer(rows: pd.DataFrame, usable_only: bool) -> Answer:
    rows = rows[is_usable(rows)] if usable_only else rows
    final, by = rows[rows["step"].isna()], ["dataset", "model", "context", "variant", "generator", "metric"]
    means = mean_intervals(final, [*by, "measure"])
    means = means.sort_values(
        "measure", key=lambda names: names.astype("str").map(dict(zip(QUALITIES, range(3), strict=True))), kind="stable"
    )
    findings = [_finding(dataset, model, own) for (dataset, model), own in rows.groupby(["dataset", "model"])][
        :_MOST_REPORTED
    ]
    blocks: list[Block] = [_per_round(rows)]
    states = _states(rows)
    if len(correlations := _correlations(states)):
        told = listed(f"{row.pearson_r:+.2f} on {row.dataset}" for row in correlations.itertuples())
        findings.append(f"Over all rounds, mean FOL correlates with static quality by {told}.")
        points = states.assign(
            panel=labels(states, ["dataset", "model"]),
            series=states["context"],
            x=states["fol"],
            y=states["static_quality"],
        )
        caption = "Each dot is a model after one round, with the mean FOL of failures made afresh against it."
        blocks.append(FigureBlock("fol", caption, figures.scatters(points, "mean FOL", "static quality")))
    blocks.append(TableBlock("final", "After the last round.", with_margins(means, by), folded=True))
    return Answer(findings, blocks)


def _finding(dataset: str, model: str, rows: pd.DataFrame) -> str:
    before, after = (
        rows[at].groupby("measure")["value"].mean() for at in (rows["step"].eq(0).fillna(False), rows["step"].isna())
    )
    return f"On {dataset}, retraining {model} takes {describe_changes(before, after)}"


def describe_changes(before: pd.Series, after: pd.Series) -> str:
    """Say how each quality changed, and warn if a fresh search undoes most of the static gain."""
    told = [
        f"{title} from {before[name]:.1%} to {after[name]:.1%}" for name, title in QUALITIES.items() if name in before
    ]
    gains = after - before
    is_hollow = (
        gains.get("static_quality", 0) > 0.1 and gains["adaptive_quality"] < _BORNE_OUT * gains["static_quality"]
    )
    warning = " A fresh search undoes most of the gain." if is_hollow else ""
    return f"{listed(told)}.{warning}"


def _per_round(rows: pd.DataFrame) -> FigureBlock:
    """Draw the qualities against the round of retraining.

    A run that has stopped keeps its last value, or the curve would follow only the slow ones.
    """
    steps = rows[rows["step"].notna() & rows["measure"].isin(QUALITIES)]
    wide = steps.pivot(index=[*_CELL, "run", "measure"], columns="step", values="value").ffill(axis=1)
    filled = wide.stack().rename("value").reset_index()
    means = mean_intervals(filled, ["dataset", "model", "measure", "generator", "metric", "variant", "step"])
    means["title"] = means["measure"].astype("str").map(QUALITIES)
    means = means.sort_values("title", key=lambda titles: titles.map(list(QUALITIES.values()).index), kind="stable")
    means = means.sort_values(["dataset", "model"], kind="stable")
    points = means.assign(
        panel=labels(means, ["title", "dataset", "model"]),
        series=labels(means, ["metric", "generator", "variant"]),
        x=means["step"],
    )
    caption = "Quality per round, over all contexts. A run that has stopped keeps its last value."
    return FigureBlock("rounds", caption, figures.curves(points, "round", "", columns=points["title"].nunique()))


def _states(rows: pd.DataFrame) -> pd.DataFrame:
    """Return one row per trained or retrained model, with its mean FOL and static quality."""
    steps = rows[rows["step"].notna()]
    wide = steps.pivot(index=[*_CELL, "run", "step"], columns="measure", values="value")
    wide = wide.set_axis(list(wide.columns), axis=1).reindex(columns=["fol", "static_quality"]).dropna().reset_index()
    return wide[(wide["step"] > 0) | ~wide.duplicated(["dataset", "model", "context", *MODEL, "step"])]


def _correlations(states: pd.DataFrame) -> pd.DataFrame:
    """Return Pearson's correlation of mean FOL with static quality, for each dataset and model."""
    records = (
        [
            (dataset, stats.pearsonr(own["fol"], own["static_quality"]).statistic)
            for dataset, own in states.assign(dataset=labels(states, ["dataset", "model"])).groupby(
                "dataset", sort=False
            )
            if (own[["fol", "static_quality"]].nunique() > 2).all()
        ]
        if len(states)
        else []
    )
    return pd.DataFrame(records, columns=["dataset", "pearson_r"])
