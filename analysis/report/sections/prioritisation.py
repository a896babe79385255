"""Report on the `prioritisation` experiment: which order finds the faults first."""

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
from analysis.results.wording import INTERVALS, labels, listed

ORDER = 7
_METHOD = (
    "A fault curve is the share of the faults that are found once that much of the order has been labelled. "
    "Normalised APFD sums it up: 1 for the ideal order, 0.5 for a random one, whatever the share of faults."
)
_LOGIC_METHOD = (
    "A class's logic units are the channels that stand for it. Classes should share few of them. The activation "
    "frequency should show a plateau and then a drop, with k before the drop; with no drop, the threshold does nothing."
)
_CONTEST = [*BLOCK, "generator"]
_MOST_REPORTED = 6


def sections(report_data: ReportData) -> Iterator[Section]:
    for name, title, rows in report_data.experiments("prioritisation", "Which order finds the faults first?"):
        if (rows["measure"] == "faults_found").any():
            yield build_section(name, title, f"{_METHOD} {INTERVALS}", rows, partial(_answer, rows))
    if report_data.folder and len(logic := report_data.folder.samples("logic")):
        yield Section("logic", "DeepLogic's class units", _LOGIC_METHOD, Answer(blocks=list(_logic_figures(logic))))


def _answer(rows: pd.DataFrame, usable_only: bool) -> Answer:
    rows = rows[is_usable(rows)] if usable_only else rows
    final, by = rows[rows["step"].isna()], ["dataset", "model", "variant", "generator", "context", "metric"]
    scores = final[final["measure"] == "apfd_normalised"]
    scores = scores.assign(pool=labels(scores, ["generator", "dataset", "model", "variant"]) if len(scores) else "")
    findings = [_leaders(name, own) for name, own in scores.groupby("pool", sort=False)][:_MOST_REPORTED]
    blocks: list[Block] = [_curves(rows)]
    if len(gaps := _against_deepgini(scores)):
        findings.append(_verdict(gaps))
        blocks.append(
            TableBlock("deeplogic", "DeepLogic's normalised APFD less DeepGini's, on the same models and pools.", gaps)
        )
    if len(gains := final[final["measure"] == "gain_over_random"].groupby("metric")["value"].mean()):
        told = listed(f"{100 * gain:+.1f} for {name}" for name, gain in gains.sort_values(ascending=False).items())
        findings.append(f"Against labelling at random, training again gains these points of held-out accuracy: {told}.")
    blocks.append(
        TableBlock(
            "orders",
            "Every order.",
            with_margins(mean_intervals(final, [*by, "measure"]), by),
            folded=True,
            rival="metric",
        )
    )
    return Answer(findings, blocks)


def _leaders(contest: str, scores: pd.DataFrame) -> str:
    means, caveat = shared_means(scores, "metric", ["context", *MODEL], "models")
    if means.empty:
        return f"On {contest}, no order is best.{caveat}"
    best = listed(f"{name} ({mean:.3f})" for name, mean in means.nlargest(3).items())
    return f"On {contest}, the mean normalised APFD is highest for {best}.{caveat}"


def _verdict(gaps: pd.DataFrame) -> str:
    verdict = f"DeepLogic differs from DeepGini by {gaps['mean'].mean():+.3f} on average."
    if len(tested := gaps.dropna(subset="margin")):
        ahead, behind = ((sign * tested["mean"] > tested["margin"]).sum() for sign in (1, -1))
        cases = f"{len(tested)} cases of a pool and a context"
        verdict += f" Of {cases}, it is clearly ahead in {ahead} and clearly behind in {behind}."
    return verdict


def _against_deepgini(scores: pd.DataFrame) -> pd.DataFrame:
    """Return DeepLogic's mean lead over DeepGini on the same runs, by pool and context."""
    logic, gini = (scores[scores["metric"] == name] for name in ("deeplogic", "deepgini"))
    paired = logic.merge(gini, on=["pool", "context", *MODEL, "run"], suffixes=("", "_gini"))
    if paired.empty:
        return paired
    return mean_intervals(paired.assign(value=paired["value"] - paired["value_gini"]), ["pool", "context"])


def _curves(rows: pd.DataFrame) -> FigureBlock:
    found, key = rows[rows["measure"] == "faults_found"], [*_CONTEST, "context", *MODEL, "run"]
    rates = rows.loc[rows["measure"] == "fault_rate", [*key, "value"]].drop_duplicates(key)
    ideal = found[[*key, "step"]].drop_duplicates().merge(rates)
    ideal = ideal.assign(metric="(ideal)", value=(ideal["step"] / 100 / ideal["value"]).clip(upper=1).astype(float))
    means = mean_intervals(pd.concat([ideal, found.astype({"metric": "str"})]), [*_CONTEST, "metric", "step"])
    points = means.assign(
        panel=labels(means, ["generator", "dataset", "model", "variant"]),
        series=means["metric"],
        x=means["step"],
    )
    return FigureBlock(
        "curves",
        "Fault curves, averaged over all contexts, with 95% intervals.",
        figures.curves(points, "% of the pool labelled", "faults found"),
    )


def _logic_figures(logic: pd.DataFrame) -> Iterator[FigureBlock]:
    """Draw class correlations and activation frequencies for the first model per dataset and architecture."""
    cell = logic.groupby([*_CONTEST, "context", *MODEL, "metric"]).ngroup()
    first = logic[cell == cell.groupby([logic["dataset"], logic["model"]]).transform("first")]
    for (dataset, model), own in list(first.groupby(["dataset", "model"]))[:_MOST_REPORTED]:
        own = own.head(20)
        matrix = pd.DataFrame(np.stack(own["correlations"])[:, : len(own)], own["class"], own["class"])
        about = f"{model} on {dataset}, under {own['context'].iloc[0]}"
        yield FigureBlock(
            f"{dataset}-{model}-classes",
            f"Class correlation of {about}.",
            figures.heat_map(matrix, "share of units in common", shares=True),
        )
        points = own.head(10).explode("frequencies").astype({"frequencies": float})
        points = points.assign(
            panel="",
            series=points["class"],
            x=points.groupby("class").cumcount() + 1,
            mean=points["frequencies"],
            margin=np.nan,
        )
        caption = f"How often each channel passes the threshold, per class, in {about}. k is {own['k'].iloc[0]}."
        yield FigureBlock(
            f"{dataset}-{model}-frequencies",
            caption,
            figures.curves(points, "channels, by falling frequency", "activation frequency"),
        )
