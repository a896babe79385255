"""Report where the variation comes from."""

from collections.abc import Iterator
from functools import partial

from analysis.questions.variance import variance_shares
from analysis.report import figures
from analysis.report.content import Answer, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, Topic, build_section
from analysis.results.wording import listed

ORDER = 50

_METHOD = (
    "Runs on one model are not independent evidence. The smaller the run's share, the less more runs can add, and "
    "the more a study needs more models. Without replicas, the baseline's variance between seeds stands in for a "
    "context's. Shares are averaged over datasets, generators and metrics."
)


def sections(report_data: ReportData) -> Iterator[Section]:
    for topic in report_data.topics:
        if topic.rows["run"].nunique() > 1 and len(topic.rows[["setting", "replica"]].drop_duplicates()) > 1:
            title = f"Where does the variance of {topic.title} come from?"
            yield build_section(topic.name, title, _METHOD, topic.rows, partial(_answer, topic), about="contexts")


def _answer(topic: Topic, usable_only: bool) -> Answer:
    shares = variance_shares(topic.rows, topic.measure, usable_only=usable_only)
    table = TableBlock("variance", "The shares of every case.", shares, folded=True)
    known = shares.dropna(subset="run_share")
    if known.empty:
        return Answer(["It cannot be divided: that needs values that vary, over two models or more."], [table])
    parts = known[["context"]].assign(
        **{
            "context setting": known["setting_share"],
            "training seed": known["seed_share"],
            "generator run": known["run_share"],
            "setting or seed": (1 - known["run_share"]).where(known["seed_share"].isna()),
        }
    )
    means = parts.dropna(axis=1, how="all").fillna(0).groupby("context", sort=False).mean()
    finding = listed(f"{share:.0%} under {context}" for context, share in means["generator run"].items())
    caption = f"Shares of the variance of {topic.title}."
    return Answer(
        [f"The generator's run accounts for {finding}; the rest lies between models."],
        [FigureBlock("variance", caption, figures.stacked_bars(means, "share of the variance")), table],
    )
