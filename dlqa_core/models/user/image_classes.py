"""Match the classes of some images with a model's outputs, which may be more, and in another order."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.models.output_parts import Part
from dlqa_core.models.user.interpreting import Interpretation, interpret
from dlqa_core.models.user.labels import Labels, balanced_accuracy, is_clearly_better
from dlqa_core.models.user.outputs import as_array, classes_of

_MOST_WORDS_SHOWN = 20
_GIVE_CLASSES = "Name each folder by the number of its output, or name all the outputs with --classes."


@dataclass(frozen=True)
class ClassPlacement:
    """A placement gives each class of the images its place among the model's `count` outputs."""

    places: Mapping[str, int]
    count: int
    # It completes the sentence "The classes were taken ...".
    how: str

    @property
    def words(self) -> tuple[str, ...]:
        """Name every output. One that no class of the images belongs to goes by its number."""
        named = {place: word for word, place in self.places.items()}
        numbers = (f"output {each}" if str(each) in self.places else str(each) for each in range(self.count))
        return tuple(named.get(place, number) for place, number in enumerate(numbers))

    def of(self, truth: NDArray[np.str_]) -> NDArray[np.int64]:
        distinct, index = np.unique(truth, return_inverse=True)
        return np.array([self.places[word] for word in distinct], dtype=np.int64)[index]


@dataclass(frozen=True)
class ImageClasses:
    """These are the classes of some images as their source names and orders them, and the user's order, if any."""

    words: tuple[str, ...]
    # Those of which there is no image.
    empty: frozenset[str] = frozenset()
    told: Sequence[object] | None = None

    @property
    def present(self) -> list[str]:
        return [word for word in self.words if word not in self.empty]


@dataclass(frozen=True)
class _PlacedPart:
    """A placed part is one of a model's outputs with its best placement, and how well that fits the labels."""

    placement: ClassPlacement
    accuracy: float
    notes: list[str]
    doubts: list[str]


def interpret_image_outputs(
    parts: Mapping[Part, Tensor], classes: ImageClasses, truth: NDArray[np.str_], form: str | None
) -> tuple[Interpretation, ClassPlacement]:
    """Choose how to read a model from the `parts` of its outputs for some images, whose classes `truth` names."""
    placed: dict[Part, _PlacedPart] = {}
    refusals = []
    for part in ["logits"] if "logits" in parts else parts:
        try:
            placed[part] = _place(*_predictions(parts[part], classes, form), classes, truth)
        except InputError as refusal:
            refusals.append(refusal)
    if not placed:
        raise refusals[-1]
    # Features fit any labels once their places are guessed, and may fit a few by chance.
    best = max(
        placed.values(),
        key=lambda each: (each.placement.how != "", each.accuracy, each.placement.count == len(classes.words)),
    )
    words = best.placement.words
    # Of equally accurate parts the first is read, and probabilities round away what an attack follows.
    in_order = sorted(placed, key=lambda part: bool(((parts[part] >= 0) & (parts[part] <= 1)).all()))
    alike = {part: parts[part] for part in in_order if placed[part].placement.count == len(words)}
    found = interpret(alike, Labels(words, (1,)), form, classes=words, truth=best.placement.of(truth))
    if len(parts) > len(alike) == 1:
        name = f"output {found.part + 1}" if isinstance(found.part, int) else f"its {found.part!r}"
        found.notes.append(f"The model returns a tuple or dict of {len(parts)}, and {name} was read.")
    return dataclasses.replace(found, notes=found.notes + best.notes, doubts=best.doubts + found.doubts), best.placement


def _predictions(outputs: Tensor, classes: ImageClasses, form: str | None) -> tuple[NDArray[np.int64], int]:
    """Return the output that each image gets, and the number of outputs."""
    values = as_array(outputs)
    if values.ndim == 2:
        return classes_of(values.double()), values.shape[1]
    values = values.double()
    are_whole = bool(((values % 1 == 0) & (values >= 0)).all())
    if form == "classes" or (form is None and are_whole):
        if not are_whole or values.max() >= np.iinfo(np.int16).max:
            raise InputError("A model that predicts classes must number them from 0.")
        return values.long().cpu().numpy(), max(2, len(classes.told or classes.words), int(values.max()) + 1)
    binary = interpret({None: outputs}, Labels(("0", "1"), (1,)), form)
    return binary.predicted, 2


