"""Reading the user's own table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dlqa_core.errors import InputError
from sweeps.tables.format import Format

__all__ = ["Format", "read_table"]


def read_table(path: Path, form: Format = Format(), *, expected: Sequence[str] = ()) -> pd.DataFrame:
    try:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path)
        return pd.read_csv(
            path,
            sep=None,
            engine="python",
            encoding="utf-8-sig",
            skipinitialspace=True,
            keep_default_na=False,
            na_values=["", "?", "NA"],
        )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # a parser of foreign bytes may raise anything
        raise InputError(f"Cannot read {path} as a table: {error}.") from error
