"""The true labels show which reading of a model's inputs or outputs is the right one."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dlqa_core.base.errors import InputError, at
from dlqa_core.data.names import match_name, spelling
from dlqa_core.data.threshold import Threshold

UNLABELLED = -1
_FALSE_AND_TRUE = [["0", "1"], ["false", "true"], ["-1", "1"]]
# Chance alone passes this many standard errors about one time in 160.
_CLEAR_LEAD = 2.5


def _key(value: object) -> str:
    text = spelling(value).strip().casefold()
    with contextlib.suppress(ValueError):
        return spelling(float(text))
    return text


def is_false_and_true(values: Sequence[object]) -> bool:
    """Return whether the values are a pair such as 0 and 1, in that order."""
    return list(map(_key, values)) in _FALSE_AND_TRUE


@dataclass(frozen=True)
class Labels:
    """Labels hold the label's values in sorted order, and the positions of the positive ones."""

    words: tuple[str, ...]
    positives: tuple[int, ...]
    # Further orders in which a model's outputs may stand, such as that of an ordered category.
    other_orders: tuple[tuple[int, ...], ...] = ()
    # The rule that says which are positive, if the user gave one.
    threshold: Threshold | None = None

    @classmethod
    def of_threshold(cls, threshold: Threshold) -> Self:
        return cls((str(threshold.opposite), str(threshold)), (1,), threshold=threshold)

    @property
    def sides(self) -> tuple[str, str]:
        """Return the names of the negative class and of the positive one."""
        if self.threshold:
            return str(self.threshold.opposite), str(self.threshold)
        positive = " or ".join(self.words[each] for each in self.positives)
        others = [word for position, word in enumerate(self.words) if position not in self.positives]
        return others[0] if len(others) == 1 else f"not {positive}", positive

    def positions(self, values: Sequence[object]) -> list[int] | None:
        """Return each value's position among the labels, or None unless every value is a label."""
        loosely = {_key(word): position for position, word in enumerate(self.words)}
        exactly = {word: position for position, word in enumerate(self.words)}
        found = [exactly.get(spelling(value), loosely.get(_key(value), UNLABELLED)) for value in values]
        return None if UNLABELLED in found else found

    def as_classes(self, positions: NDArray[Any], class_count: int) -> NDArray[np.int64]:
        """Turn positions among the labels into a model's classes. Of two classes, 1 is the positive one."""
        if class_count > 2:
            return positions
        return np.where(positions == UNLABELLED, UNLABELLED, np.isin(positions, self.positives))


def labels_with(values: Sequence[object], positives: Sequence[object], name: str = "the model's classes") -> Labels:
    """Return labels of these distinct values. With no `positives`, only a pair such as 0 and 1 has a positive one."""
    labels = Labels(tuple(map(spelling, values)), ())
    if not positives and not is_false_and_true(sorted(labels.words)):
        shown = ", ".join(labels.words[:10]) + (", ..." if len(values) > 10 else "")
        raise InputError(f"Say with --positive which of {name} is the positive class: {shown}.")
    chosen = set()
    for value in positives or [max(labels.words)]:
        with at("positive"):
            found = labels.positions([value])
            chosen.add(
                found[0] if found else labels.words.index(match_name(f"value of {name}", spelling(value), labels.words))
            )
    if len(chosen) == len(values):
        raise InputError(f"Some values of {name} must be positive, and some not.", "positive")
    return Labels(labels.words, tuple(sorted(chosen)))


def _weights(truth: NDArray[Any]) -> NDArray[np.float64]:
    """Weigh the rows so that every class counts alike, and an unlabelled row not at all."""
    _, index, counts = np.unique(truth, return_inverse=True, return_counts=True)
    weights = np.where(truth == UNLABELLED, 0, 1 / counts[index])
    return weights / (weights.sum() or 1)


def balanced_accuracy(predicted: NDArray[Any], truth: NDArray[Any]) -> float:
    return float(_weights(truth) @ (predicted == truth))


def is_clearly_better(first: NDArray[Any], second: NDArray[Any], truth: NDArray[Any]) -> bool:
    """Return whether the first predictions have a higher balanced accuracy than the second, beyond chance."""
    gains = _weights(truth) * ((first == truth).astype(int) - (second == truth))
    return bool(gains.sum() > _CLEAR_LEAD * np.sqrt(gains @ gains))
