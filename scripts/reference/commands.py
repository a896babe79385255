"""Write the reference of the commands from their definitions."""

from collections.abc import Iterator
from typing import Any

import typer

from scripts.reference.markdown import code, docstring, table
from sweeps.cli.app import app, main
from sweeps.reporting import balancing


def page() -> Iterator[str]:
    yield "# Commands"
    yield "This page lists every command with its options, as `dlqa COMMAND --help` does. This one checks a study:"
    yield code("sh", "dlqa plan quickstart")
    yield docstring(main, skip=1)
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = [_name(each) if each.required else f"[{_name(each)}]" for each in arguments]
        yield f"## dlqa {name}"
        yield command.help
        yield code("text", " ".join(["dlqa", name, *usage, *(["[OPTIONS]"] if command.params != arguments else [])]))
        rows = [[f"`{_name(each)}`", _default(each), each.help or ""] for each in command.params]
        yield table(["Argument or option", "Default", "Meaning"], rows)
        if name == "rank":
            yield from ("### Groups that ran on different datasets", docstring(balancing, skip=1))


def _name(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    return parameter.opts[0] if parameter.is_flag else f"{parameter.opts[0]} {parameter.metavar or 'VALUE'}"


def _default(parameter: Any) -> str:
    has_none = parameter.required or parameter.default is None or parameter.default is False
    return "" if has_none else f"`{parameter.default}`"
