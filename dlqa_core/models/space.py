"""Define the values that each hyperparameter may take, and the space that a study explores."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlqa_core.base.errors import InputError, at, require, unknown
from dlqa_core.base.hypercube import latin_hypercube

# A value for every hyperparameter of a model.
Recipe = dict[str, Any]


@dataclass(frozen=True)
class Choices:
    """Choices are a dimension with a list of possible values."""

    values: tuple[Any, ...]

    def at(self, position: float) -> Any:
        """Return the value at a position from 0 to 1."""
        return self.values[min(int(position * len(self.values)), len(self.values) - 1)]

    def nearest(self, value: Any) -> Any:
        """Return the value if it is a choice, and else the nearest number or the first choice."""
        if value not in self.values and all(isinstance(each, int | float) for each in (value, *self.values)):
            return min(self.values, key=lambda each: abs(each - value))
        return value if value in self.values else self.values[0]

    def written(self) -> Any:
        return list(self.values) if len(self.values) > 1 else self.values[0]


@dataclass(frozen=True)
class Range:
    """A range is a dimension from `low` to `high`, both included. It has whole numbers if its ends are whole."""

    low: float
    high: float
    log: bool = False

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int)

    def at(self, position: float) -> float:
        """Return the value at a position from 0 to 1."""
        top = self.high + 1 if self.whole else self.high
        value = self.low * (top / self.low) ** position if self.log else self.low + position * (top - self.low)
        # Rounded, so that a setting's identity does not hang on the last bit of a machine's `pow`.
        return min(max(math.floor(value) if self.whole else float(f"{value:.12g}"), self.low), self.high)

    def nearest(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def written(self) -> Any:
        return {"min": self.low, "max": self.high, "log": self.log}


Dimension = Choices | Range


def spread_over(dimensions: Mapping[str, Dimension], count: int, random: np.random.Generator) -> list[dict[str, Any]]:
    """Return the points of a Latin hypercube, each with a value of every dimension."""
    return [
        {name: dimension.at(position) for (name, dimension), position in zip(dimensions.items(), point, strict=True)}
        for point in latin_hypercube(count, len(dimensions), random).tolist()
    ]


def read_range(name: str, given: Mapping[str, Any], value: Callable[[object], Any], log: bool = False) -> Dimension:
    """Read a dimension from a mapping with `min`, `max` and perhaps `log`.

    `value` checks each end, and gives it its type.
    """
    for key in given:
        if key not in ("min", "max", "log"):
            raise unknown("key", key, ("min", "max", "log"), key)
    if not {"min", "max"} <= given.keys():
        raise InputError(f"A range of {name} needs both min and max.")
    low, high, log = value(given["min"]), value(given["max"]), given.get("log", log)
    require(type(low) in (int, float) and type(high) is type(low), name, "a number to have a range", low)
    require(isinstance(log, bool), "log", "true or false", log)
    require(low <= high, "max", f"at least min ({low})", high)
    require(low > 0 or not log, "min", "above 0 on a log scale (or say `log: false`)", low)
    return Range(low, high, log) if low < high else Choices((low,))


@dataclass(frozen=True)
class Hyperparameter:
    """A hyperparameter is one entry of a recipe, with the values that it may take.

    `default` is its value in an untuned model, `space` is explored, and a study must stay in `legal`. One that
    `is_optional` is in no space and no recipe unless a study gives it, so it changes no other study's identities.
    """

    name: str
    default: Any
    space: Dimension
    legal: Dimension
    is_optional: bool = False

    def value(self, given: object) -> Any:
        """Check that a value is legal, and return it in this hyperparameter's type."""
        legal = self.legal
        if isinstance(legal, Choices):
            if given not in legal.values:
                raise unknown(self.name, given, legal.values)
            return given
        number = isinstance(given, int | float) and not isinstance(given, bool)
        if not (number and legal.low <= given <= legal.high and not (legal.whole and given % 1)):  # type: ignore[operator]
            kind = "whole number" if legal.whole else "number"
            raise InputError(f"{self.name} must be a {kind} from {legal.low:,} to {legal.high:,}, not {given!r}.")
        return type(legal.low)(given)  # type: ignore[arg-type]

    def dimension(self, given: object) -> Dimension:
        """Read a dimension from a value, a list of choices, or a mapping with `min`, `max` and perhaps `log`."""
        if isinstance(given, Mapping) and isinstance(self.legal, Range):
            return read_range(self.name, given, self.value, self.legal.log)
        values = given if isinstance(given, list) else [given]
        if not values:
            raise InputError(f"{self.name} needs at least one choice.")
        return Choices(tuple(dict.fromkeys(map(self.value, values))))


class Space:
    """A space holds a model's hyperparameters, each with the dimension that the study gave it or its default one."""

    def __init__(self, hyperparameters: Sequence[Hyperparameter], given: Mapping[str, Any]) -> None:
        self._hyperparameters = {each.name: each for each in hyperparameters}
        self.dimensions = {
            each.name: each.space for each in hyperparameters if not each.is_optional or each.name in given
        }
        for name, dimension in given.items():
            with at(name):
                self.dimensions[name] = self._named(name).dimension(dimension)

    def _named(self, name: str) -> Hyperparameter:
        if name not in self._hyperparameters:
            raise unknown("hyperparameter", name, self._hyperparameters)
        return self._hyperparameters[name]

    @property
    def fixed(self) -> Recipe:
        """Return the values of the hyperparameters that have only one choice."""
        return {
            name: dimension.values[0]
            for name, dimension in self.dimensions.items()
            if isinstance(dimension, Choices) and len(dimension.values) == 1
        }

    @property
    def free(self) -> dict[str, Dimension]:
        """Return the dimensions of the hyperparameters that can vary."""
        return {name: dimension for name, dimension in self.dimensions.items() if name not in self.fixed}

    @property
    def default_recipe(self) -> Recipe:
        return {name: self._hyperparameters[name].default for name in self.dimensions} | self.fixed

    def clipped(self, recipe: Recipe) -> Recipe:
        """Return the nearest recipe that lies in the space."""
        return recipe | {name: dimension.nearest(recipe[name]) for name, dimension in self.dimensions.items()}

    def sample(self, count: int, random: np.random.Generator) -> list[Recipe]:
        return [self.default_recipe | values for values in spread_over(self.free, count, random)]

    def checked(self, values: Mapping[str, Any]) -> Recipe:
        checked = {}
        for name, value in values.items():
            with at(name):
                checked[name] = self._named(name).value(value)
        return checked

    def written(self) -> dict[str, Any]:
        """Return the space as a study file would give it."""
        return {name: dimension.written() for name, dimension in self.dimensions.items()}
