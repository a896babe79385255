"""Report the contexts' ranks and distributions, and their verdicts against the baseline."""

import dataclasses
from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from analysis.questions.blocks import shared_means
from analysis.questions.contexts import VERDICTS, count_verdicts, rank_contexts
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, Topic, build_section, have_met
from analysis.results.table import BLOCK, CONVENTION_COLUMNS, Conventions, model_means, observations, swapped
from analysis.results.wording import counted, labels, listed

ORDER = 11

_MOST_VARIANTS_REPORTED = 6
_METHOD = (
    "Each context and {0} gets a non-parametric Scott-Knott rank per dataset and {1}; 1 is best. "
    "Ranks part wherever the effect is more than negligible, with no test of significance, so read them beside "
    "their stability: the share of 100 resamples of the models in which a rank stays the same. A difference from "
    "the baseline is significant if rank-sum tests, combined over the {1}s, give p below 0.05."
)


def sections(report_data: ReportData) -> Iterator[Section]:
    for topic in report_data.topics:
        first, *others = report_data.folder.rivals(topic.experiment) if report_data.folder else ["generator"]
        for rival in [first, *(each for each in others if have_met(topic.rows, each))]:
            title = (
                f"How do contexts and {rival}s rank by {topic.title}?"
                if rival == first
                else f"Which {rival} is best for {topic.title}?"
            )
            method = _METHOD.format(rival, "metric" if rival == "generator" else "generator")
            answer = partial(_answer, topic, report_data.conventions, rival)
            name = topic.name if rival == first else f"{topic.name}-{rival}"
            yield build_section(name, title, method, topic.rows, answer, about="contexts")


def _answer(topic: Topic, conventions: Conventions, rival: str, usable_only: bool) -> Answer:
    """Rank the contexts and rivals on one topic.

    Where the rivals are metrics, the two columns are swapped, so all that follows calls the rivals generators.
    """
    plain = topic.rows.drop(columns=CONVENTION_COLUMNS, errors="ignore")
    if rival == "metric":
        lower = [
            [*each[:2], name, each[3]]
            for each in conventions.lower_is_better
            for name in topic.rows["generator"].unique()
        ]
        conventions = dataclasses.replace(conventions, controls=[], lower_is_better=lower)
        topic = dataclasses.replace(topic, rows=conventions.attach_to(swapped(plain)))
    elif topic.rows["generator"].isin(conventions.controls).all():  # on its own, a control still compares the contexts
        conventions = dataclasses.replace(conventions, controls=[])
        topic = dataclasses.replace(topic, rows=conventions.attach_to(plain))
    everyone = rank_contexts(topic.rows, topic.measure, usable_only=usable_only)
    ranks = everyone[~everyone["generator"].isin(conventions.controls)]
    findings: list[str] = []
    blocks: list[Block] = []
    if ranks["rank"].notna().any():
        values = " or ".join(
            {"model": "each model's mean", "run": "single runs"}[each] for each in ranks["unit"].unique()
        )
        blocks.append(
            FigureBlock("ranks", f"Ranks of {topic.title}, from {values}. A blank has no rank.", _heat_map(ranks))
        )
        counts = count_verdicts(ranks, conventions.baseline)
        if counts[VERDICTS].to_numpy().any():
            findings += [_against_baseline(own, topic, conventions, name, rival) for name, own in _by_variant(counts)]
            blocks.append(TableBlock("against-baseline", "Cases by their rank against the baseline.", counts))
        elif topic.rows["context"].nunique() > 1:
            findings.append(_why_no_comparison(topic, conventions.baseline))
        for name, own in _by_variant(ranks):
            findings += _leaders(own, name, topic.rows["context"].nunique())
        findings += _stability(ranks)
    else:
        findings.append("Nothing can be ranked: a rank needs at least two values.")
    if topic.is_headline or topic.rows["metric"].nunique() > 1:
        blocks.append(_distributions(topic, usable_only))
    everyone = swapped(everyone) if rival == "metric" else everyone
    blocks.append(
        TableBlock("ranks", "Every rank, with its stability and 90% interval.", everyone, folded=True, rival=rival)
    )
    return Answer(findings, blocks)


