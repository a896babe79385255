"""Answer whether the contexts change what an experiment finds."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from analysis.questions.context_effects import context_effects
from analysis.questions.ranks import ALPHA
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Lead, Section, TableBlock
from analysis.report.contests import on_equal_terms
from analysis.report.data import ReportData, Topic
from analysis.report.phrases import phrases_of, told_gap
from analysis.results.table import observations
from analysis.results.wording import counted

ORDER = 2
HAS_LEADS = True

_METHOD = (
    "Each usable model gives one value, which is its mean over the methods that ran in both contexts. Datasets count "
    "alike, and so do a context's settings. A change is clear if Welch's test gives p below 0.05, after Holm's "
    "correction for the number of contexts. A dataset with too few usable models in either context is left out."
)


def sections(report_data: ReportData) -> Iterator[Section]:
    for topic in (on_equal_terms(report_data, each) for each in report_data.headlines):
        rows = observations(topic.rows, topic.measure, usable_only=True) if len(topic.rows) else topic.rows
        if rows["context"].nunique() < 2 or not rows["value"].any():
            continue
        reference = report_data.reference_context(rows)
        effects = context_effects(rows, reference)
        if effects.empty:
            continue
        label = report_data.labelled("Contexts", topic.experiment)
        clearest = effects.sort_values(["adjusted_p", "p"]).itertuples()
        leads = [Lead(label, _verdict(topic, reference, each), 2 if at == 0 else 5) for at, each in enumerate(clearest)]
        points = effects.assign(effect=effects["difference"], panel="")
        figure = figures.effects(points, "panel", "context", f"change in {topic.title}")
        blocks: list[Block] = [
            FigureBlock("changes", f"Each context less {reference}, with 95% intervals.", figure),
            TableBlock("changes", f"Each context against {reference}, in {topic.title}.", effects),
        ]
        title = report_data.labelled("Does the way of training change the result?", topic.experiment)
        place = topic.experiment, "contexts"
        yield Section(f"{topic.experiment}-contexts", title, _METHOD, Answer(blocks=blocks), None, leads, place)


def _verdict(topic: Topic, reference: str, effect: Any) -> str:
    phrases = phrases_of(topic.measure, topic.title)
    models = f"{effect.models:,} and {effect.reference_models:,} models"
    if effect.models == effect.reference_models:
        models = f"{counted(effect.models, 'model')} each"
    if effect.left_out:
        models += f", without {effect.left_out}"
    if effect.low * effect.high > 0 and effect.adjusted_p >= ALPHA:
        models += f"; but p = {effect.adjusted_p:.2g} after correction for the number of contexts"
    figures_told = told_gap(effect.mean, effect.reference_mean, effect.low, effect.high, models, phrases)
    change = phrases.higher if effect.difference > 0 else phrases.lower
    if pd.notna(effect.adjusted_p) and effect.adjusted_p < ALPHA:
        return f"Under {effect.context}, {change} than under {reference}: {figures_told}."
    claim = f"{change} under {effect.context} than under {reference}"
    return f"The study is too small to tell whether {claim}: {figures_told}."
