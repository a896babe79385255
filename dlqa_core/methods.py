"""The list of methods. Each is a frozen dataclass in its family's package, with its parameters as fields."""

import dataclasses
import functools
import importlib
import pkgutil
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from dlqa_core.errors import unknown


@dataclass(frozen=True, kw_only=True)
class Method:
    """The first line of a method's docstring is what `dlqa list` shows."""

    family: ClassVar[str]
    name: ClassVar[str]
    paper: ClassVar[str] = ""
    # What the model under test must offer: "gradients", "activations".
    needs: ClassVar[frozenset[str]] = frozenset()
    # Raised by any change that alters results, so that stored ones are not reused.
    revision: ClassVar[int] = 1

    @classmethod
    def available(cls) -> dict[str, type[Self]]:
        """Every method of this family, by name."""
        return _discover(cls)  # type: ignore[arg-type]

    @classmethod
    def named(cls, name: str) -> type[Self]:
        methods = cls.available()
        if name not in methods:
            raise unknown(cls.family, name, methods)
        return methods[name]

    def parameters(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def changed_parameters(self) -> dict[str, Any]:
        defaults = type(self)().parameters()
        return {key: value for key, value in self.parameters().items() if value != defaults[key]}

    def identity(self) -> list[Any]:
        # Defaults are left out, so that a release can add a parameter without orphaning stored results.
        return [self.family, self.name, self.revision, self.changed_parameters()]


@functools.cache
def _discover(family: type[Method]) -> dict[str, Any]:
    package = importlib.import_module(family.__module__.rpartition(".")[0])
    found = {}
    for entry in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        for member in vars(importlib.import_module(entry.name)).values():
            if isinstance(member, type) and issubclass(member, family) and "name" in vars(member):
                found[member.name] = member
    return dict(sorted(found.items()))
