"""A derived column, such as `sex_F` beside `sex` or `age_band` beside `age`, must change with its sensitive column."""

import re
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from dlqa_core.auditing.plain_values import PlainColumn
from dlqa_core.data.one_hot import FLAG_PREFIXES

# A few rows may break the rule, as a mistake in the data would.
_MOST_EXCEPTIONS = 0.02
_FEWEST_REPEATS = 10


def derived_columns(plain: Mapping[str, PlainColumn], name: str, sensitive: Sequence[str]) -> Iterator[str]:
    """Yield the columns that are named like the sensitive column `name`, and whose values follow from its own.

    One with another name may be a proxy of its own, and is left to the search for proxies.
    """
    stem, groups = _stem(name), pd.factorize(plain[name].values)[0]
    for other, column in plain.items():
        if other in sensitive or _stem(other) != stem or (groups >= 0).sum() - groups.max() <= _FEWEST_REPEATS:
            continue
        values = pd.Series(pd.factorize(column.values)[0])[groups >= 0]
        # The rows that differ from the commonest value: of all, and of their own group.
        varying = len(values) - values.value_counts().max()
        counts = values.groupby(groups[groups >= 0]).value_counts().groupby(level=0)
        exceptions, repeats = len(values) - counts.max().sum(), len(values) - counts.ngroups
        if varying and exceptions <= _MOST_EXCEPTIONS * min(varying, repeats):
            yield other


def _stem(name: str) -> str:
    """Return a name's first word, past any such as `is`."""
    words = [each for each in re.split(r"[\W_]+", name.casefold()) if each and each not in FLAG_PREFIXES]
    return words[0] if words else name
