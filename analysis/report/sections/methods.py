"""Answer which method of an experiment is best."""

from collections.abc import Iterator
from typing import Any

from analysis.questions.intervals import estimate
from analysis.questions.methods import compared_pairs, rank_methods
from analysis.questions.ranks import ALPHA
from analysis.questions.summary import UNEQUAL_QUERIES
from analysis.report import figures
from analysis.report.budget_curves import budget_curves
from analysis.report.content import Answer, Block, FigureBlock, Lead, Section, TableBlock
from analysis.report.contests import METHOD, Contest, comparison_table, found_nothing, on_equal_terms
from analysis.report.data import ReportData
from analysis.report.phrases import told_mean
from analysis.results.layout import MODEL_COLUMNS
from analysis.results.wording import counted, listed

ORDER = 1
HAS_LEADS = True

# These kinds have a section of their own with the first answer.
_ANSWERED_FIRST = ("enhancement", "robustness")


def sections(report_data: ReportData) -> Iterator[Section]:
    for topic in report_data.headlines:
        contest = Contest(report_data, on_equal_terms(report_data, topic))
        if len(contest.topic.rows):
            yield from [_best(contest)] if len(contest.pairs) else _alone(contest)


def _best(contest: Contest) -> Section:
    topic, pairs = contest.topic, contest.of_leader
    blocks: list[Block] = list(budget_curves(contest.report_data, topic))
    points = pairs.assign(effect=pairs["mean_difference"], panel="")
    caption = f"{pairs['a'].iloc[0]} less each other {contest.noun}, in {topic.title}, with 95% intervals."
    blocks.append(FigureBlock("leads", caption, figures.effects(points, "panel", "b", f"difference in {topic.title}")))
    blocks.append(
        comparison_table(
            contest,
            "comparison",
            f"Each pair, in {topic.title}. The better is marked where that is clear.",
            contest.pairs,
        )
    )
    other = "generator" if contest.of == "metric" else "metric"
    for by in ("dataset", "model", other):
        if topic.rows[by].nunique() > 1:
            blocks.append(comparison_table(contest, f"comparison-by-{by}", f"The same by {by}.", contest.compared(by)))
    if contest.conditions:
        apart = [] if contest.of == "generator" else ["metric"]
        variants, _ = compared_pairs(topic.rows, topic.measure, "variant", apart)
        blocks.append(comparison_table(contest, "variants", "The variants of each method.", variants))
    blocks += _across_datasets(contest)
    lead = contest.lead(
        f"{contest.noun.capitalize()}s".replace("Criterions", "Criteria"),
        _verdict(contest)
        + (f"; {listed(contest.unmet)} ran on other terms, and cannot be compared with these" if contest.unmet else ""),
        2 if contest.kind in _ANSWERED_FIRST else 1,
    )
    leads = [lead, *_by_raw_count(contest)]
    title = contest.report_data.labelled(
        f"Which {contest.noun} {_superlative(contest.phrases.better)}?", topic.experiment
    )
    return Section(
        f"{topic.experiment}-methods", title, METHOD, Answer(blocks=blocks), None, leads, (topic.experiment, "methods")
    )


def _by_raw_count(contest: Contest) -> Iterator[Lead]:
    """Say so if another generator leads once unrealistic findings and near-duplicates count too."""
    raw = Contest(contest.report_data, on_equal_terms(contest.report_data, contest.topic, by_raw_count=True))
    if raw.topic.measure != contest.topic.measure and raw.of_leader["a"].iloc[0] != contest.of_leader["a"].iloc[0]:
        yield raw.lead("Raw counts", f"if unrealistic inputs and near-duplicates count too, {_verdict(raw)}", 3)


def _superlative(phrase: str) -> str:
    for comparative, superlative in {
        "more": "the most",
        "fewer": "the fewest",
        "sooner": "soonest",
        "better": "best",
        "a higher": "the highest",
        "a lower": "the lowest",
    }.items():
        phrase = phrase.replace(f" {comparative}", f" {superlative}", 1)
    return phrase


