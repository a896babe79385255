"""Record what an audit was run on and how, so that a reviewer can identify it and run it again."""

import ast
import datetime
import hashlib
import inspect
import os
import platform
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from dlqa_core.base.user_code import is_reference

# The command line sets this to what was typed.
COMMAND: ContextVar[str | None] = ContextVar("command", default=None)

_ALWAYS = ("numpy", "pandas", "torch")
_IF_IMPORTED = ("sklearn", "xgboost", "lightgbm", "catboost", "onnxruntime", "transformers", "tensorflow", "keras")
_LONGEST_VALUE = 200


def provenance_of(function: Callable[..., Any], arguments: Mapping[str, Any], **facts: Any) -> dict[str, Any]:
    """Describe one call of an audit. `facts` are what it made of its arguments, such as the positive class."""
    inputs = [arguments[name] for name in ("data", "model", "preprocess")]
    inputs += (arguments.get("swap") or {}).values()
    packages = [name for name in (*_ALWAYS, *_IF_IMPORTED) if name in sys.modules]
    versions = {name: str(getattr(sys.modules[name], "__version__", "unknown")) for name in packages}
    return {
        "date": datetime.date.today().isoformat(),
        "data": _named(arguments["data"]),
        "model": None if arguments["model"] is None else _named(arguments["model"]),
        **facts,
        "seed": arguments["seed"],
        "sha256": {name: own for each in inputs for name, own in _hashes(each).items()},
        "versions": {"dlqa": metadata.version("dlqa"), "python": platform.python_version(), **versions},
        "command": COMMAND.get() or _as_call(function, arguments),
    }


def _named(given: Any) -> str:
    """Name a file as it was given, and an object as Python does."""
    if isinstance(given, str | Path):
        return str(given)
    if isinstance(given, pd.DataFrame):
        return "a DataFrame"
    return given.__qualname__ if inspect.isroutine(given) else type(given).__name__


def _hashes(given: Any) -> dict[str, str]:
    """Return the SHA-256 of the file, folder or DataFrame that an argument gives, by name. An object has none."""
    if isinstance(given, pd.DataFrame):
        # Objects such as lists cannot be hashed.
        hashable = given.astype({name: "str" for name, kind in given.dtypes.items() if kind == object})  # noqa: E721
        content = str(list(given.columns)).encode() + pd.util.hash_pandas_object(hashable).to_numpy().tobytes()
        return {f"a DataFrame of {len(given):,} rows": hashlib.sha256(content).hexdigest()}
    if not isinstance(given, str | Path):
        return {}
    name = str(given)
    if is_reference(name) and not Path(name).expanduser().exists():
        name = name.rpartition(":")[0]
        name = name if name.endswith(".py") else f"{name.replace('.', '/')}.py"
    path = Path(name).expanduser()
    if path.is_dir():
        files = sorted(each for each in path.rglob("*") if each.is_file())
        listing = "".join(f"{_hash_of(each)}  {each.relative_to(path).as_posix()}\n" for each in files)
        return {name: hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()}
    if not path.is_file():
        return {}
    return {name: _hash_of(path), **{each: _hash_of(own) for each, own in _files_named_in(path).items()}}


def _files_named_in(source: Path) -> dict[str, Path]:
    """Return the files whose names stand in a Python file, since that is where it loads a model's weights from."""
    if source.suffix != ".py":
        return {}
    texts = [node.value for node in ast.walk(ast.parse(source.read_bytes())) if isinstance(node, ast.Constant)]
    places = [(each, folder / each) for each in texts if isinstance(each, str) for folder in (source.parent, Path())]
    # Unlike `Path.is_file`, this takes any text.
    return {name: path for name, path in places if os.path.isfile(path)}  # noqa: PTH113


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _as_call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
    """Write the call out, with the arguments that differ from their defaults."""
    written = []
    for name, parameter in inspect.signature(function).parameters.items():
        value = str(arguments[name]) if isinstance(arguments[name], Path) else arguments[name]
        is_plain = value is None or isinstance(value, str | int | float | list | tuple | dict)
        text = " ".join(repr(value).split())[:_LONGEST_VALUE] if is_plain else f"<{_named(value)}>"
        if text != repr(parameter.default):
            written.append(f"{name}={text}")
    return f"sweeps.{function.__name__}({', '.join(written)})"
