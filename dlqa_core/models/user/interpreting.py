"""Work out what a classifier's outputs mean: which part holds them, in what form, and in what order of classes."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.errors import InputError, unknown
from dlqa_core.models.output_parts import Part
from dlqa_core.models.user.labels import UNLABELLED, Labels, balanced_accuracy, is_clearly_better, is_false_and_true
from dlqa_core.models.user.outputs import FORMS, ROUNDING, ClassOutputReader, as_array, as_tensor, classes_of

_MOST_WORDS_SHOWN = 20


@dataclass
class Interpretation:
    """An interpretation says which part of a model's outputs is read, and how."""

    part: Part
    reader: ClassOutputReader
    # The classes that it reads for the rows that were tried.
    predicted: NDArray[np.int64]
    notes: list[str] = field(default_factory=list)
    # Reasons to think that it may be wrong.
    doubts: list[str] = field(default_factory=list)


def interpret(
    parts: Mapping[Part, Any],
    labels: Labels,
    form: str | None,
    *,
    names: Sequence[object] | None = None,
    classes: Sequence[object] | None = None,
    truth: NDArray[Any] | None = None,
) -> Interpretation:
    """Choose how to read a classifier, from the `parts` of its outputs for some real rows.

    `names` are the classes of its outputs as the model gives them, and `classes` as the user does. `truth` has the
    rows' positions among the labels. Where conventions differ, it decides; without it, the first convention is taken.
    """
    if form is not None and form not in FORMS:
        raise unknown("form of outputs", form, FORMS)
    found, refusals = [], []
    for part in ["logits"] if "logits" in parts else parts:
        try:
            found.append(_interpret_part(part, parts[part], labels, form, names, classes, truth))
        except InputError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    chosen = _most_accurate_part(found, truth)
    if len(parts) > 1:
        chosen.notes.insert(
            0, f"The model returns a tuple or dict of {len(parts)}, and {_named(chosen.part)} was read."
        )
    return chosen


def _named(part: Part) -> str:
    return f"output {part + 1}" if isinstance(part, int) else f"its {part!r}"


def _most_accurate_part(found: list[Interpretation], truth: NDArray[Any] | None) -> Interpretation:
    if truth is None or len(found) == 1:
        return found[0]
    expected = found[0].reader.labels.as_classes(truth, min(each.reader.class_count for each in found))
    # Among equals, scores say more than predicted classes.
    best = max(found, key=lambda each: (balanced_accuracy(each.predicted, expected), each.reader.form != "classes"))
    rivals = [each for each in found if (each.predicted != best.predicted).any()]
    if close := [each for each in rivals if not is_clearly_better(best.predicted, each.predicted, expected)]:
        best.doubts.append(
            f"Of the model's tuple of outputs, {_named(close[0].part)} fits the labels about as well as "
            f"{_named(best.part)}, which was read. Wrap the model so that it returns only its logits."
        )
    return best


def _interpret_part(
    part: Part,
    outputs: Any,
    labels: Labels,
    form: str | None,
    names: Sequence[object] | None,
    classes: Sequence[object] | None,
    truth: NDArray[Any] | None,
) -> Interpretation:
    values = as_array(outputs)
    form = form or _guess_form_with_threshold(values, labels, truth)
    if isinstance(outputs, pd.DataFrame) and values.ndim == 2 and labels.positions(list(outputs.columns)):
        names = list(outputs.columns)
    if form == "estimates":
        readers = [ClassOutputReader(form, labels, 2, (0, 1))]
    elif classes is not None:
        readers = [_reader_as_told(values, form, labels, classes)]
    elif form == "classes":
        readers = _readers_of_predictions(values, labels, truth)
    else:
        readers = _readers_of_scores(values, form, labels, names, truth)
    rows = len(values if truth is None else truth)
    first, *others = (Interpretation(part, each, classes_of(each(values, rows))) for each in readers)
    if first.reader.class_count == 2 < len(labels.words) and not labels.threshold:
        positives = " or ".join(labels.words[each] for each in labels.positives)
        first.notes.append(
            f"The model has two classes and the label has {len(labels.words)} values, so its positive class is taken "
            f"to mean {positives}. --positive can be repeated."
        )
    return first if truth is None else _checked_against_labels(first, others, truth)


