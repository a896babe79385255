"""Write the reference of the Python interface from the public names and their docstrings."""

import inspect
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import analysis
import dlqa
import dlqa_core
import sweeps
from dlqa_core.generators.fairness.phase import Phase
from dlqa_core.harness.input_space import InputSpace
from scripts.reference.markdown import code, docstring

# The classes whose members users call or override.
_WITH_MEMBERS = (dlqa.Results, dlqa.Plan, dlqa.Generator, dlqa.Metric, dlqa.Context, dlqa.Mitigation)
# Of these, only the members that are listed are public.
_GIVEN_TO_GENERATORS = {
    "phase": (Phase, ["rounds", "check", "uniform", "uniform_inputs", "seed_inputs", "gradients", "logits", "is_new"]),
    "phase.space": (InputSpace, ["clip", "step", "nudge"]),
}


def page() -> Iterator[str]:
    yield "# Python interface"
    yield "This page lists every public name. [From Python](../guides/python.md) shows them at work."
    yield code("python", 'import dlqa\n\ndlqa.plan("quickstart").cells')
    seen: list[object] = []
    for module in (dlqa, analysis, dlqa_core, sweeps):
        yield from (f"## {module.__name__}", docstring(module))
        for name in module.__all__:
            if (value := getattr(module, name)) not in seen:
                seen.append(value)
                yield f"### {module.__name__}.{name}"
                yield "" if inspect.isclass(value) else code("text", textwrap.fill(_call(name, value), 100))
                yield docstring(value)
                yield _members(value, vars(value)) if value in _WITH_MEMBERS else ""
    yield "## What a generator gets"
    for name, (kind, members) in _GIVEN_TO_GENERATORS.items():
        yield from (f"### {name}", docstring(kind), _members(kind, members))


def _call(name: str, function: Any) -> str:
    """Return how a function is called, with its defaults and without its annotations."""
    given = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def _members(kind: type, names: Iterable[str]) -> str:
    """Return a list of those of the members that are public and have a docstring."""
    lines = []
    for name in names:
        member = vars(kind)[name]
        if not name.startswith("_") and hasattr(member, "__get__") and member.__doc__:
            shown = _call(name, member) if inspect.isfunction(member) else name
            lines.append(f"- `{shown}`: {' '.join(member.__doc__.split())}")
    return "\n".join(lines)
