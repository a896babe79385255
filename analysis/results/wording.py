"""Build small pieces of sentences and labels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from analysis.results.table import plain_text

INTERVALS = "Bands and ± are 95% intervals, over models where there are several and otherwise over runs."
_MOST_LISTED = 8


def listed(items: Iterable[object], separator: str = ", ") -> str:
    """Join items as "a, b and c", or with another separator alone. A long list ends in a count of the rest."""
    words = [str(item) for item in items]
    if len(words) > _MOST_LISTED:
        words[_MOST_LISTED - 1 :] = [f"{len(words) - _MOST_LISTED + 1} more"]
    if len(words) < 2 or separator != ", ":
        return separator.join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 model" or "1,200 models"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def labels(frame: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Return a name for each row, made from those of `columns` that vary, or else from the first."""
    telling = [column for column in columns if frame[column].nunique() > 1] or columns[:1]
    # Each distinct name is put together once.
    groups = frame.groupby(list(telling), sort=False, dropna=False).ngroup()
    parts = plain_text(frame.loc[~groups.duplicated().to_numpy(), list(telling)]).astype("str")
    first, *others = (parts[column] for column in parts)
    names = first.str.cat(others, sep=" / ").str.removesuffix(" / ") if others else first
    return names.iloc[groups.to_numpy()].set_axis(frame.index)


def mixed_devices(manifest: Mapping[str, Any]) -> str | None:
    """Return a warning if a folder's rows were computed both on CPUs and on GPUs."""
    devices = {each.get("device", "cpu") for each in manifest["environments"] if each.get("role") == "worker"}
    if "cpu" not in devices or len(devices) == 1:
        return None
    return (
        f"This study's rows come from different devices: {listed(sorted(devices))}. Dropout draws other numbers on "
        "a GPU, and rounding differs, so the same study on one device would give somewhat other values."
    )
