"""Report how many failures are on familiar inputs, wherever a detector was named, and what else `fuzzing` measures."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis.questions.intervals import mean_intervals, with_margins
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.results.table import is_usable
from analysis.results.wording import labels, listed

ORDER = 9
_METHOD = (
    "A failure is familiar if the detector scores it no higher than most real inputs. Those point to the model or its "
    "training; the others may only show what the data lacks. A detector that reads confidence finds failures "
    "unfamiliar partly because they are failures, so check with one that does not."
)
_SHARES = {"failures_tpr_99": "failures", "benign_tpr_99": "benign tests"}
_PEERS = ["peer_accuracy_familiar", "peer_accuracy_unfamiliar"]
_SHOWN = ["idis", "failures", "familiar_failures", "familiar_share", "failure_rate", "benign", *_SHARES, *_PEERS]
_MOST_REPORTED = 6


def sections(report_data: ReportData) -> Iterator[Section]:
    experiments = report_data.defined(measure="familiar_failures")["experiment"].unique()
    for experiment in experiments:
        own, title = report_data.defined(experiment=experiment, measure=_SHOWN), "Are the failures realistic?"
        if len(experiments) > 1:
            title += f" ({experiment})"
        yield build_section(f"{experiment}-familiar", title, _METHOD, own, partial(_answer, own))


def _answer(rows: pd.DataFrame, usable_only: bool) -> Answer:
    rows = rows[is_usable(rows)] if usable_only else rows
    cases = list(rows.groupby(labels(rows, ["dataset", "model", "variant"])))[:_MOST_REPORTED]
    findings = [each for case, own in cases for each in _findings(case, own)]
    blocks: list[Block] = []
    if len(shares := rows[rows["measure"].isin(_SHARES)]):
        for side, noun in (("generator", "mutator"), ("metric", "criterion")):
            if shares[side].nunique() > 1 or (side == "generator" and shares["metric"].nunique() == 1):
                blocks.append(_flagged_by(shares, side, noun))
    by = ["dataset", "model", "context", "variant", "generator", "metric"]
    table = TableBlock(
        "familiar",
        "Every generator.",
        with_margins(mean_intervals(rows, [*by, "measure"]), by),
        folded=True,
        rival="generator",
    )
    return Answer(findings, [*blocks, table])


def _findings(case: str, rows: pd.DataFrame) -> Iterator[str]:
    means = rows.astype({"measure": "str"}).pivot_table("value", "generator", "measure")
    if "familiar_share" in means:
        told = listed(
            f"{share:.0%} for {name}"
            for name, share in means["familiar_share"].dropna().sort_values(ascending=False).items()
        )
        yield f"On {case}, the share of the failures that are familiar is {told}."
        raw = next((name for name in ("failures", "idis") if name in means), None)
        if raw and (most := means[raw].idxmax()) != (realistic := means["familiar_failures"].idxmax()):
            yield f"{most} finds the most failures, but {realistic} the most familiar ones."
    if set(_PEERS) <= set(means) and len(both := means[_PEERS].dropna()):
        familiar, unfamiliar = both.mean()
        yield f"Peers get {familiar:.0%} of familiar failures right, and {unfamiliar:.0%} of unfamiliar ones."


def _flagged_by(shares: pd.DataFrame, side: str, noun: str) -> FigureBlock:
    """Draw the share of the tests that the detector flags, for each generator or metric, as `side` says."""
    named = shares.assign(kind=shares["measure"].astype("str").map(_SHARES))
    means = named.assign(row=labels(named, ["kind", "dataset", "model", "variant"])).pivot_table("value", "row", side)
    caption = f"The share of the tests that score above 99% of the references, by {noun}."
    return FigureBlock(f"by-{noun}", caption, figures.heat_map(means, "unfamiliar share", shares=True))
