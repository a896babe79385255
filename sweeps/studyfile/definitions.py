"""Name a live class or function as a study file would, so that workers can load it and a folder can keep it.

One that a notebook or a script defines gets a source file of its own, with all that it refers to.
"""

import ast
import contextlib
import dataclasses
import dis
import inspect
import linecache
import site
import symtable
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from dlqa_core import extend
from dlqa_core.base.errors import InputError
from dlqa_core.base.methods import Method
from dlqa_core.base.user_code import OUR_PACKAGES, refer_to, spec_of_source

_MOST_CHARACTERS_OF_A_VALUE = 1_000_000
_ABSENT = object()
_Definition = ast.ClassDef | ast.FunctionDef


def spec_of(defined: Any) -> str:
    """Return the name of a built-in method, or `module:name` or `file.py:name` for the user's own code."""
    module, name = _module_with(defined), defined.__name__
    if module and module.__name__.startswith("dlqa_core.") and issubclass(defined, Method):
        return str(getattr(defined, "name", name))
    if module and _is_installed(module):
        return f"{module.__name__}:{name}"
    file = _Extract()
    if module and "." not in module.__name__ and module.__file__:
        spec = f"{module.__file__}:{name}"
    else:
        file.define(name, defined)
        spec = spec_of_source(file.source, name, file.folder)
    _require_alike(defined, refer_to(spec, Path.cwd()).load())
    return spec


def _module_with(value: Any) -> ModuleType | None:
    """Return the module from which the value can be imported by its name, if there is one."""
    module = sys.modules.get(getattr(value, "__module__", None) or "__main__")
    is_there = getattr(module, str(getattr(value, "__name__", "")), None) is value
    return module if module and is_there and module.__name__ != "__main__" else None


def _is_installed(module: ModuleType) -> bool:
    top, file = module.__name__.partition(".")[0], getattr(module, "__file__", None)
    if top in OUR_PACKAGES or top in sys.stdlib_module_names or not file:
        return True
    return any(Path(file).is_relative_to(each) for each in (*site.getsitepackages(), site.getusersitepackages()))