def _checked_against_labels(first: Interpretation, others: list[Interpretation], truth: NDArray[Any]) -> Interpretation:
    """Take another order of the classes if it is clearly more accurate, and doubt any order that the labels refute."""
    expected = first.reader.labels.as_classes(truth, first.reader.class_count)
    best = max([first, *others], key=lambda each: balanced_accuracy(each.predicted, expected))
    chosen = first
    if is_clearly_better(best.predicted, first.predicted, expected):
        chosen = dataclasses.replace(best, notes=first.notes)
        chosen.notes.append(
            f"The model's classes were taken to be in the order {_in_words(best.reader, best.reader.order)}, in which "
            "it is clearly more accurate. --classes gives the order."
        )
    chosen.doubts += doubts_on_order(chosen.reader, chosen.predicted, truth)
    return chosen


def doubts_on_order(reader: ClassOutputReader, predicted: NDArray[np.int64], truth: NDArray[Any]) -> list[str]:
    """Doubt the order of the classes, if the predictions would be clearly more accurate in any other."""
    expected = reader.labels.as_classes(truth, reader.class_count)
    relabelling = _best_relabelling(predicted, expected, reader.class_count)
    if not is_clearly_better(relabelling[predicted], predicted, expected):
        return []
    order = relabelling[list(reader.order or range(len(relabelling)))].tolist()
    how_bad = "worse than chance" if reader.class_count == 2 else "badly"
    return [
        f"The model does {how_bad}, and would do clearly better if its classes were in the order "
        f"{_in_words(reader, order)}. Check which class each output is about, and give --classes."
    ]


def _best_relabelling(predicted: NDArray[Any], expected: NDArray[Any], count: int) -> NDArray[np.int64]:
    """Return, for each predicted class, the class that it would best stand for if no two may stand for the same."""
    from scipy.optimize import linear_sum_assignment

    # Of thousands of classes, only those that occur need a row and a column.
    is_known = expected != UNLABELLED
    seen, pairs = np.unique([predicted[is_known], expected[is_known]], return_inverse=True)
    confusion, relabelling = np.zeros((len(seen), len(seen))), np.arange(count)
    np.add.at(confusion, tuple(pairs.reshape(2, -1)), 1)
    recalls = confusion / confusion.sum(axis=0).clip(min=1)
    # The small bonus leaves a class that never occurs where it is.
    relabelling[seen] = seen[linear_sum_assignment(recalls + 1e-9 * np.eye(len(seen)), maximize=True)[1]]
    return relabelling


def _in_words(reader: ClassOutputReader, order: Sequence[int] | None) -> str:
    labels, words = reader.labels, list(reader.labels.words)
    if reader.class_count == 2:
        sides = labels.as_classes(np.arange(len(words)), 2)
        words = [" or ".join(np.array(words)[sides == side]) for side in (0, 1)]
    shown = [words[each] for each in order or range(len(words))]
    return ", ".join(shown[:_MOST_WORDS_SHOWN]) + (", ..." if len(shown) > _MOST_WORDS_SHOWN else "")


def _guess_form_with_threshold(values: Any, labels: Labels, truth: NDArray[Any] | None) -> str:
    """Guess the form. Under a threshold, numbers may be estimates of the label, if that fits the labels best."""
    form = _guess_form(values, labels)
    if labels.threshold is None or values.ndim > 1 or any(isinstance(each, str) for each in _distinct(values)):
        return form
    if truth is None or (truth == UNLABELLED).all():
        return "estimates"
    if form == "classes":
        is_known = labels.positions(_distinct(values)) or _are_numbers_below(_distinct(values), len(labels.words))
        return form if is_known else "estimates"
    numbers, expected = as_tensor(values).cpu().double().numpy(), labels.as_classes(truth, 2)
    as_estimates = balanced_accuracy(labels.threshold.holds(numbers), expected)
    if form == "probabilities":
        return "estimates" if as_estimates > balanced_accuracy(numbers > 0.5, expected) else form
    return "estimates" if as_estimates >= balanced_accuracy(numbers > 0, expected) else form


def _guess_form(values: Any, labels: Labels) -> str:
    is_float = values.is_floating_point() if isinstance(values, Tensor) else values.dtype.kind == "f"
    if not is_float:
        # Several whole numbers a row are votes, or one-hot classes.
        return "classes" if values.ndim == 1 else "logits"
    numbers = as_tensor(values).detach().cpu()
    in_unit_range = bool(((numbers >= -ROUNDING) & (numbers <= 1 + ROUNDING)).all())
    if numbers.ndim == 2:
        return "probabilities" if in_unit_range and (numbers.sum(dim=1) - 1).abs().max() < 0.05 else "logits"
    if in_unit_range:
        return "probabilities"
    return "classes" if labels.positions(numbers.unique().tolist()) else "logits"


