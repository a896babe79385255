"""Show the evidence of an audit of a table: the groups, the proxies, the twins and some example pairs."""

from typing import Any

import pandas as pd

from analysis.report import figures
from analysis.report.content import Answer, Block, FigureBlock, ListBlock, Section, TableBlock
from analysis.report.style import style
from dlqa_core.metrics.group_fairness import FEWEST_ROWS, SHARES
from sweeps.single_model.audit_findings import (
    findings,
    next_steps,
    on_searches,
    on_twins,
    other_notes,
    readable,
    summary,
)
from sweeps.single_model.filed_report import filed_page
from sweeps.single_model.results import Audit

_MOST_GROUPS_DRAWN, _MOST_COLUMNS_SHOWN, _LONGEST_VALUE = 30, 24, 400
_PAIRS_SHOWN = {"real": 3, "generated": 2}

# By rate, its title and its meaning.
_RATES = {
    "selection_rate": ("Selection rate", "The share of each group that is predicted positive."),
    "true_positive_rate": ("True positive rate", "The same, among rows whose label is positive."),
    "false_positive_rate": ("False positive rate", "The same, among rows whose label is negative."),
    "calibration_error": ("Calibration error", "The mean predicted probability, less the share that is positive."),
    "mean_output": ("Mean output", "The mean of the model's number in each group."),
    "mean_error": ("Mean error", "The model's number less the label. Above 0, it is too high for the group."),
    "mean_absolute_error": ("Mean absolute error", "How far the model's number is from the label, on average."),
}
_MEASURES = {
    "demographic_parity_ratio": "the lowest selection rate over the highest. At 1 they are equal",
    "demographic_parity_difference": "the highest selection rate less the lowest",
    "equal_opportunity_difference": "the highest true positive rate less the lowest",
    "equalized_odds_difference": "the wider of the gaps in true and in false positive rate",
    "calibration_difference": "the highest calibration error less the lowest",
    "mean_output_difference": "the highest mean output less the lowest",
    "mean_error_difference": "the highest mean error less the lowest",
    "mean_absolute_error_difference": "the highest mean absolute error less the lowest",
}
_GENERATORS = {
    "random": "Random rows",
    "aequitas": "Small steps from earlier finds (Aequitas)",
    "adf": "Following the model's gradients (ADF)",
    "eidig": "Following gradients with momentum (EIDIG)",
    "boundary": "Real rows moved to the decision boundary",
}
_SEARCH_COLUMNS = {
    "checks": "rows tried",
    "idis": "discriminatory rows",
    "natural_idis": "natural",
    "familiar_failures": "familiar",
}


def audit_page(result: Audit) -> dict[str, bytes]:
    with style():
        evidence = [_groups(result), _proxies(result), _twins(result), *_examples(result)]
    return filed_page(
        result,
        kind="Fairness",
        summary=summary(result),
        findings=findings(result),
        facts=_facts(result),
        evidence=evidence,
        next_steps=next_steps(result),
        notes=other_notes(result),
    )


def _facts(result: Audit) -> dict[str, str]:
    record = result.provenance
    sensitive = (name + " (withheld from the model)" * (name in result.withheld) for name in result.sensitive)
    facts = {
        "Rows": f"{result.rows:,}",
        "Label": record["label"] or "None was given.",
        "Positive class": record["positive"],
        "Tolerance": None if result.tolerance is None else f"{result.tolerance:g}",
        "Sensitive columns": ", ".join(sensitive),
        "Accuracy": None if result.accuracy is None else f"{result.accuracy:.1%}",
        "Rows sent to the model": None if result.queries is None else f"{result.queries:,}",
    }
    return {name: text for name, text in facts.items() if text is not None}


def _groups(result: Audit) -> Section:
    rates, gaps = result.group_rates, result.group_gaps
    groups = rates.drop_duplicates("group")
    # Of too many, the single columns' groups come first, and then the largest.
    drawn = groups.assign(crossed=~groups["by"].isin(result.sensitive), small=-groups["rows"])
    drawn = drawn.sort_values(["crossed", "small"], kind="stable").head(_MOST_GROUPS_DRAWN)
    blocks: list[Block] = []
    for rate, own in rates[rates["group"].isin(drawn["group"])].groupby("rate", sort=False):
        title, caption = _RATES[str(rate)]
        names = [f"{readable(group)} ({count:,})" for group, count in zip(own["group"], own["rows"], strict=True)]
        points = own.assign(name=names, is_faint=own["too_small"], block=own["by"])
        blocks.append(FigureBlock(str(rate), caption, figures.intervals(points, title, are_shares=rate in SHARES)))
    if len(drawn) < len(groups):
        blocks.append(f"The charts show {len(drawn)} of the {len(groups):,} groups. --json gives them all.")
    shown = gaps[gaps["counts"]]
    table = pd.DataFrame(
        {
            "by": shown["by"],
            "measure": shown["measure"].str.replace("_", " "),
            "value": shown["value"],
            "95% interval": [_interval(each) for each in shown.itertuples()],
            "note": shown["note"],
        }
    )
    blocks.append(TableBlock("gaps", "The gaps between groups.", table.reset_index(drop=True)))
    meanings = [
        f"The {name.replace('_', ' ')} is {text}." for name, text in _MEASURES.items() if name in set(gaps["measure"])
    ]
    method = (
        "Each chart has a dot for each group, with its number of rows in brackets, and a line for the 95% interval: "
        f"where the rate may lie among all such people. A hollow dot is a group of under {FEWEST_ROWS} rows, which "
        "is too small to judge."
    )
    return Section("groups", "Groups", method, Answer(blocks=[*blocks, ListBlock(meanings)]))


