"""Answer whether the order of an experiment's methods holds in every context."""

from collections.abc import Iterator

from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Section
from analysis.report.contests import METHOD, Contest, comparison_table, found_nothing, on_equal_terms
from analysis.report.data import ReportData

ORDER = 3
HAS_LEADS = True

_METHOD = f"{METHOD} A reversal takes a clear lead for each method. To stay ahead, every interval must exclude 0."


def sections(report_data: ReportData) -> Iterator[Section]:
    for topic in report_data.headlines:
        contest = Contest(report_data, on_equal_terms(report_data, topic))
        if len(contest.topic.rows) and contest.by_context["context"].nunique() > 1:
            yield _across_contexts(contest)


def _across_contexts(contest: Contest) -> Section:
    topic, both = contest.topic, contest.from_both_sides(contest.by_context)
    a, b = contest.of_leader.iloc[0][["a", "b"]]
    clear = both[both["is_clear"] & (both["lead"] > 0)]
    reversals = clear.merge(clear, left_on=["a", "b"], right_on=["b", "a"], suffixes=("", "_there"))
    if len(reversals):
        first = (reversals if not (reversals["a"] == a).any() else reversals[reversals["a"] == a]).iloc[0]
        a, b = first["a"], first["b"]
    own = both[(both["a"] == a) & (both["b"] == b)].sort_values("lead")
    leads, names = [], (contest.named(a), contest.named(b))
    if len(reversals):
        there = next(own[own["context"] == first["context_there"]].itertuples())
        text = (
            f"the order reverses: {names[0]} {contest.phrases.better} than {names[1]} under {first['context']}, but "
            f"trails it under {there.context}, with {contest.told(there)}"
        )
        leads.append(contest.lead("Ranking", text, 1))
    elif len(own) > 1 and not found_nothing(contest) and (own["ties"] < own["models"]).any():
        # No correction is needed for a claim that every one of the intervals has to support.
        doubtful = own[~(own["low"] * own["high"] > 0) | (own["lead"] <= 0)]
        least = next((doubtful if len(doubtful) else own).itertuples())
        if least.ties == least.models:
            text = f"{names[0]} and {names[1]} tie on every model under {least.context}: "
        elif len(doubtful):
            text = f"the study is too small to tell whether {names[0]} is ahead of {names[1]} under {least.context}: "
        else:
            every = "both" if len(own) == 2 else f"all {len(own)}"
            where = f"in {every} contexts, with its smallest lead under {least.context}"
            text = f"{names[0]} stays ahead of {names[1]} {where}: "
        leads.append(contest.lead("Ranking", text + contest.told(least, by_interval=True), 4))
    blocks: list[Block] = [comparison_table(contest, "comparison", "Each pair in each context.", contest.by_context)]
    if len(own):
        points = own.sort_index().assign(effect=own["mean_difference"], panel="")
        figure = figures.effects(points, "panel", "context", f"difference in {topic.title}")
        blocks.insert(0, FigureBlock("leads", f"{a} less {b} in each context, with 95% intervals.", figure))
    title = contest.report_data.labelled("Does that order hold in every context?", topic.experiment)
    return Section(
        f"{topic.experiment}-order", title, _METHOD, Answer(blocks=blocks), None, leads, (topic.experiment, "order")
    )
