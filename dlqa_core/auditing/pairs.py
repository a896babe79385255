"""A pair is two rows that differ only in their sensitive values, and that the model predicts differently."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlqa_core.auditing.coded_rows import CodedRows
from dlqa_core.auditing.flip_test import FlipTest, differ
from dlqa_core.auditing.models import AuditedModel
from dlqa_core.base.hamming import nearest
from dlqa_core.models.user.outputs import classes_of

_MOST_REAL_PAIRS = 100_000
# Nearness is measured against at most this many values of real rows.
_MOST_NEIGHBOUR_VALUES = 2_000_000
_ROWS_FOR_USUAL_DISTANCE, _USUAL_SHARE = 200, 0.95


class ListedPairs(NamedTuple):
    """Listed pairs have two consecutive `rows` each. Their `origins` say how near each is to a real row."""

    rows: pd.DataFrame
    origins: pd.DataFrame


class GeneratedPairs(NamedTuple):
    """Generated pairs have `codes` shaped (pairs, 2, columns), and `predictions` shaped (pairs, 2)."""

    codes: NDArray[Any]
    predictions: NDArray[Any]


def confirmed(model: AuditedModel, codes: NDArray[Any]) -> GeneratedPairs:
    """Ask about generated pairs once more, as the user would, so that none that hangs on rounding is kept."""
    if not len(codes):
        return GeneratedPairs(codes, np.zeros((0, 2), dtype=int))
    answers = model.on_generated(codes.reshape(-1, codes.shape[2]))
    predictions = (classes_of(answers) if model.tolerance is None else answers).reshape(-1, 2)
    is_kept = differ(model, *predictions.T)
    return GeneratedPairs(codes[is_kept], predictions[is_kept])


def list_pairs(model: AuditedModel, flips: FlipTest, generated: GeneratedPairs | None) -> ListedPairs:
    """Return the pairs of real rows, and then the generated ones, with the nearest to a real row first."""
    rows = model.rows
    affected = np.flatnonzero(flips.is_discriminated)[:_MOST_REAL_PAIRS]
    sides = [rows.twins(affected, flips.choices[affected, side]) for side in (0, 1)]
    predictions = flips.predictions[affected]
    origins = pd.DataFrame({"source": "real", "source_row": rows.positions[affected], "distance": 0, "plausible": True})
    if generated is not None and len(generated.codes):
        found = _origins_of(model.coded, generated.codes[:, 0])
        order = found["distance"].argsort(kind="stable").to_numpy()
        made = [model.coded.decode(generated.codes[order, side]) for side in (0, 1)]
        sides = [pd.concat(both, ignore_index=True) for both in zip(sides, made, strict=True)]
        predictions = np.concatenate([predictions, generated.predictions[order]])
        origins = pd.concat([origins, found.iloc[order]], ignore_index=True)
    shown = [name for name in rows.frame if any(name in each for each in rows.members.values())]
    sides = [each[shown] for each in sides]
    kept = np.flatnonzero(~_is_repeat(sides))
    pairs = pd.concat(sides, ignore_index=True).iloc[np.stack([kept, kept + len(predictions)], axis=1).ravel()]
    numbers = np.arange(1, len(kept) + 1)
    added = {"pair": np.repeat(numbers, 2), "prediction": _in_words(model, predictions[kept].ravel())}
    origins = origins.iloc[kept].reset_index(drop=True)
    origins.insert(0, "pair", numbers)
    return ListedPairs(with_columns(pairs.reset_index(drop=True), added), origins)


def with_columns(frame: pd.DataFrame, added: dict[str, Any]) -> pd.DataFrame:
    """Add columns of dlqa's own. One whose name the user's table has already begins with `dlqa_`."""
    frame = frame.copy()
    for name, values in added.items():
        while name in frame:
            name = f"dlqa_{name}"
        frame[name] = values
    return frame


def _in_words(model: AuditedModel, predictions: NDArray[Any]) -> NDArray[Any]:
    if model.tolerance is not None or model.reader is None:
        return predictions
    labels = model.reader.labels
    return np.array(labels.sides if model.reader.class_count == 2 else labels.words)[predictions]


def _origins_of(coded: CodedRows, generated: NDArray[Any]) -> pd.DataFrame:
    """Find each generated row's nearest real one, by the number of ordinary columns in which their codes differ.

    It is plausible if it is no further than nearly all real rows are from their own nearest.
    """
    table = coded.table
    candidates = np.random.default_rng(0).permutation(len(coded.codes))[: _MOST_NEIGHBOUR_VALUES // len(table.columns)]
    real, points = (np.delete(each, table.sensitive, axis=1) for each in (coded.codes[candidates], generated))
    closest, distances = nearest(points, real)
    apart = min(_ROWS_FOR_USUAL_DISTANCE, len(real) // 5)
    usual = np.quantile(nearest(real[:apart], real[apart:])[1], _USUAL_SHARE)
    found = {"source_row": coded.rows.positions[candidates[closest]], "distance": distances}
    return pd.DataFrame({"source": "generated", **found, "plausible": distances <= usual})


def _is_repeat(sides: list[pd.DataFrame]) -> NDArray[np.bool_]:
    both = pd.concat(sides, axis=1, ignore_index=True)
    # Objects such as lists cannot be hashed.
    hashable = both.astype(dict.fromkeys(both.columns[both.dtypes == np.dtype(object)], "str"))
    return pd.util.hash_pandas_object(hashable, index=False).duplicated().to_numpy()
