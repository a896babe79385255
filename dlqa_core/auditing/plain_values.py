"""Whatever type a column has, dlqa codes and describes it through plain numbers or text. The model never gets those."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from dlqa_core.base.errors import InputError
from dlqa_core.data.coding import BINS
from dlqa_core.data.dates import parse_dates
from dlqa_core.data.names import spelling

_DAY = pd.Timedelta(days=1)
_EPOCH = pd.Timestamp("1970-01-01")


class PlainColumn(NamedTuple):
    """A plain column holds booleans, 64-bit numbers or text. A date is its number of days since 1970."""

    values: pd.Series
    is_date: bool = False

    def word(self, value: object) -> str:
        """Return one of the values as a person would write it."""
        if self.is_date:
            return str((_EPOCH + value * _DAY).round("s")).removesuffix(" 00:00:00")
        return f"{value:.15g}" if isinstance(value, float) else spelling(value)


def plain_column(values: pd.Series) -> PlainColumn:
    if values.dtype in (np.int64, np.float64, np.bool_):
        return PlainColumn(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        inner = plain_column(values.astype(object))
        return inner if inner.is_date else PlainColumn(_as_text(values))
    if types.is_object_dtype(values) or isinstance(values.dtype, pd.ArrowDtype):
        values = values.astype(object).where(values.notna(), None).infer_objects()
    kind = types.infer_dtype(values, skipna=True)
    if kind in ("datetime64", "datetime", "date", "period"):
        return _days(values.dt.to_timestamp() if kind == "period" else pd.to_datetime(values, utc=True))
    if kind in ("timedelta64", "timedelta"):
        return PlainColumn(pd.to_timedelta(values) / _DAY)
    if kind in ("integer", "boolean") and not values.hasnans:
        return PlainColumn(values.astype(bool if kind == "boolean" else np.int64))
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return PlainColumn(pd.Series(values.to_numpy(float, na_value=np.nan), values.index, name=values.name))
    text = _as_text(values)
    dates = parse_dates(text)
    # Two spellings of one day are two values to a model that takes text.
    return _days(dates) if dates is not None and dates.nunique() == text.nunique() else PlainColumn(text)


def _as_text(values: pd.Series) -> pd.Series:
    if types.is_string_dtype(values.dtype) and not types.is_object_dtype(values):
        return values.astype("str")
    return values.astype(object).map(spelling, na_action="ignore").astype("str")


def _days(dates: pd.Series) -> PlainColumn:
    return PlainColumn((dates.dt.tz_localize(None) - _EPOCH) / _DAY, is_date=True)


def taken(values: pd.Series, rows: NDArray[np.int64]) -> pd.Series:
    """Return the values at those positions, in the column's own type and with a fresh index."""
    return pd.Series(values.array.take(rows), dtype=values.dtype)


def typical_row(values: pd.Series) -> int:
    """Return the position of a row that holds the median of many numbers, or else the commonest value."""
    plain = plain_column(values).values
    if plain.isna().all():
        raise InputError(f"Column {values.name!r} is empty. Leave it out with --drop.")
    is_number = types.is_numeric_dtype(plain) and plain.nunique() > BINS
    typical = plain.quantile(0.5, interpolation="lower") if is_number else plain.mode().iloc[0]
    return int((plain == typical).to_numpy().argmax())


def filled(values: pd.Series) -> pd.Series:
    """Return the column with its typical value in place of each missing one."""
    if not values.hasnans:
        return values
    sources = np.where(values.isna(), typical_row(values), np.arange(len(values)))
    return values.iloc[sources].set_axis(values.index)
