"""Turn docstrings, defaults and the comments above fields into Markdown."""

import ast
import dataclasses
import inspect
import itertools
import textwrap
import typing
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from dlqa_core.base.methods import Method
from sweeps.studyfile.values import without_empty_parts


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table, or empty text if it has no rows."""
    lines = ["| " + " | ".join(str(each).replace("|", "\\|") for each in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if len(lines) > 1 else ""


def code(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"


def names(words: Iterable[object]) -> str:
    return ", ".join(f"`{each}`" for each in words)


def docstring(owner: Any, skip: int = 0) -> str:
    """Return an object's own docstring, without its first `skip` paragraphs."""
    return "\n\n".join(inspect.cleandoc(owner.__doc__ or "").split("\n\n")[skip:])


def as_yaml(value: Any) -> str:
    """Return a value as a study file would give it, on one line."""
    if isinstance(value, Method):
        return value.name
    if dataclasses.is_dataclass(value):
        return as_yaml(without_empty_parts(vars(value)))
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_yaml(each)}" for key, each in value.items() if each is not None) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def keys(kind: type, without: Collection[str] = ()) -> str:
    """Return a table of a dataclass's fields, with their defaults, choices and comments."""
    comments, hints, rows = comments_of(kind), typing.get_type_hints(kind), []
    for field in (each for each in dataclasses.fields(kind) if each.name not in without):
        default = "" if field.default in (None, (), "", dataclasses.MISSING) else f"`{as_yaml(field.default)}`"
        is_choice = typing.get_origin(hints[field.name]) is typing.Literal
        choices = f" Choices: {names(typing.get_args(hints[field.name]))}." if is_choice else ""
        rows.append([f"`{field.name}`", default, (comments.get(field.name, "") + choices).strip()])
    return table(["Key", "Default", "Meaning"], rows)


def comments_of(kind: type) -> dict[str, str]:
    """Return the comment above each field, from the class or the nearest of its bases that has one."""
    comments = {}
    for each in filter(dataclasses.is_dataclass, reversed(kind.__mro__)):
        source = textwrap.dedent(inspect.getsource(each))
        lines = [line.strip() for line in source.splitlines()]
        for node in ast.parse(source).body[0].body:  # type: ignore[attr-defined]
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                above = list(itertools.takewhile(lambda line: line.startswith("#"), reversed(lines[: node.lineno - 1])))
                if above:
                    comments[node.target.id] = " ".join(line.removeprefix("# ") for line in reversed(above))
    return comments