def _reader_as_told(values: Any, form: str, labels: Labels, classes: Sequence[object]) -> ClassOutputReader:
    positions = labels.positions(classes)
    if positions is None:
        strange = next(each for each in classes if labels.positions([each]) is None)
        raise unknown("label in --classes", str(strange), labels.words)
    count = values.shape[1] if values.ndim == 2 else 2
    if len(set(positions)) < max(2, len(positions)) or (form != "classes" and count != len(positions)):
        raise InputError(f"The model has {count} classes, so --classes must name as many different labels.")
    if form == "classes" and not _are_numbers_below(_distinct(values), len(positions)):
        return ClassOutputReader(form, labels, len(labels.words), None)
    sides = labels.as_classes(np.array(positions), 2).tolist()
    if sorted(sides) == [0, 1]:
        return ClassOutputReader(form, labels, 2, tuple(sides))
    return ClassOutputReader(form, labels, len(labels.words), tuple(positions))


def _readers_of_scores(
    values: Any, form: str, labels: Labels, names: Sequence[object] | None, truth: NDArray[Any] | None
) -> list[ClassOutputReader]:
    count = values.shape[1] if values.ndim == 2 else 2
    if names is not None and len(names) == count and (positions := labels.positions(list(names))):
        binary = ClassOutputReader(form, labels, 2, (0, 1))
        if is_false_and_true(list(names)) and _means_positive(binary, values, truth):
            return [binary]
        order = labels.as_classes(np.array(positions), len(labels.words))
        return [ClassOutputReader(form, labels, len(labels.words), tuple(order.tolist()))]
    if count not in (2, len(labels.words)):
        raise InputError(
            f"The model gives {count} outputs, but the label has {len(labels.words)} values. "
            "If each output is about one of them, name those with --classes."
        )
    return _by_convention(form, labels, count)


def _readers_of_predictions(values: Any, labels: Labels, truth: NDArray[Any] | None) -> list[ClassOutputReader]:
    distinct, count = _distinct(values), len(labels.words)
    may_be_binary = _are_numbers_below(distinct, 2)
    if labels.positions(distinct) is None:
        if not _are_numbers_below(distinct, count):
            return [ClassOutputReader("classes", labels, count, None)]  # which refuses them, naming the value
        return _by_convention("classes", labels, 2 if may_be_binary else count)
    binary = ClassOutputReader("classes", labels, 2, (0, 1))
    if may_be_binary and _means_positive(binary, values, truth):
        return [binary]
    by_label = ClassOutputReader("classes", labels, count, None)
    return [by_label, *_by_convention("classes", labels, count)] if _are_numbers_below(distinct, count) else [by_label]


def _means_positive(binary: ClassOutputReader, values: Any, truth: NDArray[Any] | None) -> bool:
    """Return whether a predicted 1 means the positive class, although 1 is also one of the label's many values."""
    labels = binary.labels
    if truth is None or len(labels.words) == 2:
        return False
    said = truth[classes_of(binary(values, len(values))) == 1]
    return bool(np.isin(said, labels.positives).sum() > np.isin(said, labels.positions([1]) or []).sum())


def _by_convention(form: str, labels: Labels, count: int) -> list[ClassOutputReader]:
    """Return a reader for each usual order of `count` unnamed classes, with the likeliest first."""
    as_text = sorted(range(len(labels.words)), key=labels.words.__getitem__)
    orders = [tuple(range(len(labels.words))), *labels.other_orders, tuple(as_text)]
    if count == 2:
        by_sides = [tuple(labels.as_classes(np.array(each), 2).tolist()) for each in orders if len(each) == 2]
        # Of labels such as 0 and 1, an output is about the second, whichever the user calls positive.
        orders = by_sides[:1] if is_false_and_true(labels.words) else [(0, 1), *by_sides]
    return [ClassOutputReader(form, labels, count, order) for order in dict.fromkeys(orders)]


def _distinct(values: Any) -> list[Any]:
    return pd.unique(np.asarray(values.cpu() if isinstance(values, Tensor) else values).ravel()).tolist()


def _are_numbers_below(values: list[Any], count: int) -> bool:
    return all(isinstance(each, int | float) and each in range(count) for each in values)
