"""Read a table for the user's model, which learnt from it as pandas reads it and not as dlqa tidies it."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dlqa_core.data.table_files import Format, read_table

_SPELLINGS = "dlqa_spellings"
_ROWS_FOR_SPELLINGS = 50_000


def read_for_model(path: Path, form: Format, expected: Sequence[str], **options: Any) -> pd.DataFrame:
    """Read a table with the types that pandas would give it, and keep its spellings for `split_spellings`."""
    table = read_table(path, form, expected=expected, **options)
    for name, values in table.select_dtypes("str").items():
        if set(map(str.lower, values.dropna().unique())) <= {"true", "false"}:
            table[name] = values.str.lower().map({"true": True, "false": False})
    # Either reading may fail on a file that only dlqa's reader takes, and then there is nothing to restore.
    with contextlib.suppress(Exception):
        if path.suffix.lower() in (".parquet", ".pq"):
            return _with_stored_types(table, pd.read_parquet(path))
        table.attrs[_SPELLINGS] = _spellings(table, pd.read_csv(path, dtype="str", nrows=_ROWS_FOR_SPELLINGS))
    return table


def _with_stored_types(table: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """Restore the types that a Parquet file stores, such as dates, and codes like `01` that are kept as text."""
    stored = stored.rename(columns=lambda name: str(name).strip()).set_axis(table.index)
    return table.assign(
        **{name: stored[name] for name in stored.select_dtypes(["str", "datetime", "datetimetz"]) if name in table}
    )


def _spellings(table: pd.DataFrame, written: pd.DataFrame) -> dict[str, dict[str, str]]:
    """Map the tidied categories of each column to their spelling in the file, where the two differ."""
    spellings = {}
    for name, position in zip(table, range(written.shape[1]), strict=True):
        if table[name].dtype == "str" and table[name].nunique() <= len(written) / 2:
            # From the rarest up, so that the commonest spelling of each category is the one that stays.
            as_written = {text.strip(): text for text in written.iloc[:, position].value_counts().index[::-1]}
            if own := {
                tidy: as_written[tidy] for tidy in table[name].dropna().unique() if as_written.get(tidy, tidy) != tidy
            }:
                spellings[name] = own
    return spellings


def split_spellings(data: pd.DataFrame, label: str) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the table and, if its file has spaces around categories, a copy with those put back."""
    data = data.copy(deep=False)
    spellings = {
        name: own for name, own in data.attrs.pop(_SPELLINGS, {}).items() if name.casefold() != label.casefold()
    }
    return data, data.replace(spellings) if spellings else None
