"""Turn the plain values of a study file into typed ones, with errors that say what was expected."""

import dataclasses
import functools
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from dlqa_core.base.errors import InputError, at, unknown
from dlqa_core.base.local_paths import LocalPath
from dlqa_core.base.methods import Method
from dlqa_core.base.user_code import Reference, refer_to
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.harness.auxiliary_images import FileSource, ImageSource

T = TypeVar("T")

_CONFIG = pydantic.ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


def as_mapping(given: object, example: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"Expected a mapping such as {example}, not {_shown(given)}.")
    return {str(key): value for key, value in given.items()}


def as_list(given: object) -> list[Any]:
    """Return a list that is not empty. One item may stand for a list of one."""
    items = given if isinstance(given, list) else [given]
    if not items or given is None:
        raise InputError("Expected at least one entry.")
    return items


def refuse_unknown_keys(given: Iterable[str], valid: Iterable[str]) -> None:
    valid = list(valid)
    for key in given:
        if key not in valid:
            raise unknown("key", key, valid, key)


def build(cls: type[T], given: Mapping[str, Any], *, other_keys: Iterable[str] = (), folder: Path | None = None) -> T:
    """Build a dataclass from its fields in `given`. `other_keys` are allowed there too, and left to the caller."""
    fields = field_types(cls)
    refuse_unknown_keys(given, [*other_keys, *fields])
    values = {}
    for name in filter(given.__contains__, fields):
        with at(name):
            values[name] = convert(given[name], fields[name], name, folder)
    return cls(**values)


def field_types(cls: Any) -> dict[str, Any]:
    return _field_types(cls)


@functools.cache
def _field_types(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def convert(value: Any, annotation: Any, name: str, folder: Path | None = None) -> Any:
    """Convert a plain value to the type of `annotation`, or raise an `InputError` that calls it `name`.

    `folder` is where the user's code and files are looked for.
    """
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    options = typing.get_args(annotation) if is_union else (annotation,)
    if value is None and type(None) in options:
        return None
    if Reference in options:
        return refer_to(convert(value, str, name), folder or Path.cwd())
    if FileSource in options:
        if not (path := _resolved(convert(value, str, name), folder)).is_file():
            raise InputError(f"There is no file {path}.")
        return LocalPath(path)
    if ImageSource in options:
        source = convert(value, str, name)
        words = [
            word for each in options if typing.get_origin(each) is typing.Literal for word in typing.get_args(each)
        ]
        if source in words or source in IMAGE_SETS:
            return source
        if not (path := _resolved(source, folder)).exists():
            raise unknown("file, folder or set of images", source, [*words, *IMAGE_SETS])
        return LocalPath(path)
    if typing.get_origin(annotation) is tuple and _is_family(typing.get_args(annotation)[0]):
        return tuple(_each_converted(as_list(value), typing.get_args(annotation)[0], name, folder))
    if family := next(filter(_is_family, options), None):
        given = {"name": value} if isinstance(value, str) else as_mapping(value, "{name: ...}, or a name")
        kind = family.named(convert(given.get("name"), str, "name"), folder)
        return build(kind, given, other_keys=["name"], folder=folder)
    if records := [each for each in options if isinstance(each, type) and dataclasses.is_dataclass(each)]:
        if isinstance(value, bool) and type(None) in options and len(records) == 1:  # as in `trades: true`
            return build(records[0], {}) if value else None
        given = as_mapping(value, f"{{{next(iter(field_types(records[0])))}: ...}}")
        refuse_unknown_keys(given, [key for each in records for key in field_types(each)])
        return build(max(records, key=lambda each: len(given.keys() & field_types(each))), given)
    if typing.get_origin(annotation) is typing.Literal and value not in typing.get_args(annotation):
        raise unknown(name, value, typing.get_args(annotation))
    if isinstance(value, bool) and not {Any, bool} & {annotation, *typing.get_args(annotation)}:
        raise InputError(f"{name} cannot be {str(value).lower()}.")
    try:
        return _adapter(annotation).validate_python(value)
    except pydantic.ValidationError as error:
        rule = error.errors()[0]["msg"].replace("Input should", "should").split(",")[0].replace("tuple", "list")
        rule = rule if rule.startswith("should") else f"is wrong ({rule.lower()})"
        raise InputError(f"{name} {rule}, but is {_shown(value)}.") from error


def _resolved(path: str, folder: Path | None) -> Path:
    return ((folder or Path.cwd()) / Path(path).expanduser()).resolve()


def _is_family(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Method)


def _each_converted(values: list[Any], annotation: Any, name: str, folder: Path | None) -> Iterator[Any]:
    for index, value in enumerate(values):
        with at(index):
            yield convert(value, annotation, name, folder)


@functools.cache
def _adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(annotation, config=_CONFIG)


def _shown(value: object) -> str:
    text = "empty" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def default_alias(name: str, parameters: Mapping[str, Any]) -> str:
    """Return a name with its parameters, such as `dsa(buckets=500)`."""
    return f"{name}({written(parameters)})" if parameters else name


def written(value: Any) -> str:
    """Return a value as short text, such as `hidden=[8, 4], budget={checks=200}`."""
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_nested(each)}" for key, each in without_empty_parts(value).items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_nested, value))}]"
    return "null" if value is None else str(value)


def _nested(value: Any) -> str:
    return f"{{{written(value)}}}" if isinstance(value, Mapping) else written(value)


def without_empty_parts(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the Nones from nested mappings, so that a budget is written without the alternatives it does not use."""
    return {
        key: {part: each for part, each in value.items() if each is not None} if isinstance(value, Mapping) else value
        for key, value in parameters.items()
    }
