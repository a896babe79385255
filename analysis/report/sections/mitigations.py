"""Report what each mitigation does to accuracy, to the gaps between groups and to individual discrimination."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis.questions.mitigations import mitigation_effects
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.results.layout import TRAINING
from analysis.results.wording import listed

ORDER = 0
_METHOD = (
    "Each mitigated model is compared with its plain twin, which had the same rows, recipe and seed. An effect is the "
    "mean of their differences, with a 95% interval over the pairs of models in a context. It is called clear if that "
    "interval excludes 0, with no correction for the number of comparisons. The share of discriminatory inputs is "
    "that among the distinct ones that a generator checks."
)
# By kind of experiment and measure: its title, and how many points one unit of it is.
_MEASURES = {
    (TRAINING, "accuracy"): ("accuracy", 100),
    ("group_fairness", "demographic_parity_difference"): ("the demographic parity difference", 100),
    ("group_fairness", "equalized_odds_difference"): ("the equalized odds difference", 100),
    ("fairness", "idi_percent"): ("the share of discriminatory inputs", 1),
}
_TITLES = {measure: title for (_, measure), (title, _) in _MEASURES.items()}
_MOST_DATASETS_TOLD = 3


def sections(report_data: ReportData) -> Iterator[Section]:
    entries = report_data.folder.index.get("mitigations", []) if report_data.folder else []
    if not entries:
        return
    defined = report_data.defined
    rows = pd.concat(
        own.assign(value=points * own["value"])
        for (kind, measure), (_, points) in _MEASURES.items()
        for own in [defined[(defined["kind"] == kind) & (defined["measure"] == measure)]]
    )
    twins = {each["model"]: each["plain"] for each in entries}
    yield build_section("mitigations", "Does each mitigation hold?", _METHOD, rows, partial(_answer, rows, twins))


def _answer(rows: pd.DataFrame, twins: dict[str, str | None], usable_only: bool) -> Answer:
    paired = {model: plain for model, plain in twins.items() if plain}
    effects = mitigation_effects(rows, paired, usable_only=usable_only)
    findings = [
        f"{model} has no plain twin in the study, so its effect is unknown." for model in twins if model not in paired
    ]
    findings += [
        f"No pair of {model} and its twin is usable." for model in paired if model not in set(effects["model"])
    ]
    blocks: list[Block] = []
    for number, (dataset, own) in enumerate(effects.groupby("dataset", sort=False)):
        own, contexts = _main(own), list(rows.loc[rows["dataset"] == dataset, "context"].unique())
        if number < _MOST_DATASETS_TOLD:
            opening = f"On {dataset}, " if effects["dataset"].nunique() > 1 else ""
            findings += [opening + _finding(str(model), of, contexts) for model, of in own.groupby("model", sort=False)]
        for measure, of in own.groupby("measure", sort=False):
            caption = f"On {dataset}, the change in {_TITLES[str(measure)]}, in points, with its 95% interval."
            blocks.append(FigureBlock(f"{dataset}-{measure}", caption, figures.effects(of, "context", "model")))
    if len(effects):
        blocks.append(TableBlock("effects", "Every effect, in points.", effects, folded=True))
    return Answer(findings, blocks)


def _main(effects: pd.DataFrame) -> pd.DataFrame:
    """Keep one procedure for each measure. Random draws are preferred, since they are the same for both twins."""
    ordered = effects.sort_values("generator", key=lambda names: ~names.isin(["", "random"]), kind="stable")
    procedure = ["experiment", "variant", "generator", "metric"]
    return effects.merge(ordered.drop_duplicates("measure")[["measure", *procedure]])


def _finding(model: str, effects: pd.DataFrame, contexts: list[str]) -> str:
    parts = []
    for measure, own in effects.groupby("measure", sort=False):
        title = _TITLES[str(measure)]
        for verb, clear in (("lowers", own[own["high"] < 0]), ("raises", own[own["low"] > 0])):
            if len(clear):
                ends = dict.fromkeys(
                    f"{each:.1f}" for each in (clear["effect"].abs().min(), clear["effect"].abs().max())
                )
                where = "in every context" if len(clear) == len(contexts) > 1 else f"under {listed(clear['context'])}"
                parts.append(f"{verb} {title} by {' to '.join(ends)} points {where}")
    text = f"{model} {'; it '.join(parts)}." if parts else f"{model} has no clear effect."
    compared = set(effects.loc[effects["pairs"] > 1, "context"])
    if untested := [each for each in contexts if each not in compared]:
        text += f" Under {listed(untested)}, there are too few usable pairs to tell."
    return text
