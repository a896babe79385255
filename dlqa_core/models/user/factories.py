"""A factory is the user's function or class that makes a new module."""

import inspect
from typing import Any

from torch import nn

from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import Reference
from dlqa_core.models.space import Recipe


def make_module(factory: Reference, count: int, shape: Recipe) -> nn.Module:
    """Return the module that `call_factory` gives."""
    module = call_factory(factory, count, shape)
    if not isinstance(module, nn.Module):
        raise InputError(f"{factory.attribute} must return an nn.Module, not a {type(module).__name__}.")
    return module


def call_factory(factory: Reference, count: int, shape: Recipe) -> Any:
    """Call the factory with `shape` as keyword arguments.

    Its first other parameter, if that has no default, gets `count`: a table's columns, or the classes of images.
    """
    function = factory.load()
    if isinstance(function, nn.Module) or not callable(function):
        raise InputError(f"{factory.attribute} must be a function or a class that makes a new nn.Module.")
    others = [each for each in inspect.signature(function).parameters.values() if each.name not in shape]
    takes_count = (
        others and others[0].kind < inspect.Parameter.VAR_POSITIONAL and others[0].default is inspect.Parameter.empty
    )
    return function(**{others[0].name: count} if takes_count else {}, **shape)