def _place(predicted: NDArray[np.int64], count: int, classes: ImageClasses, truth: NDArray[np.str_]) -> _PlacedPart:
    """Take the likeliest of the usual placements, or another that is clearly more accurate."""
    usual = [_as_told(classes, count)] if classes.told is not None else _usual_placements(classes, count)
    if not usual:
        return _guessed(predicted, count, classes, truth)
    expected = usual[0].of(truth)
    # Each placement's predictions, as far as they are right, in the terms of the first.
    hits = [np.where(predicted == each.of(truth), expected, -2) for each in usual]
    accuracies = [balanced_accuracy(each, expected) for each in hits]
    best = int(np.argmax(accuracies))
    chosen = best if is_clearly_better(hits[best], hits[0], expected) else 0
    placement = usual[chosen]
    notes: list[str] = []
    doubts: list[str] = []
    if len(usual) > 1:
        rival = max((at for at in range(len(usual)) if at != chosen), key=accuracies.__getitem__)
        sentence = (
            f"The classes were taken {placement.how}, where the model gets {accuracies[chosen]:.0%} right. Taken "
            f"{usual[rival].how}, it gets {accuracies[rival]:.0%}. --classes gives the order."
        )
        (notes if chosen == best else doubts).append(sentence)
    if count > len(classes.present):
        notes.append(f"The images are of {len(classes.present):,} of the model's {count:,} classes.")
    return _PlacedPart(placement, accuracies[chosen], notes, doubts)


def _as_told(classes: ImageClasses, count: int) -> ClassPlacement:
    told = tuple(str(each).strip() for each in classes.told or ())
    if not len(set(told)) == len(told) == count:
        raise InputError(f"The model has {count:,} classes, so --classes must name as many different ones.")
    labels = Labels(told, ())
    places: dict[str, int] = {}
    for word in classes.present:
        if (found := labels.positions([word])) is None or found[0] in places.values():
            raise InputError(f"--classes does not name {word!r}, which is a class of the images.")
        places[word] = found[0]
    others = {word: place for place, word in enumerate(told) if place not in places.values()}
    return ClassPlacement(others | places, count, "as --classes names them")


def _usual_placements(classes: ImageClasses, count: int) -> list[ClassPlacement]:
    """Return the different ways in which a model with `count` outputs may have been trained, the likeliest first."""
    found = []

    def add(order: Sequence[str], how: str) -> None:
        found.append(ClassPlacement({word: place for place, word in enumerate(order)}, count, how))

    for words in (classes.words, classes.present):
        if len(words) == count:
            as_text, as_numbers = sorted(words), sorted(words, key=_with_numbers)
            if list(words) not in (as_text, as_numbers):
                add(words, "in the data's own order")
            for order in sorted((as_text, as_numbers), key=lambda each: each != list(words)):
                add(order, "in numeric order" if order is as_numbers else "in torchvision's order, sorted as text")
    if all(word.isdecimal() and int(word) < count for word in classes.present):
        numbers = {word: int(word) for word in classes.present}
        if len(set(numbers.values())) == len(numbers):
            found.append(ClassPlacement(numbers, count, "in numeric order, each name being its output's number"))
        in_text_order = {word: place for place, word in enumerate(sorted(map(str, range(count))))}
        if all(word in in_text_order for word in numbers):
            places = {word: in_text_order[word] for word in numbers}
            found.append(ClassPlacement(places, count, "in torchvision's order, sorted as text"))
    distinct: dict[tuple[int, ...], ClassPlacement] = {}
    for each in found:
        distinct.setdefault(tuple(each.places[word] for word in classes.present), each)
    return list(distinct.values())


def _with_numbers(word: str) -> list[object]:
    """Return a key by which `class2` sorts before `class10`."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d+)", word))]


def _guessed(predicted: NDArray[np.int64], count: int, classes: ImageClasses, truth: NDArray[np.str_]) -> _PlacedPart:
    """Place each class at the output that most of its images get, if that leaves no two at one place."""
    words, places = classes.present, {}
    for word in words:
        votes = np.bincount(predicted[truth == word], minlength=count)
        if 2 * votes.max() > votes.sum():
            places[word] = int(votes.argmax())
    if len(set(places.values())) < len(words):
        advice = f" {_GIVE_CLASSES}" if count > len(words) else ""
        shown = ", ".join(words[:_MOST_WORDS_SHOWN])
        raise InputError(f"The model has {count:,} classes, but the images have {len(words):,}: {shown}.{advice}")
    placement = ClassPlacement(places, count, "")
    shown = ", ".join(f"{word} is {place}" for word, place in list(places.items())[:_MOST_WORDS_SHOWN])
    doubt = (
        f"The model has {count:,} classes and the images have {len(words):,}, so each was taken for the output that "
        f"most of its images get ({shown}). That flatters a model which gets a whole class wrong. {_GIVE_CLASSES}"
    )
    return _PlacedPart(placement, balanced_accuracy(predicted, placement.of(truth)), [], [doubt])
