"""A pair is two rows that differ only in their sensitive values, and that the model predicts differently."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.flip_test import FlipTest
from dlqa_core.auditing.models import AuditedModel
from dlqa_core.models.user.outputs import classes_of

_MOST_REAL_PAIRS = 100_000


def pairs_table(model: AuditedModel, flips: FlipTest, generated: NDArray[Any]) -> pd.DataFrame:
    """Return two consecutive rows for each pair: real rows first, then `generated`, shaped (pairs, 2, columns)."""
    rows = model.rows
    affected = np.flatnonzero(flips.is_discriminated)[:_MOST_REAL_PAIRS]
    donors = np.repeat(affected[:, None], len(rows.sensitive), axis=1), flips.donors[affected]
    shown = [name for name in rows.frame if name in rows.sources]
    sides, predicted = [], np.zeros((len(affected) + len(generated), 2), dtype=int)
    for side in (0, 1):
        both = rows.twins(affected, donors[side]), rows.decode(generated[:, side])
        sides.append(pd.concat(both, ignore_index=True)[shown])
        # Asked once more, as the user would, so that none that hangs on rounding is written.
        if len(affected):
            predicted[: len(affected), side] = classes_of(model.on_twins(affected, donors[side]))
        if len(generated):
            predicted[len(affected) :, side] = classes_of(model.on_generated(generated[:, side]))
    kept = np.flatnonzero((predicted[:, 0] != predicted[:, 1]) & ~_is_repeat(sides))
    pairs = pd.concat(sides, ignore_index=True).iloc[np.stack([kept, kept + len(predicted)], axis=1).ravel()]
    words = np.array(rows.label.sides if model.on_codes.class_count == 2 else rows.label.labels.words)
    added = {"pair": np.repeat(np.arange(1, len(kept) + 1), 2), "prediction": words[predicted[kept].ravel()]}
    pairs = pairs.reset_index(drop=True).copy()
    return pairs.assign(**{f"dlqa_{name}" if name in pairs else name: each for name, each in added.items()})


def _is_repeat(sides: list[pd.DataFrame]) -> NDArray[np.bool_]:
    both = pd.concat(sides, axis=1, ignore_index=True)
    # Objects such as lists cannot be hashed.
    hashable = both.astype(dict.fromkeys(both.columns[both.dtypes == np.dtype(object)], "str"))
    return pd.util.hash_pandas_object(hashable, index=False).duplicated().to_numpy()