class _Extract:
    """An extract gathers a definition and all that it refers to, as the statements of one file."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._imports: set[str] = set()
        self._statements: list[str] = []
        # Where the user's own modules are imported from.
        self.folder = Path.cwd()

    @property
    def source(self) -> str:
        return "\n\n\n".join(filter(None, ["\n".join(sorted(self._imports)), *self._statements])) + "\n"

    def define(self, name: str, defined: Any) -> None:
        """Add a class or function, after what it needs."""
        self._values[name] = defined
        if defined.__name__ == "<lambda>":
            raise InputError("A lambda cannot be sent to the workers. Give it a name with `def`.")
        if name != defined.__name__:
            self._bind(defined.__name__, defined, name)
            self._statements.append(f"{name} = {defined.__name__}")
            return
        node, text = _definition(defined)
        scope = _scope(defined)
        for needed in sorted(_global_names(symtable.symtable(text, name, "exec")) & scope.keys()):
            self._bind(needed, scope[needed], name)
        self._import_submodules(node, scope)
        self._statements.append(text)

    def _bind(self, name: str, value: Any, user: str) -> None:
        """Add the statement that gives a name its value. `user` is the definition that needs it."""
        if name in self._values:
            if self._values[name] is not value:
                raise InputError(f"{user} rests on two different things called {name}. Run its cells again, in order.")
            return
        self._values[name] = value
        own_name, module = getattr(value, "__name__", ""), _module_with(value)
        if isinstance(value, ModuleType):
            self._import(value, f"import {own_name}", own_name, name)
        elif own_name in extend.__all__ and getattr(extend, own_name) is value:  # public, so that the file lasts
            self._import(extend, f"from {extend.__name__} import {own_name}", own_name, name)
        elif module and (_is_installed(module) or module.__name__ != getattr(self._values[user], "__module__", "")):
            self._import(module, f"from {module.__name__} import {own_name}", own_name, name)
        elif inspect.isclass(value) or inspect.isfunction(value):
            self.define(name, value)
        else:
            self._statements.append(f"{name} = {self._written(value, name, user)}")

    def _import(self, module: ModuleType, statement: str, own_name: str, name: str) -> None:
        if not _is_installed(module):
            file = Path(str(module.__file__))
            self.folder = file.parents[module.__name__.count(".") + (file.stem == "__init__")]
        self._imports.add(statement if own_name == name else f"{statement} as {name}")

    def _import_submodules(self, node: _Definition, scope: dict[str, Any]) -> None:
        """Import what a name such as `sklearn.svm` stands for, which importing its package alone would not."""
        for each in (ast.unparse(own) for own in ast.walk(node) if isinstance(own, ast.Attribute)):
            top = each.partition(".")[0]
            if each in sys.modules and scope.get(top) is sys.modules.get(top):
                self._imports.add(f"import {each}")

    def _written(self, value: Any, name: str, user: str) -> str:
        """Return an expression that gives the value."""
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
            self._bind("numpy", np, user)
            return f"numpy.array({self._written(value.tolist(), name, user)}, {str(value.dtype)!r})[()]"
        if isinstance(value, torch.Tensor):
            self._bind("torch", torch, user)
            return f"torch.tensor({self._written(value.tolist(), name, user)}, dtype={value.dtype})"
        if type(value) is float and not np.isfinite(value):
            return f"float('{value}')"
        if type(value) in (set, frozenset):  # in order, so that its identity is the same in every process
            return f"{type(value).__name__}({self._written(sorted(value, key=repr), name, user)})"
        with contextlib.suppress(ValueError, SyntaxError):
            if len(text := repr(value)) <= _MOST_CHARACTERS_OF_A_VALUE and type(ast.literal_eval(text)) is type(value):
                return text
        raise InputError(
            f"{user} uses the variable {name}, a {type(value).__name__}, which cannot be sent to the workers. Only "
            f"modules, classes, functions, and small plain values and arrays can. Make it inside {user}."
        )


def _functions(defined: Any) -> Iterator[FunctionType]:
    """Yield a function itself, or the functions that were written in the body of a class."""
    for member in vars(defined).values() if inspect.isclass(defined) else [defined]:
        for attribute in ("__func__", "fget", "func"):  # a static method, a property, a cached property
            member = getattr(member, attribute, member) if not inspect.isclass(member) else member
        function = inspect.unwrap(member) if callable(member) else member
        if inspect.isfunction(function) and function.__code__.co_qualname.startswith(defined.__qualname__):
            yield function


def _scope(defined: Any) -> dict[str, Any]:
    """Return the variables that a definition sees."""
    scope = {"dataclass": dataclasses.dataclass} | vars(sys.modules.get(defined.__module__, ModuleType("")))
    for function in _functions(defined):
        scope |= function.__globals__
    for function in _functions(defined):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it has no value yet
                scope[name] = cell.cell_contents
    # A notebook may have defined the class or its base again since.
    bases = {each.__name__: each for each in getattr(defined, "__bases__", ()) if each is not object}
    return scope | {defined.__name__: defined} | bases


def _global_names(table: symtable.SymbolTable) -> set[str]:
    own = {each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced()}
    return own.union(*map(_global_names, table.get_children()))


def _definition(defined: Any) -> tuple[_Definition, str]:
    """Return the statement that defined a class or function, and its source."""
    code = next((each.__code__ for each in _functions(defined)), None)
    if code:
        sources = ["".join(linecache.getlines(code.co_filename))]
    else:  # a class with no functions, which is looked for in its file, or else in the latest cell that has one
        module = vars(sys.modules.get(defined.__module__, ModuleType("")))
        sources = ["".join(linecache.getlines(module.get("__file__", ""))), *reversed(module.get("_ih", []))]
    if "-c" in sys.orig_argv[:-1]:
        sources.append(sys.orig_argv[sys.orig_argv.index("-c") + 1])
    for source in sources:
        with contextlib.suppress(SyntaxError):
            for node in reversed(list(ast.walk(ast.parse(source)))):
                if isinstance(node, _Definition) and node.name == defined.__name__:
                    first = min(each.lineno for each in (node, *node.decorator_list))
                    if not code or first <= code.co_firstlineno <= (node.end_lineno or first):
                        lines = source.split("\n")[first - 1 : node.end_lineno]
                        return node, ast.unparse(node) if node.col_offset else "\n".join(lines)
    raise InputError(
        f"The source of {defined.__name__} cannot be found. Define it in a notebook or a script, or save it in a file "
        f"and name it as 'file.py:{defined.__name__}'."
    )


def _require_alike(live: Any, loaded: Any) -> None:
    """Refuse a definition whose source no longer gives what it is now, since the workers would run something else."""
    for place in _differences(live, loaded, live.__name__, set()):
        raise InputError(
            f"{live.__name__} has changed since it was defined, or a variable that it used has: its source no longer "
            f"gives `{place}`. Define or import it again."
        )


def _differences(live: Any, loaded: Any, place: str, seen: set[tuple[int, int]]) -> Iterator[str]:
    """Yield the places at which two values differ, following all that classes and functions refer to."""
    if live is loaded:
        return
    if inspect.isclass(live) or inspect.isfunction(live):
        if (id(live), id(loaded)) in seen:
            return
        seen.add((id(live), id(loaded)))
    ours, theirs = _parts(live), _parts(loaded)
    if type(live).__name__ != type(loaded).__name__:
        yield place
    elif isinstance(ours, dict) and isinstance(theirs, dict):
        for name in ours:
            yield from _differences(ours[name], theirs.get(name, _ABSENT), f"{place}.{name}", seen)
    elif ours != theirs:
        yield place


def _parts(value: Any) -> dict[str, Any] | str:
    """Return what a value is made of, by name, or else its text. That is empty where nothing can be compared."""
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        value = repr(value.tolist())
    if isinstance(value, str | bytes | int | float | complex | None):
        return repr(value)
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value)))
    if isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {str(key): each for key, each in items} | {"length": len(value)}
    if isinstance(value, staticmethod | classmethod | property):
        return _parts(value.fget if isinstance(value, property) else value.__func__)
    if inspect.isfunction(value):
        code, scope = value.__code__, _scope(value)
        used = {name: scope[name] for name in _names(code) if name in scope and not name.startswith(("_", "@"))}
        defaults = {"defaults": value.__defaults__, "keyword defaults": value.__kwdefaults__}
        return used | defaults | {"source": code.co_qualname.rpartition("<locals>.")[2]}
    if inspect.isclass(value):
        own = {
            name: each for name, each in vars(value).items() if not name.startswith(("__", "_abc")) and name != "name"
        }
        return own | {"bases": value.__bases__}
    return ""


def _names(code: CodeType) -> set[str]:
    """Return the names of the variables that code reads from outside itself."""
    own = {each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return own.union(code.co_freevars, *(_names(each) for each in code.co_consts if isinstance(each, CodeType)))
