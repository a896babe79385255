"""Put measures, differences and terms into the plain words of a report's first screen."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from analysis.results.wording import counted


class Phrases(NamedTuple):
    """The phrases of a measure say what the better method does, what follows a figure, and what a change means."""

    better: str
    unit: str
    lower: str
    higher: str
    # By what a value is multiplied before it is shown.
    scale: float = 1


def _of_discrimination(unit: str) -> Phrases:
    less, more = (f"the tests find {each} discrimination" for each in ("less", "more"))
    return Phrases("finds more discrimination", unit, less, more)


def _of_failures(unit: str, scale: float = 1) -> Phrases:
    return Phrases("finds more failures", unit, "the tests find fewer failures", "the tests find more failures", scale)


def _of_retraining(unit: str) -> Phrases:
    return Phrases(
        "leaves fewer failures", unit, "retraining leaves more failures", "retraining leaves fewer failures", 100
    )


_PHRASES = {
    "natural_per_1000_queries": _of_discrimination("realistic discriminatory inputs per 1,000 model queries"),
    "idis": _of_discrimination("distinct discriminatory inputs in a run"),
    "idi_percent": _of_discrimination("discriminatory inputs per 100 checked"),
    "failures": _of_failures("failures in a run"),
    "familiar_failures": _of_failures("failures on inputs like the training data"),
    "failures_per_budget": _of_failures("failures per 100 labelled inputs", 100),
    "adaptive_quality": _of_retraining("inputs per 100 that withstand a fresh search"),
    "static_quality": _of_retraining("old failures mended per 100"),
    "robust_accuracy": Phrases(
        "leaves fewer inputs right",
        "inputs per 100 that stay right",
        "the models are less robust",
        "the models are more robust",
        100,
    ),
    "apfd_normalised": Phrases(
        "finds the faults sooner", "in normalised APFD", "faults are found later", "faults are found sooner"
    ),
    "auroc": Phrases(
        "tells outliers apart better", "in AUROC", "outliers are harder to tell", "outliers are easier to tell"
    ),
    "demographic_parity_difference": Phrases(
        "treats groups more alike",
        "points of demographic parity difference",
        "the groups are treated more alike",
        "the groups are treated less alike",
        100,
    ),
}

_TERMS = {
    "discrimination": "a prediction that changes when only a sensitive attribute does",
    "discriminatory inputs": "those whose prediction changes when only a sensitive attribute does",
    "realistic discriminatory inputs": "like real rows, and not near-duplicates",
    "generators": "methods that search for such failures",
    "the control random": "blind guessing of inputs",
    "adf": "which follows the model's gradients",
    "eidig": "which follows the model's gradients, with momentum",
    "aequitas": "which takes random steps from earlier finds",
    "contexts": "ways of training",
    "robustness": "staying right when an image is changed slightly",
    "epsilon": "the largest change of a pixel, as a share of its range",
    "normalised APFD": "1 if all faults come first, and 0.5 for a random order",
    "AUROC": "1 if outliers are told apart without error, and 0.5 for guessing",
    "demographic parity difference": "the widest gap between the groups' rates of positive predictions",
    "equalized odds difference": "the widest gap between the groups' error rates",
    "IDI %": "the percentage of the checked inputs whose prediction changes with a sensitive attribute alone",
    "Pareto front": "the settings that no other beats on every measure",
}
_CONTEXTS = {
    "baseline": "the sensitive groups are alike in size and labels",
    "observed": "the training data as it is",
    "hyperparameters": "other learning rates, sizes and the like",
    "selection_bias": "some sensitive groups are made rarer in the training data",
    "label_bias": "the training labels are skewed between the sensitive groups",
    "shared_rates": "the training labels are skewed alike in all sensitive groups",
}


def phrases_of(measure: str, title: str, higher_is_better: bool = True) -> Phrases:
    better = f"has a {'higher' if higher_is_better else 'lower'} {title}"
    return _PHRASES.get(measure, Phrases(better, "", f"{title} is lower", f"{title} is higher"))


def number_format(*sizes: float) -> Callable[[float], str]:
    """Return a function that writes numbers with enough decimals for two digits of the smallest size."""
    smallest = min((abs(each) for each in sizes if each and math.isfinite(each)), default=1)
    smallest = max([smallest, *(abs(each) / 1000 for each in sizes[:1] if math.isfinite(each))])
    decimals = min(6, max(0, 1 - math.floor(math.log10(smallest))))
    return lambda value: f"{value:z,.{decimals}f}"


def told_mean(mean: float, margin: float, models: int, phrases: Phrases) -> str:
    """Return a mean with its unit, its interval and the count of its models."""
    mean, margin = mean * phrases.scale, margin * phrases.scale
    number = number_format(mean, margin)
    interval = f"95% interval {number(mean - margin)} to {number(mean + margin)}" if margin > 0 else "no interval"
    return f"{number(mean)} {phrases.unit}".strip() + f" ({interval}; {counted(models, 'model')})"


def told_gap(first: float, second: float, low: float, high: float, models: str, phrases: Phrases) -> str:
    """Return two means with their unit, and their difference with its interval and the words for its models."""
    first, second, low, high = (each * phrases.scale for each in (first, second, low, high))
    number = number_format(max(abs(first - second), 0 if math.isnan(low) else high - low), first, second)
    interval = "no interval" if math.isnan(low) else f"95% interval {number(low)} to {number(high)}"
    means = f"{number(first)} against {number(second)} {phrases.unit}".strip()
    return f"{means} (difference {number(first - second)}, {interval}; {models})"


def spelt_out(sentences: Iterable[str], contexts: Mapping[str, str]) -> list[str]:
    """Explain each term in brackets at its first use. `contexts` gives the kind of context of each alias."""
    terms = {rf"(?i)\b{re.escape(term)}(?![\w(])": meaning for term, meaning in _TERMS.items()}
    for alias in (each for each in contexts if contexts[each] in _CONTEXTS):
        terms[rf"(?<=[Uu]nder ){re.escape(alias)}(?![\w(])"] = _CONTEXTS[contexts[alias]]
    told, explained = [], set[str]()
    for sentence in sentences:
        found = {pattern: match.end() for pattern in terms if (match := re.search(pattern, sentence))}
        for pattern in sorted(found.keys() - explained, key=found.__getitem__, reverse=True):
            is_implied = r"\bdiscriminatory" in pattern and any(
                "discrimination" in each for each in (*explained, *found)
            )
            if not is_implied:
                sentence = f"{sentence[: found[pattern]]} ({terms[pattern]}){sentence[found[pattern] :]}"
        explained |= found.keys()
        told.append(sentence.replace(") (", "; "))
    return told
