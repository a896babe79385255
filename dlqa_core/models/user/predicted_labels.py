"""Where the data has no label, a model's classes are known only from the model itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dlqa_core.base.errors import InputError
from dlqa_core.data.names import spelling
from dlqa_core.data.threshold import Threshold
from dlqa_core.models.output_parts import Part
from dlqa_core.models.user.labels import Labels, is_false_and_true, labels_with
from dlqa_core.models.user.outputs import as_array

_MOST_PREDICTED_NUMBERS = 20


@dataclass(frozen=True)
class UnknownLabels:
    """These stand in for the labels until the model has been asked. `positives` are as the user gave them."""

    positives: tuple[object, ...]

    @property
    def threshold(self) -> Threshold | None:
        return Threshold.parse(self.positives[0]) if len(self.positives) == 1 else None

    def of_model(self, parts: Mapping[Part, Any], names: Sequence[object] | None) -> Labels:
        """Return the labels, from the `names` of the model's classes if there are any, and else from its outputs."""
        if len(parts) > 1 and "logits" not in parts:
            raise InputError("With no label to tell them apart, the model must return one array, not several.")
        outputs = parts["logits"] if "logits" in parts else next(iter(parts.values()))
        values = as_array(outputs)
        if self.threshold and names is None and values.ndim == 1 and not isinstance(values[0], str):
            return Labels.of_threshold(self.threshold)
        known: list[Any] = _classes_in(outputs) if names is None else list(names)
        if self.threshold and (
            threshold := Threshold.for_label(pd.Series(known, name="the model's class"), *self.positives)
        ):
            return labels_with(known, [each for each in known if threshold.holds(float(each))])
        is_named = Labels(tuple(map(spelling, known)), ()).positions(self.positives) is not None
        if not is_named and names is None and len(self.positives) == 1 and is_false_and_true(known):
            return labels_with([f"not {self.positives[0]}", self.positives[0]], self.positives)
        if not is_named and len(known) == 1:
            known += self.positives
        return labels_with(known, self.positives)


def _classes_in(outputs: Any) -> list[Any]:
    """Return the classes that the outputs name or predict. Scores are about classes that are numbered from 0."""
    values = as_array(outputs)
    if values.ndim == 2:
        return list(outputs.columns) if isinstance(outputs, pd.DataFrame) else list(range(values.shape[1]))
    distinct = pd.Series(values.tolist()).dropna().drop_duplicates().sort_values()
    if pd.api.types.is_bool_dtype(distinct):
        return [False, True]
    if pd.api.types.is_float_dtype(distinct) and (distinct % 1 != 0).any():
        return [0, 1]
    if pd.api.types.is_numeric_dtype(distinct) and len(distinct) > _MOST_PREDICTED_NUMBERS:
        raise InputError(
            f"The model returns numbers from {distinct.min():g} to {distinct.max():g}. Give --tolerance to audit them, "
            "a rule such as --positive '>=70' to cut them, or --classes if they are classes."
        )
    return [0, 1] if distinct.isin([0, 1]).all() else distinct.tolist()