def _verdict(contest: Contest) -> str:
    """Say whether the leader is clearly ahead of the next best, or else of which method it is."""
    pairs, better = contest.of_leader, contest.phrases.better
    closest = next(pairs.itertuples())
    a, b = contest.named(closest.a), contest.named(closest.b)
    if found_nothing(contest):
        return _nothing_found(contest)
    if closest.lead > 0 and closest.is_clear:
        rank = ", the next best" if len(pairs) > 1 else ""
        return f"{a} {better} than {b}{rank}: {contest.told(closest)}{_on_cost(contest, closest)}"
    is_tied = closest.ties == closest.models
    clear = next(pairs[pairs["is_clear"] & (pairs["lead"] > 0)].itertuples(), None)
    if clear:
        rest = f"it ties with {b}" if is_tied else f"the study is too small to tell it from {b}"
        return f"{a} {better} than {contest.named(clear.b)}: {contest.told(clear)}{_on_cost(contest, clear)}; {rest}"
    if is_tied:
        return f"{a} and {b} tie on every model: {contest.told(closest)}"
    return f"the study is too small to tell whether {a} {better} than {b}: {contest.told(closest)}"


def _nothing_found(contest: Contest) -> str:
    models = counted(len(contest.topic.rows[MODEL_COLUMNS].drop_duplicates()), "model")
    return f"no failure was found in {models}, which does not show that there is none"


def _on_cost(contest: Contest, pair: Any) -> str:
    """Add that the leader's count cost it far more queries, if it did."""
    rows = contest.report_data.defined(experiment=contest.topic.experiment, measure="queries")
    queries = rows.groupby("generator")["value"].mean()
    if {pair.a, pair.b} <= set(queries.index) and queries[pair.a] > UNEQUAL_QUERIES * queries[pair.b] > 0:
        return f", but takes {queries[pair.a] / queries[pair.b]:.1f} times as many model queries"
    return ""


def _across_datasets(contest: Contest) -> Iterator[Block]:
    ranks = rank_methods(contest.topic.rows, contest.topic.measure, of=contest.of, by=contest.conditions)
    ranks = ranks[ranks["variant"] == contest.variant] if contest.conditions else ranks
    if len(ranks):
        test = ranks.iloc[0]
        verdict = "differ" if test["p"] < ALPHA else "cannot be told apart"
        caption = (
            f"Mean ranks over {test['datasets']} datasets, 1 being best. By Friedman's test the methods {verdict} "
            f"(p = {test['p']:.2g}). A bar joins those that Nemenyi's critical difference (CD) does not part."
        )
        means = ranks.set_index("method")["mean_rank"]
        yield FigureBlock(
            "critical-difference",
            caption,
            figures.critical_difference(means, test["critical_difference"], are_apart=test["p"] < ALPHA),
        )
        frame = ranks.drop(columns="experiment").reset_index(drop=True)
        yield TableBlock("friedman", "Mean ranks over the datasets, with Friedman's test.", frame, rival="method")


def _alone(contest: Contest) -> Iterator[Section]:
    """Give the result of a method that met no rival, in the context of reference."""
    topic = contest.topic
    if contest.kind in _ANSWERED_FIRST:
        return
    context = contest.report_data.reference_context(topic.rows)
    rows = topic.rows[topic.rows["context"] == context]
    case = rows.iloc[0][["dataset", "model", "variant", contest.of]]
    rows = rows[(rows[case.index] == case).all(axis=1)]
    by_model = rows.pivot_table("value", MODEL_COLUMNS, "run")
    where = [
        f"with {case['variant']}" if case["variant"] else "",
        f"on {case['dataset']}" if topic.rows["dataset"].nunique() > 1 else "",
    ]
    where += [
        f"for {case['model']}" if topic.rows["model"].nunique() > 1 else "",
        f"under {context}" if topic.rows["context"].nunique() > 1 else "",
    ]
    if found_nothing(contest):
        text = f"{_nothing_found(contest).capitalize()}."
    else:
        opening = " ".join(
            filter(None, [f"The result of {case[contest.of]}" if case[contest.of] else "The result", *where])
        )
        phrases = contest.phrases._replace(unit=contest.phrases.unit or f"in {topic.title}")
        text = f"{opening} is {told_mean(*estimate(by_model.to_numpy()), len(by_model), phrases)}."
    blocks: list[Block] = list(budget_curves(contest.report_data, topic))
    lead = Lead(contest.report_data.labelled("Result", topic.experiment), text, 1)
    title = contest.report_data.labelled("What was found?", topic.experiment)
    method = "The interval is over the models or, where there is only one, over its runs."
    yield Section(
        f"{topic.experiment}-methods", title, method, Answer(blocks=blocks), None, [lead], (topic.experiment, "methods")
    )
