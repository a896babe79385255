"""Put the findings of an audit of a table into sentences."""

import re

import pandas as pd

from dlqa_core.metrics.group_fairness import (
    LARGE_DIFFERENCE,
    ODDS_DIFFERENCE,
    OUTPUT_DIFFERENCE,
    PARITY_DIFFERENCE,
    PARITY_RATIO,
    SMALL_RATIO,
    worst_gap,
)
from sweeps.single_model.results import Audit

_MOST_PROXIES_NAMED = 3
_RIGHT_ROWS = {"true_positive_rate": "positive", "false_positive_rate": "negative"}


def findings(result: Audit) -> list[str]:
    """Return the main findings. Doubts come first, and then any large gap between groups."""
    doubts = [f"dlqa cannot vouch for these figures. {doubt}" for doubt in result.doubts]
    between, within = [*on_groups(result), *on_proxies(result)], [*on_twins(result), *on_searches(result)]
    return [*doubts, *between, *within] if has_large_gap(result) else [*doubts, *within, *between]


def other_notes(result: Audit) -> list[str]:
    """Return the notes that the findings do not give already."""
    return [note for note in result.notes if note not in result.doubts]


def summary(result: Audit) -> str:
    """Say in plain words, how the model treats the groups."""
    found = []
    if has_large_gap(result):
        found.append(f"Its results differ widely between groups. {on_groups(result)[0].partition(': ')[0]}.")
    if result.discriminated_rows:
        found.append("It treats some rows differently when only their sensitive values change.")
    elif result.idis or result.input_space_percent:
        found.append("It treats some made-up rows differently when only their sensitive values change.")
    return " ".join(found) or "No unequal treatment stood out in these tests, which is no proof of fairness."


def has_large_gap(result: Audit) -> bool:
    return any(is_large for is_large, _ in _group_findings(result))


def on_groups(result: Audit) -> list[str]:
    return [readable(text) for _, text in sorted(_group_findings(result), key=lambda each: not each[0])]


def _group_findings(result: Audit) -> list[tuple[bool, str]]:
    """Return a sentence on the worst gap of each kind, with whether that gap is large."""
    gaps, found = result.group_gaps, []
    if (gap := worst_gap(gaps, OUTPUT_DIFFERENCE)) is not None and result.tolerance is not None:
        lowest, highest = _rates(result, gap)
        text = (
            f"The model's mean output is {lowest:,.4g} for {gap['lowest']} and {highest:,.4g} for {gap['highest']}: "
            f"a difference of {_with_interval(gap)}."
        )
        found.append((gap["value"] > result.tolerance and gap["low"] > 0, text))
    if (gap := worst_gap(gaps, PARITY_RATIO)) is not None:
        lowest, highest = _rates(result, gap)
        text = (
            f"The model predicts {_positive(result)} for {lowest:.1%} of {gap['lowest']} and {highest:.1%} of "
            f"{gap['highest']}: a demographic parity ratio of {_with_interval(gap)}."
        )
        is_large = gap["value"] < SMALL_RATIO or getattr(result, PARITY_DIFFERENCE) > LARGE_DIFFERENCE
        found.append((is_large, text + _caveats(gap, is_large and gap["high"] >= 1)))
    if (gap := worst_gap(gaps, ODDS_DIFFERENCE)) is not None:
        lowest, highest = _rates(result, gap)
        text = (
            f"Among rows whose label is {_RIGHT_ROWS[gap['rate']]}, the model predicts {_positive(result)} for "
            f"{lowest:.1%} of "
            f"{gap['lowest']} and {highest:.1%} of {gap['highest']}: an equalized odds difference of "
            f"{_with_interval(gap)}."
        )
        is_large = gap["value"] > LARGE_DIFFERENCE
        found.append((is_large, text + _caveats(gap, is_large and gap["low"] <= 0)))
    found += [(True, text) for text in _on_small_groups(result)]
    if (gap := worst_gap(gaps, "mean_absolute_error_difference")) is not None:
        lowest, highest = _rates(result, gap)
        text = f"{lowest:,.4g} for {gap['lowest']} and {highest:,.4g} for {gap['highest']}"
        found.append((False, f"The model's mean absolute error is {text}."))
    return found


def _on_small_groups(result: Audit) -> list[str]:
    """Name the clearest gap, if any, between a group that the gates leave out as too small and one that they keep."""
    rates, found = result.group_rates[result.group_rates["rate"] == "selection_rate"], []
    for _, own in rates.groupby("by", sort=False):
        small, large = own[own["too_small"]], own[~own["too_small"]]
        if len(small) and len(large) > 1:
            lowest, highest = small.loc[small["high"].idxmin()], large.loc[large["low"].idxmax()]
            if lowest["high"] < SMALL_RATIO * highest["low"] and lowest["value"] < large["value"].min():
                found.append(
                    f"The model predicts {_positive(result)} for {lowest['value']:.1%} of {lowest['group']} and "
                    f"{highest['value']:.1%} of {highest['group']}: a clear gap, although with {lowest['rows']} rows "
                    "the first is too small for the gates."
                )
    return found[:1]