def _interval(gap: Any) -> str:
    return "-" if pd.isna(gap.high) else f"{gap.low:,.3g} to {gap.high:,.3g}"


def _proxies(result: Audit) -> Section:
    method = (
        "A proxy is a column that stands in for a sensitive one, so that a model can treat groups unequally without "
        "seeing them. It may still be a legitimate ground for the decision."
    )
    proxies = result.proxies
    if proxies.empty:
        skipped = [each for each in result.not_tested if each.startswith("Proxies were not")]
        return Section(
            "proxies", "Proxies", method, Answer(blocks=[*skipped] or ["No column was found to carry a gap."])
        )
    table = pd.DataFrame(
        {
            "column": proxies["column"],
            "AUC": proxies["auc"],
            "gap": proxies["gap"],
            "when shuffled": proxies["gap_when_shuffled"],
            "between": proxies["lowest"] + " and " + proxies["highest"],
        }
    )
    rate = "selection rate" if result.tolerance is None else "mean output"
    caption = (
        "The strongest first. AUC says how well the column alone tells the two groups apart, from 0.5 for not at all "
        f"to 1 for perfectly. The gap is in {rate}, before and after the column's values are shuffled across the two."
    )
    return Section("proxies", "Proxies", method, Answer(blocks=[TableBlock("proxies", caption, table)]))


def _twins(result: Audit) -> Section:
    method = (
        "A twin is a copy of a row with other sensitive values, and all else the same. A row is discriminatory if "
        "the model treats it and a twin differently."
    )
    blocks: list[Block] = [*on_twins(result)]
    if rules := [
        f"Where {row.rule}, {row.discriminated_percent:.3g}% of {row.rows:,} rows are discriminated against: "
        f"{row.of_all_discriminated_percent:.0f}% of all that are."
        for row in result.rules.itertuples()
    ]:
        blocks.append(ListBlock(rules))
    if len(result.generators):
        table = result.generators[[name for name in _SEARCH_COLUMNS if name in result.generators]]
        table = table.rename(columns=_SEARCH_COLUMNS)
        table.insert(0, "generator", result.generators["generator"].replace(_GENERATORS))
        caption = (
            "A generator makes up rows, which no one need really have, in search of discriminatory ones. "
            "Natural ones are near a real row, and three columns from each other. Familiar ones "
            "look ordinary to the model."
        )
        blocks += [*on_searches(result), TableBlock("generators", caption, table)]
    return Section("twins", "Direct discrimination", method, Answer(blocks=blocks))


def _examples(result: Audit) -> list[Section]:
    origins, blocks = result.pair_origins, []
    for source, count in _PAIRS_SHOWN.items():
        for origin in origins[(origins["source"] == source) & origins["plausible"]].head(count).itertuples():
            blocks += _example(result.pairs.iloc[2 * origin.pair - 2 : 2 * origin.pair], origin)
    method = f"The values that differ are marked. pairs.csv has the {len(origins):,} distinct pairs. Rows count from 0."
    return [Section("examples", "Example pairs", method, Answer(blocks=blocks))] if blocks else []


def _example(pair: pd.DataFrame, origin: Any) -> list[Block]:
    """Show what differs between two rows as a table, and the rest in a sentence, which fits a page of any width."""
    words = pd.DataFrame(pair.to_numpy(object), columns=pair.columns).drop(columns=pair.columns[-2]).map(_word)
    differs = words.iloc[0] != words.iloc[1]
    shown, same = words.loc[:, differs], words.loc[0, ~differs]
    caption = f"Pair {origin.pair}: row {origin.source_row:,} of the data."
    if origin.source == "generated":
        apart = f" in all but {origin.distance} of its columns" if origin.distance else ""
        caption = f"Pair {origin.pair}: a made-up row that is like row {origin.source_row:,}{apart}."
    marked = frozenset((row, name) for row in (0, 1) for name in shown)
    blocks: list[Block] = [TableBlock("pair", caption, shown, marked=marked)]
    if len(same):
        values = "; ".join(f"{name} = {word}" for name, word in same.head(_MOST_COLUMNS_SHOWN).items())
        rest = f"; and {len(same) - _MOST_COLUMNS_SHOWN:,} more" * (len(same) > _MOST_COLUMNS_SHOWN)
        blocks.append(f"Both have {values}{rest}.")
    return blocks


def _word(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "(missing)"
    text = f"{value:.7g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
