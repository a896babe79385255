"""The user says which column of their table plays which part."""

from typing import NamedTuple


class ColumnRoles(NamedTuple):
    """Column roles name the label and its positive value, and the sensitive, dropped and frozen columns."""

    label: str | None
    positive: list[str]
    sensitive: list[str]
    drop: list[str]
    freeze: list[str]
    one_hot: bool = True
