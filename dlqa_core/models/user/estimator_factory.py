"""A study takes the user's own estimator, such as XGBoost, from a factory, and trains it under every context."""

import contextlib
import dataclasses
import functools
import inspect
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from dlqa_core.base.errors import InputError, unknown
from dlqa_core.base.user_code import Reference, blaming
from dlqa_core.data.table import Table
from dlqa_core.models.base import Size, TrainingSpec
from dlqa_core.models.estimator import Estimator
from dlqa_core.models.estimator_inputs import Form
from dlqa_core.models.one_hot_coding import require_few_features
from dlqa_core.models.space import Choices, Dimension, Hyperparameter, Range, Recipe, read_range
from dlqa_core.models.user.factories import call_factory

log = logging.getLogger(__name__)

_PROBE_ROWS = 200
_ANY_COUNT = 2


class _FreeHyperparameter(Hyperparameter):
    """A free hyperparameter takes any plain value, since only the user's estimator knows which are legal."""

    def value(self, given: object) -> Any:
        if not isinstance(given, int | float | str | None):
            raise InputError(f"{self.name} must be a number, a word, true, false or null, not {given!r}.")
        return given

    def dimension(self, given: object) -> Dimension:
        if not isinstance(given, Mapping):
            return super().dimension(given)
        is_whole = all(isinstance(given.get(end), int) for end in ("min", "max"))
        return read_range(self.name, given, lambda end: end if is_whole or not isinstance(end, int) else float(end))


def estimator_factory(factory: Reference, given: Mapping[str, Any], outputs: str | None) -> "EstimatorFactory | None":
    """Return the architecture of a factory with the hyperparameters `given`, or None if it makes no estimator."""
    middles = {}
    # Whatever is wrong with it shows again when it is tried as a factory of modules.
    with contextlib.suppress(Exception):
        for name, own in given.items():
            dimension = _FreeHyperparameter(name, None, Choices((None,)), Choices(())).dimension(own)
            middles[name] = dimension.at(0.5) if isinstance(dimension, Range) else dimension.at(0)
    made: Any = None
    with contextlib.suppress(Exception):
        made = factory.load()
        made = call_factory(factory, _ANY_COUNT, _arguments(factory, middles))
    if isinstance(made, nn.Module | type) or not (hasattr(made, "fit") and hasattr(made, "predict")):
        return None
    if made is factory.load():
        raise InputError(f"{factory.attribute} must be a function or a class that makes a new estimator.")
    if outputs is not None:
        raise InputError("An estimator's outputs need no `outputs`.", "outputs")
    known = [*_arguments(factory, given), *(made.get_params() if hasattr(made, "get_params") else ())]
    if strange := [name for name in given if name not in known]:
        raise unknown("hyperparameter", strange[0], known, "hyperparameters", strange[0])
    return EstimatorFactory(factory=factory, defaults=tuple((name, middles.get(name)) for name in given))


def _arguments(factory: Reference, values: Mapping[str, Any]) -> Recipe:
    """Return those of the values that the factory has parameters for."""
    parameters = inspect.signature(factory.load()).parameters
    return {name: value for name, value in values.items() if name in parameters}


@dataclass(frozen=True, kw_only=True)
class EstimatorFactory(Estimator):
    """An estimator factory makes a new estimator with the user's code.

    `defaults` has each hyperparameter that the study gave, with the middle of its range or the first of its choices.
    """

    name = "estimator"

    factory: Reference
    defaults: tuple[tuple[str, Any], ...] = ()

    def parameters(self) -> dict[str, Any]:
        return {}

    def identity(self) -> list[Any]:
        return [self.name, self.revision, self.factory.identity()]

    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return tuple(_FreeHyperparameter(name, own, Choices((own,)), Choices(())) for name, own in self.defaults)

    def estimator(self, data: Table, recipe: Recipe, seed: int) -> Any:
        arguments = _arguments(self.factory, recipe)
        made = call_factory(self.factory, len(data.columns), arguments)
        if hasattr(made, "get_params"):
            # Every part gets the model's own seed, and one thread.
            own = made.get_params()
            values = {name: seed for name in own if name.split("__")[-1] == "random_state"}
            values |= {name: 1 for name in own if name.split("__")[-1] == "n_jobs" and own[name] is not None}
            made.set_params(**values | {name: each for name, each in recipe.items() if name not in arguments})
        return made

    def packages(self, data: Table, recipe: Recipe) -> Collection[str]:
        made = self.estimator(data, recipe, 0)
        parts = [made, *(made.get_params().values() if hasattr(made, "get_params") else ())]
        modules = [self.factory.load().__module__, *(type(each).__module__ for each in parts if hasattr(each, "fit"))]
        return {each.partition(".")[0] for each in modules} - {"sklearn"}

    def form(self, data: Table) -> Form:
        return _form_taken(self, data)

    def check(self, data: Table) -> None:
        with blaming("Trying the model"):
            made = self.estimator(data, dict(self.defaults), 0)
            if hasattr(made, "__sklearn_tags__"):
                kind = made.__sklearn_tags__().estimator_type
                if kind == ("classifier" if data.regression else "regressor"):
                    raise InputError(
                        f"{self.factory.attribute} makes a {kind}, which does not suit the dataset's task."
                    )
            tried = _tried(self, data, self.form(data))
        if self.form(data) == "one_hot":
            log.info("%s takes no pandas categories, so it gets them one-hot.", self.factory.attribute)
        with blaming("Storing the model with skops"):
            self.build(data, dict(self.defaults)).load_weights(tried.weights())

    def size(self, data: Table, recipe: Recipe) -> Size:
        # Nothing is known of its cost, so it is taken for a hundred small trees.
        return Size(100_000, 0, 0)

    def training_seconds(self, data: Table, recipe: Recipe, members: int) -> float:
        return members * (0.2 + data.train.inputs.size * 1e-6)


@functools.lru_cache(maxsize=8)
def _form_taken(architecture: EstimatorFactory, data: Table) -> Form:
    """Return `frame` if the estimator takes categories and missing values, and otherwise `one_hot`."""
    # scikit-learn would silently take categories such as zip codes for numbers, so it is tried on words in their place.
    columns = list(data.columns)
    for at in data.categories:
        values = columns[at].values
        columns[at] = dataclasses.replace(
            columns[at], values=tuple(None if each is None else f"({each})" for each in values)
        )
    with contextlib.suppress(Exception):
        _tried(architecture, dataclasses.replace(data, columns=tuple(columns)), "frame")
        return "frame"
    with contextlib.suppress(Exception):
        require_few_features(data)
        _tried(architecture, data, "one_hot")
        return "one_hot"
    # It may know the categories by name. If not, its own error follows.
    return "frame"


def _tried(architecture: EstimatorFactory, data: Table, form: Form) -> Any:
    """Fit the estimator on a few rows of each class, and ask it about every code."""
    labels = data.train.labels.reshape(-1)
    classes = [np.arange(len(labels))] if data.regression else [np.flatnonzero(labels == each) for each in (0, 1)]
    rows = data.train.take(np.concatenate([each[:_PROBE_ROWS] for each in classes]))
    network = architecture.fitted(data, TrainingSpec(dict(architecture.defaults), rows, "probe"), form)
    network(torch.tensor(np.concatenate([rows.inputs[:1], data.highest[None]])).float())
    return network
