"""Take a study that is given as a mapping, with the classes, functions and DataFrames of a Python program in it."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlqa_core.base.errors import InputError, at
from dlqa_core.base.methods import Method
from sweeps.studyfile.definitions import spec_of
from sweeps.studyfile.source import with_place


class MappingSource:
    """A mapping source has a study's `content` as plain values. Its paths are relative to the working folder."""

    def __init__(self, study: Mapping[Any, Any]) -> None:
        self.path = Path.cwd() / "study"
        with self.locating_errors():
            try:
                self.content = _plain(study)
            except RecursionError:
                raise InputError("The study holds itself, or is nested too deeply.") from None

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(with_place(error)) from error.__cause__


def _plain(value: Any) -> Any:
    """Return a value as a study file would have it."""
    if isinstance(value, np.ndarray | np.generic | pd.Index | pd.Series):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return _plain_mapping(value)
    if isinstance(value, list | tuple | range):
        items = []
        for index, each in enumerate(value):
            with at(index):
                items.append(_plain(each))
        return items
    if inspect.isclass(value) or inspect.isfunction(value):
        return spec_of(value)
    if isinstance(value, Method):
        return _plain({"name": type(value), **_changed_fields(value)})
    if dataclasses.is_dataclass(value):
        return _plain({key: each for key, each in _fields(value).items() if each is not None})
    if isinstance(value, pd.DataFrame):
        raise InputError("Give a DataFrame as {'frame': df, 'label': ..., 'positive': ..., 'sensitive': [...]}.")
    advice = (
        "Give a function that makes it" if callable(value) or hasattr(value, "fit") else "Give lists and plain values"
    )
    raise InputError(f"A study cannot hold a {type(value).__name__}. {advice}.")


def _changed_fields(method: Method) -> dict[str, Any]:
    """Return the parameters that differ from their defaults. Refuse other state, which the workers would lack."""
    kind, fields = type(method), _fields(method)
    advice = "Make the class a frozen dataclass, in which each parameter is a field with a default."
    try:
        default = kind()
    except TypeError as error:
        raise InputError(f"{kind.__name__} cannot be made without arguments. {advice}") from error
    for name, value in vars(method).items():
        is_derived = name in fields or isinstance(getattr(kind, name, None), functools.cached_property)
        if not is_derived and repr(value) != repr(vars(dataclasses.replace(method)).get(name, ...)):
            raise InputError(f"This {kind.__name__} has its own `{name}`, which would not reach the workers. {advice}")
    return {name: value for name, value in fields.items() if value != getattr(default, name)}


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _plain_mapping(given: Mapping[Any, Any]) -> dict[Any, Any]:
    plain: dict[Any, Any] = {}
    for key, value in given.items():
        with at(getattr(key, "__name__", str(key))):
            if key == "frame":
                plain[key] = value
            elif key == "name" and isinstance(value, Method):
                plain = _plain(value) | plain
            elif isinstance(key, Method):  # a context with its parameters, whose value gives its settings
                own, rest = _plain(key), _plain(value) or {}
                name = own.pop("name")
                if name in plain:
                    raise InputError("This context is given twice. List the two, as {'name': ..., 'settings': ...}.")
                plain[name] = own | (rest if isinstance(rest, dict) else {"settings": rest})
            else:
                plain[_plain(key) if inspect.isclass(key) or isinstance(key, np.generic) else key] = _plain(value)
    return plain
