"""The registry finds methods by name.

Each method is a frozen dataclass in its family's package, with its parameters as fields.
"""

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar, Self, SupportsIndex

from dlqa_core.base.errors import InputError, at, unknown
from dlqa_core.base.identity import digest
from dlqa_core.base.user_code import Reference, blaming, is_reference, refer_to


@dataclass(frozen=True, kw_only=True)
class Method:
    """A method is anything that a study names and gives parameters to, such as a generator, metric or context.

    The first line of a method's docstring is what `dlqa list` shows.
    """

    family: ClassVar[str]
    name: ClassVar[str]
    paper: ClassVar[str] = ""
    # What the model under test must offer; `Subject.require` knows them all.
    needs: ClassVar[frozenset[str]] = frozenset()
    # Raised by any change that alters results, so that stored ones are not reused.
    revision: ClassVar[int] = 1

    @classmethod
    def available(cls) -> dict[str, type[Self]]:
        """Return every built-in method of this family, by name."""
        return _discover(cls)  # type: ignore[arg-type]

    @classmethod
    def installed(cls) -> dict[str, str]:
        """Return the methods that other packages offer as entry points, as `module:name` by name.

        They cannot replace a built-in method.
        """
        points = metadata.entry_points(group=f"dlqa.{cls.family}s")
        return {point.name: point.value for point in points if point.name not in cls.available()}

    @classmethod
    def named(cls, name: str, folder: Path | None = None) -> type[Self]:
        """Return the method of that name: built in, installed, or the user's `file.py:Name` relative to `folder`."""
        if is_reference(name):
            return _adopt(cls, refer_to(name, folder or Path.cwd()), None)  # type: ignore[return-value]
        if name in cls.available():
            return cls.available()[name]
        if name not in (installed := cls.installed()):
            raise unknown(cls.family, name, [*cls.available(), *installed])
        reference = dataclasses.replace(refer_to(installed[name], folder or Path.cwd()), spec=name)
        return _adopt(cls, reference, name)  # type: ignore[return-value]

    @classmethod
    def shorthand(cls, name: str) -> dict[str, Any] | None:
        """Return what a name stands for in a study file when it is no method of the family, or else None."""
        return None

    @staticmethod
    def among(families: Sequence[type["Method"]], name: str, folder: Path | None = None) -> type["Method"]:
        """Return the method of that name from whichever of the families has it. Names are as for `named`."""
        if is_reference(name):
            found = refer_to(name, folder or Path.cwd()).load()
            fitting = (each for each in families if isinstance(found, type) and issubclass(found, each))
            return next(fitting, families[-1]).named(name, folder)
        for family in families:
            if name in family.available() or name in family.installed():
                return family.named(name, folder)
        names = [name for family in families for name in (*family.available(), *family.installed())]
        raise unknown(" or ".join(each.family for each in families), name, names)

    @property
    def spec(self) -> str:
        """Return what a study file calls this method."""
        return _user_classes[type(self)][0].spec if type(self) in _user_classes else self.name

    def parameters(self) -> dict[str, Any]:
        """Return the parameters as a study file would give them."""
        return {field.name: _written(getattr(self, field.name)) for field in dataclasses.fields(self)}

    @property
    def cache_key(self) -> tuple[type, str]:
        """Return what tells this method from others in one process. Its `repr` may leave parameters out."""
        return type(self), repr(self.parameters())

    def changed_parameters(self) -> dict[str, Any]:
        """Return the parameters that differ from their defaults."""
        defaults = type(self)().parameters()
        return {key: value for key, value in self.parameters().items() if value != defaults[key]}

    def nested_methods(self) -> dict[str, "Method"]:
        """Return the parameters that are themselves methods, such as a detector."""
        return {name: each for name, each in vars(self).items() if isinstance(each, Method)}

    def fitted_on(self) -> frozenset[str]:
        """Name the outliers that the method or a part of it learns from, and that must therefore never score it."""
        return frozenset().union(*(each.fitted_on() for each in self.nested_methods().values()))

    def prerequisites(self, data: Any) -> list[Any]:
        """Return the `Prerequisite`s that the method will ask its subject for."""
        return [each for nested in self.nested_methods().values() for each in nested.prerequisites(data)]

    def check(self, data: Any) -> None:
        """Raise `InputError` if the method makes no sense on this data."""
        for name, nested in self.nested_methods().items():
            with at(name):
                nested.check(data)

    def identity(self) -> list[Any]:
        """Return, as JSON-like values, everything about the method that decides its results."""
        # Defaults are left out, so that a release can add a parameter without orphaning stored results.
        code = [_user_classes[type(self)][1]] if type(self) in _user_classes else []
        changed = {key: identity_of(getattr(self, key)) for key in self.changed_parameters()}
        return [self.family, self.name, self.revision, changed, *code]

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if type(self) not in _user_classes:
            return super().__reduce_ex__(protocol)
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return _rebuild, (_user_classes[type(self)][0], self.name, values)


def identity_of(value: Any) -> Any:
    """Return the identity of a parameter's value. Code counts by its content, and not by where it lies."""
    if isinstance(value, Method | Reference):
        return value.identity()
    return [identity_of(each) for each in value] if isinstance(value, tuple) else _written(value)


def _written(value: Any) -> Any:
    """Return a parameter's value as a study file would give it."""
    if isinstance(value, Method):
        changed = value.changed_parameters()
        return {"name": value.spec, **changed} if changed else value.spec
    if isinstance(value, Reference):
        return value.spec
    if isinstance(value, tuple):
        return tuple(map(_written, value))
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) and not isinstance(value, type) else value


# The user's own classes, each with where it came from and the identity of its code.
_user_classes: dict[type, tuple[Reference, str]] = {}


def _adopt(family: type[Method], reference: Reference, name: str | None) -> type[Method]:
    """Load a class from outside dlqa, check that it is a usable method of the family, and register it."""
    found = reference.load()
    if not (isinstance(found, type) and issubclass(found, family)):
        raise InputError(f"{reference.attribute} must be a subclass of dlqa_core.extend's {family.__name__}.")
    if found.__module__.startswith("dlqa_core."):
        return found
    found.name = name or vars(found).get("name") or found.__name__
    _user_classes[found] = reference, reference.identity()
    with blaming(f"Making {reference.attribute} with no arguments"):
        digest(found().parameters())
    return found


def _rebuild(reference: Reference, name: str, values: dict[str, Any]) -> Method:
    """Unpickle a method of the user's, loading its code first."""
    found = reference.load()
    found.name = name
    return found(**values)


@functools.cache
def _discover(family: type[Method]) -> dict[str, Any]:
    """Import every module in the family's package, and return the methods found there by name."""
    package = importlib.import_module(family.__module__.rpartition(".")[0])
    found = {}
    for entry in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        for member in vars(importlib.import_module(entry.name)).values():
            if isinstance(member, type) and issubclass(member, family) and "name" in vars(member):
                found[member.name] = member
    return dict(sorted(found.items()))
