"""Report on the `landscape` experiment: how contexts change the search landscape."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis.questions.landscapes import compare_landscapes, less_shuffled
from analysis.questions.ranks import ALPHA
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.results.table import BLOCK, is_among, is_usable, model_means, observations
from analysis.results.wording import counted, labels, listed

ORDER = 30

# Each measure's title, and what a lower and a higher value mean.
_MEASURES = {
    "fdc_less_shuffled": ("fitness-distance correlation less its control", "stronger guidance", "weaker guidance"),
    "fdc": ("fitness-distance correlation", "a lower value", "a higher value"),
    "correlation_length": ("correlation length", "a rougher landscape", "a smoother landscape"),
}
_METHOD = (
    "A landscape is one metric's fitness over one model's inputs. Fitness leads towards the best known inputs if the "
    "fitness-distance correlation (FDC) is below its control, which is the same with the fitness shuffled. "
    "A longer correlation length means a smoother landscape; "
    "pure noise gives about 0.38 on a walk of 100. A case is one dataset and metric, and counts as changed where "
    "Cliff's delta against the baseline is large and a rank-sum test gives p below 0.05."
)


def sections(report_data: ReportData) -> Iterator[Section]:
    rows = less_shuffled(report_data.defined(measure=["fdc", "fdc_shuffled", "correlation_length"]))
    if len(rows):
        of_fdc = report_data.results[is_among(report_data.results["measure"], ["fdc", "fdc_shuffled"])]
        answer = partial(_answer, rows, of_fdc, report_data.conventions.baseline)
        yield build_section("landscape", "How does the search landscape change?", _METHOD, rows, answer)


def _answer(rows: pd.DataFrame, of_fdc: pd.DataFrame, baseline: str, usable_only: bool) -> Answer:
    table = compare_landscapes(
        rows, [each for each in _MEASURES if (rows["measure"] == each).any()], usable_only=usable_only
    )
    findings: list[str] = []
    blocks: list[Block] = []
    for measure, cases in table.groupby("measure", sort=False):
        title = _MEASURES[measure][0]
        findings.append(_finding(measure, cases, baseline))
        means = model_means(observations(rows, measure, usable_only=usable_only), [*BLOCK, "metric", "context"])
        points = means.assign(panel=labels(means, ["metric", "experiment", "variant"]), x=means["context"], series="")
        caption = f"Each dot is one model's mean {title}, and each bar a median."
        blocks.append(
            FigureBlock(measure, caption, figures.strips(points.sort_values("context", kind="stable"), title))
        )
    caption = "Mean, deviation, coefficient of variation over settings, and change from the baseline."
    findings += _on_control(of_fdc[is_usable(of_fdc)] if usable_only else of_fdc)
    return Answer(findings, [*blocks, TableBlock("cases", caption, table, folded=True)])


def _on_control(rows: pd.DataFrame) -> Iterator[str]:
    """Say what FDC is by chance, and under which metrics it is undefined."""
    means = rows.pivot_table("value", "metric", "measure").dropna()
    if {"fdc", "fdc_shuffled"} <= set(means.columns):
        told = (f"{row.fdc:z.2f} against {row.fdc_shuffled:z.2f} under {row.Index}" for row in means.itertuples())
        yield f"FDC against its control is {listed(told)}."
    own = rows[rows["measure"] == "fdc"]
    undefined = own["value"].isna().groupby(own["metric"]).mean()
    if parts := [f"{share:.0%} under {metric}" for metric, share in undefined[undefined >= 0.005].items()]:
        yield f"Some samples have no FDC, as when many inputs tie as the best: {listed(parts)}."


def _finding(measure: str, cases: pd.DataFrame, baseline: str) -> str:
    title, lower, higher = _MEASURES[measure]
    others = cases[cases["context"] != baseline]
    compared = others.dropna(subset="p")
    finding = f"The mean {title} is {cases['mean'].mean():z.2f}."
    if untested := [name for name in others["context"].unique() if name not in set(compared["context"])]:
        finding += f" There are too few models to test {listed(untested)} against a baseline."
    if compared.empty:
        return finding
    large = compared[(compared["magnitude"] == "large") & (compared["p"] < ALPHA)]
    changes = []
    for words, own in ((lower, large[large["cliffs_delta"] < 0]), (higher, large[large["cliffs_delta"] > 0])):
        if counts := [f"{count} under {name}" for name, count in own["context"].value_counts(sort=False).items()]:
            changes.append(f"{words} in {listed(counts)}")
    per_context = counted(compared["context"].value_counts().max(), "case")
    return f"{finding} Of {per_context} per context, it shows {listed(changes, '; ') or 'a clear change in none'}."
