"""Read YAML so that values mean what they look like, and so that every error can name its line."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import yaml

from dlqa_core.base.errors import InputError, Place

MOST_BYTES = 1_000_000
MOST_VALUES = 200_000

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Read scalars as YAML 1.2 does. PyYAML would read `1e-3` as text, `no` as false and `010` as eight."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


class _Dumper(yaml.SafeDumper):
    """Write YAML without aliases, and also quote text that only YAML 1.2 would take for a number."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _name, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?(\.[0-9]+|[0-9]+\.[0-9]*|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)


def from_yaml(text: str) -> object:
    return _Loader(text).get_single_data()


def to_yaml(content: object) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True)


def with_place(error: InputError) -> str:
    """Return an error's message after its place, such as `experiments[0].generators[1]`."""
    keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error.place).lstrip(".")
    return f"{keys}: {error}" if keys else str(error)


class Source:
    """A source is a parsed study file. It has the `content` as plain values, and knows the line of each."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # Text pasted from a web page has spaces that do not break, and that YAML does not know.
            loader = _Loader(re.sub("(?m)(?<=[:,-])\xa0|^[ \xa0]+", lambda run: " " * len(run[0]), _text(path)))
            self._root = loader.get_single_node()
            if self._root is None:
                raise InputError(f"{path} is empty. `dlqa init quickstart` writes a study to start from.")
            self._check(self._root, {})
            self.content = loader.construct_document(self._root)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = str(error.problem).replace(r"'\t' that cannot start any token", "tab (indent with spaces)")
            raise InputError(f"{path}:{line}: not valid YAML: {problem}.") from error
        except InputError:
            raise
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from error
        except RecursionError as error:
            raise InputError(f"{path} is nested too deeply, or has an alias inside its own anchor.") from error

    def _check(self, node: yaml.Node, sizes: dict[int, int]) -> int:
        """Refuse repeated keys and aliases that expand without bound, and return the node's expanded size."""
        if id(node) in sizes:
            return sizes[id(node)]
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children, seen = [child for pair in node.value for child in pair], set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise InputError(f"{self.path}:{key.start_mark.line + 1}: the key {key.value!r} is given twice.")
                seen.add(key.value)
        sizes[id(node)] = 1 + sum(self._check(child, sizes) for child in children)
        if sizes[id(node)] > MOST_VALUES:
            raise InputError(f"{self.path} has more than {MOST_VALUES:,} values once its aliases are expanded.")
        return sizes[id(node)]

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Turn the place of an `InputError` into `file:line: experiments[0].generators[1]`."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}:{self._line(error.place)}: {with_place(error)}") from error

    def _line(self, place: Place) -> int:
        """Return the line, counted from 1, of a place or of as much of it as the file has."""
        node: Any = self._root
        line = node.start_mark.line
        for key in place:
            if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                for name, value in node.value:
                    if name.value == str(key):
                        node, line = value, name.start_mark.line
        return line + 1


def _text(path: Path) -> str:
    """Read a file of limited size as UTF-8 or UTF-16, or failing that as cp1252."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} is larger than a study file may be ({MOST_BYTES:,} bytes).")
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