def _by_variant(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the rows of each variant, after the words that open a sentence about it.

    A sweep's variants are different experiments.
    """
    for variant, own in list(frame.groupby("variant", sort=False))[:_MOST_VARIANTS_REPORTED]:
        yield f"With {variant}: " if variant else "", own


def _why_no_comparison(topic: Topic, baseline: str) -> str:
    if not (topic.rows["context"] == baseline).any():
        return f"No context called {baseline} has results, so there is no baseline to compare with."
    return "Nothing can be compared with the baseline: that needs two models on each side."


def _verdicts(row: pd.Series) -> str:
    """Put one context's counts into words, such as "better in 3 (2 significantly) and worse in 1"."""
    ranked = row[VERDICTS].sum()
    parts = []
    for name, word in {"better": "better", "equal": "the same", "worse": "worse", "unranked": "not at all"}.items():
        if row[name]:
            is_tested = f"significantly_{name}" in row and row["untested"] < ranked
            parts.append(
                f"{word} in {row[name]}"
                + (f" ({row[f'significantly_{name}'] or 'none'} significantly)" if is_tested else "")
            )
    if not row["untested"]:
        return listed(parts)
    return f"{listed(parts)}, with too few models to test" + (f" {row['untested']}" if row["untested"] < ranked else "")


def _against_baseline(counts: pd.DataFrame, topic: Topic, conventions: Conventions, opening: str, rival: str) -> str:
    totals = counts.drop(columns=["experiment", "variant"]).set_index("context")
    minimised = {
        each[2] for each in conventions.lower_is_better if (each[0], each[3]) == (topic.experiment, topic.measure)
    }
    meaning = "higher" + (f", but lower under {listed(sorted(minimised))}" if minimised else "")
    meaning = "lower" if minimised >= set(topic.rows["metric"]) else meaning
    parts = listed((f"{context} ranks {_verdicts(row)}" for context, row in totals.iterrows()), "; ")
    pairs = counted(totals[[*VERDICTS, "unranked"]].sum(axis=1).max(), "case")
    case = f"a dataset, model and {rival}" if topic.rows["model"].nunique() > 1 else f"a dataset and {rival}"
    return f"{opening}Against the baseline, in {pairs}: {parts}. A case is {case}, and better means {meaning}."


def _leaders(ranks: pd.DataFrame, opening: str, context_count: int) -> Iterator[str]:
    """Say which rivals have the best mean rank under which contexts, on the cases in which they all have a rank."""
    case, ranked = [*BLOCK, "metric"], ranks.dropna(subset="rank")
    contexts_by_leader: dict[str, list[str]] = {}
    contexts_by_caveat: dict[str, list[str]] = {}
    for context, own in ranked.groupby("context", sort=False):
        # Ranks are made within a case, so one that stands alone there has met no rival.
        own = own[own.groupby(case)["generator"].transform("size") > 1]
        if own.empty:
            continue
        means, caveat = shared_means(own, "generator", case, "cases (datasets, models and metrics)", "rank")
        if (own.groupby(case)["models"].nunique() > 1).any():
            caveat += " The rivals have values for unequal numbers of models, and the missing ones may be the harder."
        if caveat:
            contexts_by_caveat.setdefault(caveat, []).append(context)
        if len(means) > 1:
            best = means.index[means == means.min()]
            leader = f"{listed(best)} (tied)" if len(best) > 1 else listed(best)
            contexts_by_leader.setdefault(leader, []).append(context)
    if list(map(len, contexts_by_leader.values())) == [context_count]:
        (leader,) = contexts_by_leader
        where = " in every context" if context_count > 1 else ""
        yield f"{opening}The best mean rank goes to {leader}{where}."
    elif contexts_by_leader:
        parts = (f"to {leader} under {listed(contexts)}" for leader, contexts in contexts_by_leader.items())
        yield f"{opening}The best mean rank goes {listed(parts, '; ')}."
    for caveat, contexts in contexts_by_caveat.items():
        where = f" That is so under {listed(contexts)}." if len(contexts) < context_count else ""
        yield f"{opening}{caveat.strip()}{where}"


def _stability(ranks: pd.DataFrame) -> Iterator[str]:
    if ranks["models"].max() == 1:
        yield "With one model per context, these are ranks of runs, and cannot be told from training noise."
    elif ranks["stability"].notna().any():
        width = (ranks["rank_high"] - ranks["rank_low"]).median()
        yield (
            f"When the models are resampled, a typical rank stays the same {ranks['stability'].median():.0%} of the "
            f"time, and its 90% interval covers {counted(round(width) + 1, 'rank')}."
        )


def _heat_map(ranks: pd.DataFrame) -> Figure:
    """Draw the ranks with a row per metric where there is one dataset and model, and otherwise their mean."""
    is_single = len(ranks.drop_duplicates(BLOCK)) == 1 and ranks["metric"].nunique() > 1
    named = ranks.assign(row=labels(ranks, ["metric"] if is_single else BLOCK), rank=ranks["rank"].astype(float))
    means = named.groupby(["row", "context", "generator"])["rank"].mean().unstack(["context", "generator"])
    contexts = list(ranks["context"].unique())
    treatments = sorted(
        dict.fromkeys(zip(ranks["context"], ranks["generator"], strict=True)), key=lambda each: contexts.index(each[0])
    )
    means = means.reindex(index=named["row"].unique(), columns=treatments)
    if len(means) > 1:
        # A mean over some of the rows would not compare with one over all.
        overall = means.dropna(how="all").mean(skipna=False).to_frame("mean of all").T
        means = pd.concat([means.head(figures.MOST_HEAT_MAP_ROWS - 1), overall])
    return figures.heat_map(means, "rank" if is_single else "mean rank")


def _distributions(topic: Topic, usable_only: bool) -> FigureBlock:
    """Draw the models' means, with a panel per dataset for the headline measure.

    Another measure, such as adequacy, has a scale of its own under each metric, so it gets a panel per metric.
    """
    by = [*BLOCK, "context", "generator"]
    rows = observations(topic.rows, topic.measure, usable_only=usable_only)
    means = model_means(rows, by if topic.is_headline else [*by, "metric"])
    panel = labels(means, BLOCK if topic.is_headline else ["metric"])
    points = means.assign(panel=panel, x=means["context"], series=means["generator"]).sort_values(
        "context", kind="stable"
    )
    caption = f"Each dot is one model's mean {topic.title}, and each bar a median."
    return FigureBlock("distributions", caption, figures.strips(points, topic.title))
