"""Give the callers of the Python interface one kind of error."""

from collections.abc import Iterator
from contextlib import contextmanager

from analysis.errors import ResultsError
from dlqa_core.base.errors import InputError


@contextmanager
def raising_input_errors() -> Iterator[None]:
    """Turn the errors of `analysis`, which cannot know `InputError`, into that. It also serves as a decorator."""
    try:
        yield
    except ResultsError as error:
        raise InputError(str(error)) from None
