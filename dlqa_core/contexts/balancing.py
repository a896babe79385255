"""The baseline data, which has neither bias."""

import numpy as np

from dlqa_core.contexts.dealing import deal, equal_shares
from dlqa_core.contexts.strata import Strata
from dlqa_core.data.images import Data, Images
from dlqa_core.data.splitting import stratified_split
from dlqa_core.data.table import Split
from dlqa_core.identity import random_stream


def balanced(data: Data) -> Split:
    """Groups of equal size and equal labels, or else classes of equal size. One draw serves a whole dataset."""
    if isinstance(data, Images):
        return _evened(data, data.train)
    equal = equal_shares(data)
    return deal(data, equal, equal, random_stream("baseline", data.identity))


def balanced_parts(data: Data, share: float) -> tuple[Split, Split]:
    """That share of the baseline data, and the rest. Resampling repeats rows, so it comes after the split."""
    whole = data.train if isinstance(data, Images) else balanced(data)
    first, second = map(whole.take, stratified_split(whole.labels, share, random_stream("tuning")))
    return (_evened(data, first), _evened(data, second)) if isinstance(data, Images) else (first, second)


def _evened(data: Images, split: Split) -> Split:
    strata = Strata(data)
    return strata.resampled(split, np.ones(len(strata.terms)), random_stream("baseline", data.identity))
