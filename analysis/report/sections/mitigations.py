"""Report what each mitigation does to accuracy, to the gaps between groups and to individual discrimination."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis.questions.mitigations import mitigation_effects
from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, Lead, Section, TableBlock
from analysis.report.data import ReportData, build_section
from analysis.report.phrases import Phrases, told_gap
from analysis.results.layout import TRAINING
from analysis.results.table import is_usable
from analysis.results.wording import counted, listed

ORDER = 0
HAS_LEADS = True
_METHOD = (
    "Each mitigated model is compared with its plain twin, which had the same rows, recipe and seed. An effect is the "
    "mean of their differences, with a 95% interval over the pairs of models in a context. It is called clear if that "
    "interval excludes 0, with no correction for the number of comparisons or for the sampling of test rows. "
    "The share of discriminatory inputs is "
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
    rows = pd.concat(
        own.assign(value=points * own["value"])
        for (kind, measure), (_, points) in _MEASURES.items()
        for own in [report_data.defined(kind=kind, measure=measure)]
    )
    twins = {each["model"]: each["plain"] for each in entries}
    yield build_section(
        "mitigations",
        "Does each mitigation hold?",
        _METHOD,
        rows,
        partial(_answer, rows, twins),
        leads=_leads(rows, twins),
    )


def _leads(rows: pd.DataFrame, twins: dict[str, str | None]) -> Iterator[Lead]:
    """Tell of each mitigation's first measure of fairness, in the case where it does the least good."""
    effects = mitigation_effects(rows, {model: plain for model, plain in twins.items() if plain})
    for number, (model, own) in enumerate(effects[effects["measure"] != "accuracy"].groupby("model", sort=False)):
        own = _main(own)
        own = own[own["measure"] == next(each for each in _TITLES if each in set(own["measure"]))]
        worst = next(own.sort_values("high", ascending=False, na_position="first").itertuples())
        title, phrases = _TITLES[worst.measure], Phrases("", "points", "", "")
        figures_told = told_gap(
            worst.mitigated, worst.plain, worst.low, worst.high, f"{counted(worst.pairs, 'pair')} of models", phrases
        )
        where = f"under {worst.context}" + (f" on {worst.dataset}" if own["dataset"].nunique() > 1 else "")
        elsewhere = f", though it does in {count} of {len(own)} cases" if (count := (own["high"] < 0).sum()) else ""
        if worst.high < 0:
            text = f"{model} lowers {title} " + (
                f"in all {len(own)} cases, and least surely {where}" if len(own) > 1 else where
            )
        elif worst.low > 0:
            text = f"{model} raises {title} {where}"
        else:
            text = f"The study is too small to tell whether {model} lowers {title} {where}{elsewhere}"
        yield Lead("Mitigation", f"{text}: {figures_told}.", 1 if number else 0)


def _answer(rows: pd.DataFrame, twins: dict[str, str | None], usable_only: bool) -> Answer:
    paired = {model: plain for model, plain in twins.items() if plain}
    effects = mitigation_effects(rows, paired, usable_only=usable_only)
    findings = [
        f"{model} has no usable pair with a plain twin of the same setting, so its effect is unknown."
        for model in twins
        if model not in set(effects["model"])
    ]
    blocks: list[Block] = []
    for number, (dataset, own) in enumerate(effects.groupby("dataset", sort=False)):
        own, of_dataset = _main(own), rows[rows["dataset"] == dataset]
        if number < _MOST_DATASETS_TOLD:
            opening = f"On {dataset}, " if effects["dataset"].nunique() > 1 else ""
            for model, of in own.groupby("model", sort=False):
                text = _finding(str(model), of, list(of_dataset["context"].unique()))
                findings.append(opening + text + _on_lost_models(of_dataset, str(model), paired[str(model)]))
        caption = f"On {dataset}, each effect in points, with the half-width of its 95% interval."
        blocks.append(TableBlock(f"{dataset}-summary", caption, _summary(own)))
        for measure, of in sorted(own.groupby("measure", sort=False), key=lambda each: each[0] == "accuracy"):
            caption = f"On {dataset}, the change in {_TITLES[str(measure)]}, in points, with its 95% interval."
            blocks.append(
                FigureBlock(
                    f"{dataset}-{measure}", caption, figures.effects(of, "context", "model", "change, in points")
                )
            )
    if len(effects):
        blocks.append(TableBlock("effects", "Every effect, in points.", effects, folded=True))
    return Answer(findings, blocks)


def _main(effects: pd.DataFrame) -> pd.DataFrame:
    """Keep one procedure for each model and measure. Unguided random draws are best, as both twins meet the same."""
    flaws = 2 * ~effects["generator"].isin(["", "random"]) + ~effects["metric"].isin(["", "none"])
    chosen = effects.loc[flaws.sort_values(kind="stable").index].drop_duplicates(["model", "measure"])
    return effects.merge(chosen[["model", "measure", "experiment", "variant", "generator", "metric"]])


def _summary(effects: pd.DataFrame) -> pd.DataFrame:
    texts = [
        f"{row.effect:+.1f}" + ("" if pd.isna(row.high) else f" ± {row.high - row.effect:.1f}")
        for row in effects.itertuples()
    ]
    named = effects.assign(text=texts, measure=effects["measure"].map(_TITLES).str.removeprefix("the "))
    table = named.pivot_table("text", ["model", "context"], "measure", "first", sort=False)
    return table.fillna("-").reset_index()


def _finding(model: str, effects: pd.DataFrame, contexts: list[str]) -> str:
    """Say which way each measure clearly moves, and where. The figures are in the table."""
    parts = []
    for measure, own in effects.groupby("measure", sort=False):
        for verb, clear in (("lowers", own[own["high"] < 0]), ("raises", own[own["low"] > 0])):
            if len(clear):
                where = "in every context" if len(clear) == len(contexts) > 1 else f"under {listed(clear['context'])}"
                parts.append(
                    f"{verb} {_TITLES[str(measure)]} {where} (by up to {clear['effect'].abs().max():.1f} points)"
                )
    compared = set(effects.loc[effects["high"].notna(), "context"])
    text = f"{model} {'; it '.join(parts)}." if parts else f"{model} has no effect that can be told from chance."
    if untested := [each for each in contexts if each not in compared]:
        text += f" Under {listed(untested)}, too few usable pairs differ to give an interval."
    return text


def _on_lost_models(rows: pd.DataFrame, model: str, plain: str) -> str:
    """Count the mitigated models that are unusable although their twin is not, since the effects leave them out."""
    models = rows[rows["kind"] == TRAINING].set_index(["context", "setting", "replica"])
    own, twins = (is_usable(models[models["model"] == each]) for each in (model, plain))
    lost = int((twins & ~own.reindex(twins.index, fill_value=True)).sum())
    return f" It made {lost} of {int(twins.sum())} usable models unusable." if lost else ""
