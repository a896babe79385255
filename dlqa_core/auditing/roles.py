"""The user says what each column of their table is for, and those names are looked up in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from dlqa_core.auditing.plain_values import plain_column
from dlqa_core.auditing.sensitive import Cuts
from dlqa_core.auditing.swaps import Terms, read_terms
from dlqa_core.base.errors import InputError, at
from dlqa_core.data.names import match_name
from dlqa_core.data.one_hot import OneHotGroup, find_one_hot_groups


@dataclass(frozen=True, kw_only=True)
class TableRoles:
    """Table roles say what each column of the user's table is for, as the arguments of `audit` do."""

    label: str | None = None
    positive: Sequence[object] = ()
    sensitive: Sequence[str] = ()
    cuts: Mapping[str, Cuts] = field(default_factory=dict)
    swap: Mapping[str, Terms] = field(default_factory=dict)
    drop: Sequence[str] = ()
    freeze: Sequence[str] = ()
    one_hot: bool = True


class NamedColumns(NamedTuple):
    """Named columns are the roles under the table's own names. A one-hot group goes by its name, but in `dropped`."""

    label: str | None
    sensitive: list[str]
    cuts: dict[str, Cuts]
    terms: dict[str, dict[str, list[str]]]
    dropped: list[str]
    frozen: list[str]
    one_hot: list[OneHotGroup]
    # By doubtful one-hot group, the level whose column alone was called sensitive. It is compared with all other rows.
    singled_out: dict[str, str]

    @property
    def withheld(self) -> list[str]:
        """Return the columns that the model does not get."""
        return self.dropped if self.label is None else [self.label, *self.dropped]


def name_columns(frame: pd.DataFrame, columns: Sequence[str], roles: TableRoles) -> NamedColumns:
    """Look the roles up in the frame, which holds the table's `columns` and the levels of its index."""
    with at("label"):
        label = None if roles.label is None else match_name("column", str(roles.label), frame.columns)

    def groups_among(names: Sequence[str]) -> list[OneHotGroup]:
        return _one_hot_groups(frame[list(names)], frame.columns) if roles.one_hot else []

    members = {name: [name] for name in frame}
    if any(str(name) not in members for name in roles.drop):
        members |= {each.name: list(each.columns) for each in groups_among([own for own in columns if own != label])}
    with at("drop"):
        given = (match_name("column", str(name), members) for name in roles.drop)
        dropped = list(dict.fromkeys(each for name in given for each in members[name]))
    groups = groups_among([name for name in columns if name != label and name not in dropped])
    withheld = [each for each in groups_among(dropped) if all(each.name != other.name for other in groups)]
    names = {name: name for name in frame}
    names |= {name: each.name for each in (*groups, *withheld) for name in (each.name, *each.columns)}
    if any(str(name) not in names for name in roles.sensitive):
        # A group may have only one column left.
        for each in groups_among([own for own in columns if own != label]):
            names.setdefault(each.name, names[min(each.columns, key=dropped.__contains__)])

    def named(given: object) -> str:
        return names[match_name("column", str(given), names)]

    with at("swap"):
        terms = {match_name("column", str(name), columns): read_terms(own) for name, own in roles.swap.items()}
    sensitive = [name for name in dict.fromkeys(map(named, roles.sensitive)) if name not in terms]
    _check(label, sensitive, list(terms), dropped)
    cuts = {match_name("sensitive column", named(name), sensitive): own for name, own in roles.cuts.items() if own}
    groups += [each for each in withheld if each.name in sensitive]
    typed, singled_out = {match_name("column", str(name), names) for name in roles.sensitive}, {}
    for each in groups:
        levels = [level for level, column in zip(each.levels, each.columns, strict=True) if column in typed]
        if each.is_doubtful and len(levels) == 1:
            singled_out[each.name] = levels[0]
    return NamedColumns(label, sensitive, cuts, terms, dropped, list(map(named, roles.freeze)), groups, singled_out)


def _one_hot_groups(features: pd.DataFrame, taken: Sequence[str]) -> list[OneHotGroup]:
    numeric = features.select_dtypes(["number", "bool", "boolean"])
    if numeric.shape[1] < 2:
        return []
    return find_one_hot_groups(
        pd.DataFrame({name: plain_column(numeric[name]).values for name in numeric}), list(taken)
    )


def _check(label: str | None, sensitive: list[str], swapped: list[str], dropped: list[str]) -> None:
    if not sensitive and not swapped:
        raise InputError("Name at least one sensitive column, or a column of text to swap terms in.", "sensitive")
    if label in (*sensitive, *swapped):
        raise InputError("The label and the sensitive columns must all be different columns.", "sensitive")
    if label in dropped:
        raise InputError(f"{label!r} is the label, which the model never gets, so it cannot be dropped.", "drop")
    if unseen := [name for name in swapped if name in dropped]:
        raise InputError(f"Terms are swapped in {unseen[0]!r}, so the model must get that column.", "drop")