def readable(text: str) -> str:
    """Return the text with a group such as `age=>21`, which is over 21, written as `age > 21`."""
    return re.sub(r"=(<=|>)(?=[-\d])", r" \1 ", text)


def _positive(result: Audit) -> str:
    label, positive = result.provenance["label"], result.provenance["positive"]
    if label is None:
        return f"the class {positive}"
    return f"{label} {positive}" if positive.startswith(("<", ">")) else f"{label} = {positive}"


def _rates(result: Audit, gap: "pd.Series") -> list[float]:
    rates = result.group_rates
    own = rates[(rates["by"] == gap["by"]) & (rates["rate"] == gap["rate"])].set_index("group")["value"]
    return [own[gap["lowest"]], own[gap["highest"]]]


def _with_interval(gap: "pd.Series") -> str:
    interval = "" if pd.isna(gap["high"]) else f" (95% interval: {gap['low']:,.3g} to {gap['high']:,.3g})"
    return f"{gap['value']:,.3g}{interval}"


def _caveats(gap: "pd.Series", may_be_chance: bool) -> str:
    text = " With so few rows, that may be chance." if may_be_chance else ""
    if gap["note"]:
        text += f" {gap['note'][0].upper()}{gap['note'][1:]}."
    return text


def on_proxies(result: Audit) -> list[str]:
    """Name the strongest proxies for each sensitive column that has any."""
    found = []
    for by, own in result.proxies.groupby("by", sort=False):
        first, *others = own.head(_MOST_PROXIES_NAMED).to_dict("records")
        more = ", ".join(f"{each['column']} ({each['share_of_gap']:.0%})" for each in others)
        found.append(
            f"The strongest proxy for {by} is the column {first['column']}: {first['share_of_gap']:.0%} of the gap "
            f"between {first['lowest']} and {first['highest']} goes when its values are shuffled across the two."
            + (f" Next: {more}." if more else "")
        )
    if (
        not found
        and has_large_gap(result)
        and not any(each.startswith("Proxies were not") for each in result.not_tested)
    ):
        found.append("No single other column was found to carry that gap, though several together may.")
    return list(map(readable, found))


def on_twins(result: Audit) -> list[str]:
    """Say how many real rows are treated differently from their twins."""
    if result.withheld == result.sensitive:
        return [f"The model does not get {' or '.join(result.withheld)}, so no prediction changes with that alone."]
    change = "get another prediction" if result.tolerance is None else f"move by more than {result.tolerance:g}"
    text = (
        f"{result.discriminated_rows:,} of {result.tested_rows:,} real rows ({result.discriminated_percent:.3g}%) "
        f"{change} when only their sensitive columns change."
    )
    if result.tolerance is not None:
        text += (
            f" The output moves by {result.mean_change:,.4g} on average, and by {result.largest_change:,.4g} at most."
        )
    return [text]


def on_searches(result: Audit) -> list[str]:
    found = []
    if result.input_space_draws and result.input_space_interval:
        low, high = result.input_space_interval
        found.append(
            f"The same holds for {result.input_space_percent:.3g}% of all possible rows, made by combining the "
            f"columns' values (95% interval: {low:.3g}% to {high:.3g}%, from {result.input_space_draws:,} random ones)."
        )
    if len(result.generators):
        tries = result.generators["checks"].sum()
        text = f"A search among made-up rows found {result.idis:,} distinct such rows in {tries:,} tries."
        if result.idis and result.natural_idis is not None:
            text += (
                f" Counting only those like a real row and clearly unlike each other leaves {result.natural_idis:,}."
            )
        found.append(text)
    return found


def next_steps(result: Audit) -> list[str]:
    """Suggest what to do about what was found, and about what was not tested."""
    steps = ["Settle the doubts in the findings first, and run the audit again."] if result.doubts else []
    if len(result.proxies):
        steps.append(
            f"Decide whether the column {result.proxies['column'].iloc[0]} is a legitimate ground for this decision. "
            "If it is not, train the model without it, and audit again: another column may take its place."
        )
    elif has_large_gap(result) and any(each.startswith("Proxies were not") for each in result.not_tested):
        steps.append("Allow more queries, beyond the real rows, to learn which columns carry the gap.")
    if has_large_gap(result):
        steps.append("Look at whether the labels hold the same gap, and at how the training rows were collected.")
    if result.discriminated_rows or result.idis:
        steps.append(
            "To end the direct effect of the sensitive values, keep them from the model, or train it on twins with "
            "equal labels, as dlqa enhance does for a PyTorch module."
        )
    if result.group_rates["too_small"].any():
        steps.append("Collect more rows for the groups that are too small to judge.")
    if not result.gates:
        steps.append("Agree on limits, and set them as gates, such as --min-parity-ratio 0.8.")
    return [*steps, "Run the audit again whenever the model or its data changes."]
