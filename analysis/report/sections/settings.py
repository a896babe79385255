"""Report whether a context's settings differ by more than training seeds do."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis.questions.ranks import ALPHA
from analysis.questions.settings import compare_settings
from analysis.report.content import Answer, Section, TableBlock
from analysis.report.data import ReportData, Topic, build_section
from analysis.results.wording import listed

ORDER = 20

_METHOD = (
    "A case is one dataset, generator and metric. Its settings differ if the rank-sum tests between all pairs of "
    "them give a calibrated harmonic mean p below 0.05. Where runs are compared, any two models can differ, even "
    "those that differ only in their training seed. The baseline is that control, and the spread ratio is the "
    "deviation of a context's models over that of the baseline's."
)


def sections(report_data: ReportData) -> Iterator[Section]:
    for topic in report_data.topics:
        if topic.rows["setting"].nunique() > 1:
            title = f"Do a context's settings differ in {topic.title}?"
            yield build_section(
                topic.name,
                title,
                _METHOD,
                topic.rows,
                partial(_answer, topic, report_data.conventions.baseline),
                about="contexts",
            )


def _answer(topic: Topic, baseline: str, usable_only: bool) -> Answer:
    tests = compare_settings(topic.rows, topic.measure, usable_only=usable_only)
    cases = tests.assign(
        differ=tests["p"] < ALPHA,
        raw=tests["hmp"] < ALPHA,
        ratio=tests["spread"] / tests["control_spread"].where(tests["control_spread"] > 0),
    )
    summary = cases.groupby("context", sort=False).agg(
        unit=("unit", lambda units: listed(units.unique())),
        cases=("p", "count"),
        differ=("differ", "sum"),
        differ_by_raw_hmp=("raw", "sum"),
        median_spread_ratio=("ratio", "median"),
    )
    return Answer(
        list(_findings(summary, baseline)) or ["No test is possible: it needs two settings with four values each."],
        [
            TableBlock("settings", "Cases in which the settings differ.", summary.reset_index()),
            TableBlock("settings-tests", "Every test, beside the baseline's.", tests, folded=True),
        ],
    )


def _findings(summary: pd.DataFrame, baseline: str) -> Iterator[str]:
    others = summary.drop(index=baseline, errors="ignore")
    if len(tested := others[others["cases"] > 0]):
        parts = listed(f"{row.differ} of {row.cases} cases under {row.Index}" for row in tested.itertuples())
        yield f"Settings differ in {parts}."
    if baseline in summary.index and (control := summary.loc[baseline])["cases"]:
        yield f"Training seeds alone differ in {control['differ']} of {control['cases']} cases."
    elif len(tested):
        yield "With no baseline to test, this cannot be told from training noise."
    if len(ratios := others["median_spread_ratio"].dropna()):
        parts = listed(f"{ratio:.1f} under {context}" for context, ratio in ratios.items())
        yield f"The models' spread, as a multiple of that of seeds, is typically {parts}."
