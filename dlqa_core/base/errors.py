"""Work ends without a number in two ways: the input is bad, or the value does not exist."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

Place = tuple[str | int, ...]

_MOST_NAMES_LISTED = 30


class InputError(ValueError):
    """Something the user gave is wrong. `place` is the path of keys that leads to it."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place: Place = place


class Undefined(Exception):
    """A value does not exist for this model. The message is the cause, and is stored in its place."""


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """Put `place` in front of the place of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        error.place = (*place, *error.place)
        raise


def require(condition: bool, key: str, rule: str, value: object) -> None:
    """Raise `InputError` unless the condition holds, stating the rule for `key` and the value received."""
    if not condition:
        raise InputError(f"{key} must be {rule}, not {value!r}.", key)


def unknown(what: str, name: object, valid: Iterable[object], *place: str | int) -> InputError:
    """Return the error for a name that does not exist. It suggests the nearest valid name, and lists the choices."""
    names = [str(candidate) for candidate in valid]
    if not names:
        return InputError(f"Unknown {what} {name!r}. None can be given here.", *place)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.4)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(names[:_MOST_NAMES_LISTED]) + (", ..." if len(names) > _MOST_NAMES_LISTED else "")
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {listed}.", *place)
