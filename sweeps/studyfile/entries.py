"""Read what all entries of a study file have in common: a name or a mapping, and an alias that is unique."""

import dataclasses
import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from dlqa_core.base.errors import InputError, Place, at
from dlqa_core.base.local_paths import LocalPath, with_paths_replaced
from dlqa_core.base.methods import Method
from dlqa_core.experiments.base import FailureExperiment
from sweeps.studyfile.source import from_yaml
from sweeps.studyfile.values import as_list, as_mapping, build, convert, default_alias, without_empty_parts

MOST_ENTRIES = 1000

E = TypeVar("E")


class NamedMethod(NamedTuple):
    """A named method has an `alias` for the results, and `resolved` is how a study file would give it in full."""

    alias: str
    method: Any
    resolved: dict[str, Any]


def spelled_out(entry: object, name_key: str = "name") -> dict[str, Any]:
    """Return an entry, which may be a bare name, as a mapping that has its name under `name_key`."""
    given = {name_key: entry} if isinstance(entry, str) else as_mapping(entry, f"{{{name_key}: ...}}, or a name")
    if name_key not in given:
        for misspelt in difflib.get_close_matches(name_key, given, n=1, cutoff=0.5):
            raise InputError(f"Unknown key {misspelt!r}. Did you mean {name_key!r}?", misspelt)
        raise InputError(f"This entry needs a `{name_key}`.")
    with at(name_key):
        return given | {name_key: convert(given[name_key], str, name_key)}


def alias_of(given: Mapping[str, Any], default: str) -> str:
    with at("alias"):
        alias = convert(given.get("alias", default), str, "alias").strip()
        if not alias:
            raise InputError("An alias cannot be empty.")
    return alias


def read_method(
    families: Sequence[type[Method]],
    given: Mapping[str, Any],
    folder: Path,
    *,
    name_key: str = "name",
    other_keys: Iterable[str] = (),
    ready: Mapping[str, Any] | None = None,
) -> NamedMethod:
    """Build the method that an entry names, from one of the `families`.

    `ready` has the parameters that the caller has read itself.
    """
    if all(given[name_key] not in family.available() for family in families):
        spelled = next(filter(None, (family.shorthand(given[name_key]) for family in families)), None)
        given = {"alias": given[name_key], **given, **spelled} if spelled else given
    kind = Method.among(families, given[name_key], folder)
    method = build(kind, given, other_keys=[name_key, "alias", *other_keys], folder=folder)
    method = dataclasses.replace(method, **ready) if ready else method
    shown = with_paths_replaced(method.changed_parameters(), lambda path: _briefly(path, folder))
    if isinstance(method, FailureExperiment):
        shown.pop("findings", None)  # it changes no value
    alias = alias_of(given, default_alias(method.name, shown))
    return NamedMethod(
        alias, method, {name_key: method.spec, "alias": alias, **without_empty_parts(method.parameters())}
    )


def read_entries(key: str, given: object, read: Callable[[Any, Place], E]) -> list[E]:
    """Read the list of entries under `key`, and refuse two with the same alias.

    `read` gets each entry with its place, and returns something with an `alias`.
    """
    entries: dict[str, E] = {}
    with at(key):
        items = as_list(given)
        if len(items) > MOST_ENTRIES:
            raise InputError(f"There are {len(items):,} entries; the limit is {MOST_ENTRIES:,}.")
        for index, item in enumerate(items):
            with at(index):
                entry = read(item, (key, index))
                alias = entry.alias  # type: ignore[attr-defined]
                if alias in entries:
                    raise InputError(f"Two {key} are called {alias!r}. Remove one, or give it an `alias`.")
                entries[alias] = entry
    return list(entries.values())


def _briefly(path: LocalPath, folder: Path) -> str:
    """Return a path as a default alias shows it: code goes by its name, and a file by its way from the study."""
    return path.rpartition(":")[2] if path.copies else os.path.relpath(path, folder.resolve())


def method_from_text(families: Sequence[type[Method]], text: str) -> NamedMethod:
    """Read a method from a command's option, which is a name or a mapping such as `{name: pgd, steps: 50}`."""
    try:
        entry = from_yaml(text) if text.lstrip().startswith("{") else text
    except yaml.YAMLError as error:
        raise InputError(f"{text!r} should be a name, or a mapping such as {{name: pgd, steps: 50}}.") from error
    return read_method(families, spelled_out(entry), Path.cwd())
