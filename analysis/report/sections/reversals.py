"""Report the pairs of methods whose order depends on the context."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from analysis.questions.ranks import ALPHA
from analysis.questions.reversals import find_reversals
from analysis.report.content import Answer, Block, Section, TableBlock
from analysis.report.data import ReportData, Topic, build_section, have_met
from analysis.results.table import observations
from analysis.results.wording import counted

ORDER = 60

_METHOD = (
    "A method leads another in a context if both its rank there and its mean are better. A reversal is significant if "
    "t-tests, paired by model, confirm both leads at a false discovery rate of 5% over all the pairs examined."
)

Family = Literal["generator", "metric"]


def sections(report_data: ReportData) -> Iterator[Section]:
    for topic in report_data.topics:
        contenders = topic.rows[~topic.rows["generator"].isin(report_data.conventions.controls)]
        # Other measures, such as adequacy, are not on one scale under different metrics.
        candidates: list[Family] = ["generator", "metric"] if topic.is_headline else ["generator"]
        families = [family for family in candidates if have_met(contenders, family)]
        if families and contenders["context"].nunique() > 1:
            title = f"Does the order of methods by {topic.title} reverse?"
            yield build_section(
                topic.name, title, _METHOD, topic.rows, partial(_answer, topic, families), about="order"
            )


def _answer(topic: Topic, families: list[Family], usable_only: bool) -> Answer:
    findings: list[str] = []
    blocks: list[Block] = []
    rows = observations(topic.rows, topic.measure, usable_only=usable_only)
    if (rows.groupby(["context", "generator", "metric"]).size().groupby("context").max() > 1).sum() < 2:
        return Answer(["Nothing can be compared: that needs two contexts with two values each."])
    for family in families:
        found = find_reversals(topic.rows, topic.measure, of=family, usable_only=usable_only)
        found = found.sort_values("p", kind="stable")
        clear = found[found["adjusted_p"] < ALPHA]
        if found.empty:
            findings.append(f"No pair of {family}s changes order between contexts.")
            continue
        verdict = f"{len(clear) or 'none'} significant" if found["p"].notna().any() else "with too few models to test"
        findings.append(f"The {family}s show {counted(len(found), 'reversal')}, {verdict}.")
        if len(clear):
            row, other = clear.iloc[0], "metric" if family == "generator" else "generator"
            where = " with ".join(filter(None, row[["dataset", other]]))
            findings.append(
                f"For example{f', on {where},' if where else ''} {row['first']} leads {row['second']} under "
                f"{row['first_leads_in']} but trails it under {row['second_leads_in']}."
            )
        blocks.append(
            TableBlock(
                f"{family}-reversals", f"Reversals among {family}s, the clearest first.", found, folded=clear.empty
            )
        )
    return Answer(findings, blocks)
