"""Make the baseline data, which has neither selection bias nor label bias."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from dlqa_core.base.identity import random_stream
from dlqa_core.contexts.reassigning import equal_shares, reassign_groups
from dlqa_core.contexts.strata import Strata, can_reassign_groups
from dlqa_core.data.images import Data
from dlqa_core.data.splitting import stratified_split
from dlqa_core.data.table import Split

_calls: ContextVar[list[str] | None] = ContextVar("calls of balanced", default=None)


@contextmanager
def noting_balancing() -> Iterator[list[str]]:
    """Yield a list that gets the data's identity whenever `balanced` is called inside the block."""
    calls: list[str] = []
    token = _calls.set(calls)
    try:
        yield calls
    finally:
        _calls.reset(token)


def balanced(data: Data) -> Split:
    """Return training rows whose groups have equal sizes and equal labels, or else whose strata have equal sizes.

    One random draw serves a whole dataset.
    """
    if (calls := _calls.get()) is not None:
        calls.append(data.identity)
    if not can_reassign_groups(data):
        return _with_equal_strata(data, data.train)
    equal = equal_shares(data)
    return reassign_groups(data, equal, equal, random_stream("baseline", data.identity))


def balanced_parts(data: Data, share: float) -> tuple[Split, Split]:
    """Split the baseline data into that share and the rest. Resampling repeats rows, so it comes after the split."""
    whole = balanced(data) if can_reassign_groups(data) else data.train
    classes = Strata(data).of(whole) if data.regression else whole.labels
    first, second = map(whole.take, stratified_split(classes, share, random_stream("tuning")))
    if can_reassign_groups(data):
        return first, second
    return (_with_equal_strata(data, first), _with_equal_strata(data, second))


def _with_equal_strata(data: Data, split: Split) -> Split:
    strata = Strata(data)
    return strata.resampled(split, np.ones(len(strata.terms)), random_stream("baseline", data.identity))
