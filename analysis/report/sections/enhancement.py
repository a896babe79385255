"""Report on the `enhancement` experiment: whether retraining helps."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from analysis.questions.fol import CELL, fol_correlations, model_states
from analysis.questions.intervals import estimate, mean_intervals, with_margins
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Lead, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.report.phrases import phrases_of, told_gap
from analysis.results.table import is_usable
from analysis.results.wording import INTERVALS, counted, labels, listed

ORDER = 0
HAS_LEADS = True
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
_METHOD_COLUMNS = ["metric", "generator", "variant", "dataset", "model"]
# A gain in static quality counts as borne out if the adaptive gain is at least this share of it.
_BORNE_OUT = 0.25


def sections(report_data: ReportData) -> Iterator[Section]:
    for name, title, rows in report_data.experiments("enhancement", "Does retraining help?"):
        if rows["step"].notna().any():
            fols = report_data.folder.samples("fol").query("experiment == @name") if report_data.folder else None
            yield build_section(
                name,
                title,
                f"{METHOD} {INTERVALS}",
                rows,
                partial(_answer, rows, fols),
                about="retraining",
                leads=_leads(rows[is_usable(rows)], report_data.labelled("Retraining", name)),
            )


def _answer(rows: pd.DataFrame, fols: pd.DataFrame | None, usable_only: bool) -> Answer:
    rows = rows[is_usable(rows)] if usable_only else rows
    final, by = rows[rows["step"].isna()], ["dataset", "model", "context", "variant", "generator", "metric"]
    means = mean_intervals(final, [*by, "measure"])
    means = means.sort_values(
        "measure", key=lambda names: names.astype("str").map(dict(zip(QUALITIES, range(3), strict=True))), kind="stable"
    )
    findings = [f"Retraining with {name} takes {describe_changes(*_ends(own))}" for name, own in _by_method(rows)]
    blocks: list[Block] = [_per_round(rows)]
    states = model_states(rows)
    if len(correlations := fol_correlations(states)):
        told = listed(_told_correlation(name, own) for name, own in correlations.groupby(level=0, sort=False))
        findings.append(
            "Over an original model, whose static quality is 0 by definition, and those retrained from it, mean FOL "
            f"correlates with static quality by {told}."
        )
        points = states.assign(
            panel=labels(states, ["dataset", "model"]),
            series=states["context"],
            x=states["fol"],
            y=states["static_quality"],
        )
        caption = "Each dot is a model after one round, with the mean FOL of failures made afresh against it."
        blocks.append(FigureBlock("fol", caption, figures.scatters(points, "mean FOL", "static quality")))
    if fols is not None and len(fols := fols[is_usable(fols)] if usable_only else fols):
        blocks += _fol_distributions(fols)
    blocks.append(TableBlock("final", "After the last round.", with_margins(means, by), folded=True, rival="metric"))
    return Answer(findings, blocks)


def _by_method(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the rows of each way to retrain each kind of model, since their average would describe none of them."""
    has_several = len(rows[["dataset", "model"]].drop_duplicates()) > 1
    for (selector, generator, variant, dataset, model), own in rows.groupby(_METHOD_COLUMNS):
        name = f"{selector}'s choice of the failures of {generator}" + (f" and {variant}" if variant else "")
        yield name + (f", for {model} on {dataset}," if has_several else ""), own


def _by_run(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the measures before and after retraining, from the runs that have both."""
    before, after = (
        rows[at].astype({"measure": "str"}).set_index([*CELL, "run", "measure"])["value"].unstack()
        for at in (rows["step"].eq(0).fillna(False), rows["step"].isna())
    )
    before, after = before.align(after, "inner")
    return before.where(after.notna()), after.where(before.notna())


def _ends(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    before, after = (each.groupby(CELL).mean().mean().dropna() for each in _by_run(rows))
    return before, after


def _leads(rows: pd.DataFrame, label: str) -> Iterator[Lead]:
    """Say for each method whether its retrained models withstand a fresh search more often."""
    leads = []
    for name, own in _by_method(rows):
        (before, after), (start, end) = _by_run(own), _ends(own)
        if "adaptive_quality" not in start:
            continue
        gains = (after - before)["adaptive_quality"].dropna().unstack("run")
        gain, margin = estimate(gains.to_numpy())
        margin = margin or float("nan")
        figures_told = told_gap(
            end["adaptive_quality"],
            start["adaptive_quality"],
            gain - margin,
            gain + margin,
            counted(len(gains), "model"),
            phrases_of("adaptive_quality", "")._replace(unit="inputs per 100 withstand a fresh search"),
        )
        if abs(gain) > margin:
            text = f"Retraining with {name} {'helps' if gain > 0 else 'harms'}: {figures_told}"
        else:
            text = f"The study is too small to tell whether retraining with {name} helps: {figures_told}"
        accuracy = (
            f", and accuracy goes from {start['clean_accuracy']:.0%} to {end['clean_accuracy']:.0%}"
            if "clean_accuracy" in start
            else ""
        )
        leads.append((-gain, f"{text}{accuracy}."))
    for number, (_, text) in enumerate(sorted(leads)):
        yield Lead(label, text, 3 if number else 1)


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
    wide = steps.pivot(index=[*CELL, "run", "measure"], columns="step", values="value").ffill(axis=1)
    filled = wide.stack().rename("value").reset_index()
    means = mean_intervals(filled, ["dataset", "model", "measure", "generator", "metric", "variant", "step"])
    means["title"] = means["measure"].astype("str").map(QUALITIES)
    means = means.sort_values("title", key=lambda titles: titles.map(list(QUALITIES.values()).index), kind="stable")
    means = means.sort_values(["dataset", "model"], kind="stable")
    points = means.assign(
        panel=labels(means, ["title", "dataset", "model", "generator"]),
        series=labels(means, ["metric", "variant"]),
        x=means["step"],
    )
    caption = "Quality per round, over all contexts. A run that has stopped keeps its last value."
    return FigureBlock("rounds", caption, figures.curves(points, "round", ""))


def _fol_distributions(samples: pd.DataFrame) -> Iterator[FigureBlock]:
    """Draw the FOL of fresh failures, against the original models and against those of each run's last round."""
    is_last = samples["step"] == samples.groupby([*CELL, "run"])["step"].transform("max")
    ends = samples[is_last | (samples["step"] == 0)]
    points = pd.DataFrame(
        {
            "panel": labels(ends, ["validator", "dataset", "model"]),
            "series": np.where(ends["step"] == 0, "original", "retrained"),
            "value": ends["values"],
        }
    ).explode("value")
    if len(points := points.dropna().astype({"value": float})):
        caption = "The FOL of failures that are made afresh, before retraining and after its last round."
        yield FigureBlock("fol-distributions", caption, figures.histograms(points, "FOL"))


def _told_correlation(name: object, correlations: pd.Series) -> str:
    mean, margin = estimate(correlations.to_numpy()[:, np.newaxis])
    interval = f"95% interval {max(mean - margin, -1):+.2f} to {min(mean + margin, 1):+.2f}; " if margin >= 0 else ""
    return f"{mean:+.2f} on {name} ({interval}{counted(len(correlations), 'original model')})"
