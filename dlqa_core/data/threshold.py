"""A threshold is a rule such as `>=70`, which says which values of a numeric label are positive."""

import re
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from dlqa_core.base.errors import InputError
from dlqa_core.data.names import spelling

_RULE = re.compile(r"\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
_OPPOSITES = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}


@dataclass(frozen=True)
class Threshold:
    """A threshold compares a number with its `value`, by one of >, >=, < and <=."""

    operator: str
    value: float

    @classmethod
    def parse(cls, text: object) -> Self | None:
        """Return the threshold that the text spells, or None."""
        match = _RULE.fullmatch(text.replace("≥", ">=").replace("≤", "<=")) if isinstance(text, str) else None
        return cls(match[1], float(match[2])) if match else None

    @classmethod
    def for_label(cls, labels: pd.Series, positive: object) -> Self | None:
        """Return the threshold that `positive` spells, or None. A value that occurs among the labels is literal."""
        threshold = cls.parse(positive)
        if threshold is None:
            return None
        distinct = pd.Series(labels.dropna().unique().tolist(), dtype=object)
        if str(positive).strip() in {spelling(each).strip() for each in distinct}:
            return None
        numbers = pd.to_numeric(distinct, errors="coerce")
        if numbers.hasnans:
            example = distinct[numbers.isna()].iloc[0]
            raise InputError(f"The rule {positive!r} is for numbers, but {labels.name} holds {example!r}.", "positive")
        if threshold.holds(numbers).nunique() < 2:
            raise InputError(
                f"{labels.name} runs from {numbers.min():g} to {numbers.max():g}, so the rule {positive!r} does not "
                "divide it.",
                "positive",
            )
        return threshold

    @property
    def sign(self) -> int:
        """Return 1 if the large values are positive, and -1 if the small ones are."""
        return 1 if self.operator.startswith(">") else -1

    @property
    def opposite(self) -> "Threshold":
        return Threshold(_OPPOSITES[self.operator], self.value)

    def holds(self, numbers: Any) -> Any:
        margins = self.sign * (numbers - self.value)
        return margins >= 0 if self.operator.endswith("=") else margins > 0

    def __str__(self) -> str:
        return f"{self.operator}{self.value:.15g}"
