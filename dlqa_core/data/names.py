"""Match what the user typed to the names and values in a table."""

from collections.abc import Iterable

from dlqa_core.base.errors import unknown


def spelling(value: object) -> str:
    """Return a value as the user would type it: 3 for 3.0, since whole numbers with gaps are held as floats."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def match_name(what: str, name: str, names: Iterable[str], *, also: Iterable[str] = ()) -> str:
    """Return the one of `names` that is meant, whatever the letter case and stray spaces.

    If there is none, the error offers the names in `also` too.
    """
    names = list(names)
    alike = [candidate for candidate in names if candidate.strip().casefold() == name.strip().casefold()]
    if name not in names and len(alike) != 1:
        raise unknown(what, name, [*names, *also])
    return name if name in names else alike[0]
