"""Give a DataFrame from a notebook the plain types that a table has when it is read from a file."""

import numpy as np
import pandas as pd

from dlqa_core.base.errors import InputError
from dlqa_core.data.names import spelling


def with_plain_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the columns as numbers, truth values or text, under names that are text. The index is dropped."""
    names = pd.Index([str(name).strip() for name in frame.columns])
    if names.has_duplicates:
        raise InputError(f"Two columns are called {names[names.duplicated()][0]!r}.")
    if frame.empty:
        raise InputError("The DataFrame is empty.")
    return pd.DataFrame({name: _plain(name, frame.iloc[:, at].reset_index(drop=True)) for at, name in enumerate(names)})


def _plain(name: str, values: pd.Series) -> pd.Series:
    if not isinstance(values.dtype, np.dtype):  # categories, and the types that allow for missing values
        values = values.astype(object).where(values.notna(), np.nan)
    values = values.infer_objects()
    if values.dtype.kind not in "biuf":
        return values.astype(object).map(spelling, na_action="ignore").astype("str")
    if np.isinf(values).any():
        raise InputError(f"The column {name!r} has infinite values. Replace them, or make them missing.")
    return values
