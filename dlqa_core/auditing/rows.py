"""Prepare the user's rows for an audit."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dlqa_core.base.errors import InputError
from dlqa_core.data.coding import BINS, MISSING
from dlqa_core.data.declaration import Partition, cut_at
from dlqa_core.data.loading import MOST_GROUPS, table_from_frame
from dlqa_core.data.names import match_name, spelling
from dlqa_core.models.user.labels import Labels

MOST_CLASSES = 1000


class Rows:
    """An audit keeps all the user's rows, both in their own values and coded.

    `frame` has the columns that the model gets, in file order, and `codes` the same rows coded. A missing sensitive
    value has the code of a real one, or it would be one more group to compare every row with.
    """

    def __init__(
        self,
        data: pd.DataFrame,
        *,
        label: str,
        positive: object,
        sensitive: Sequence[str],
        cuts: Mapping[str, Sequence[float] | str],
        drop: Sequence[str],
        freeze: Sequence[str],
        fill_missing: bool,
        seed: int,
    ) -> None:
        own_names = dict(zip(map(str, data.columns), data.columns, strict=True))
        if len(own_names) < data.shape[1]:
            raise InputError("Two columns have the same name.")
        data = data.set_axis(list(own_names), axis=1).reset_index(drop=True)
        label, *sensitive = (match_name("column", str(name), data.columns) for name in (label, *sensitive))
        if not (sensitive := list(dict.fromkeys(sensitive))):
            raise InputError("Name at least one sensitive column.", "sensitive")
        cuts = {match_name("sensitive column", str(name), sensitive): each for name, each in cuts.items()}
        self.has_label = data[label].notna().to_numpy()
        gaps = data.isna()
        filled = data.fillna(
            {name: typical(data[name]) for name in (data if fill_missing else [label, *sensitive]) if gaps[name].any()}
        )

        self.table = table_from_frame(
            filled.astype(dict.fromkeys(filled.select_dtypes("category"), object)),
            label=label,
            positive=positive,
            sensitive=[_partition(data[name], cuts.get(name, ())) for name in sensitive],
            drop=drop,
            freeze=freeze,
            seed=seed,
        )
        self.is_filled = fill_missing
        self.frame = (filled if fill_missing else data)[[column.name for column in self.table.columns]]
        self.codes = np.concatenate([self.table.train.inputs, self.table.test.inputs])[self.table.positions.argsort()]
        self.missing = {name: int(count) for name, count in gaps[[*self.frame, label]].sum().items() if count}
        self.has_group = ~gaps[sensitive].any(axis=1).to_numpy()
        self.cut_by_default = [
            name
            for name in sensitive
            if not cuts.get(name) and pd.api.types.is_numeric_dtype(data[name]) and data[name].nunique() > BINS
        ]
        self.banded = [*self.cut_by_default, *(name for name, each in cuts.items() if each and each != "each")]
        self._own_names = [own_names[name] for name in self.frame]

        self.label_codes, values = pd.factorize(filled[label].astype(object), sort=True)
        if len(values) > MOST_CLASSES:
            raise InputError(f"The label has {len(values):,} values; the limit is {MOST_CLASSES:,}.")
        words = tuple(map(spelling, values))
        self.labels = Labels(words, (words.index(self.table.label.words[1]),))

    def restore_types(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with the types and the names of the user's own columns."""
        other_types = {name: kind for name, kind in self.frame.dtypes.items() if frame[name].dtype != kind}
        return frame.astype(other_types).set_axis(self._own_names, axis=1)

    def moved_to(self, groups: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
        """Return those `rows`, each in its new group. A value stays as it is where its own code does not change."""
        twins, new_codes = self.frame.iloc[rows].reset_index(drop=True), self.table.group_codes[groups]
        for place, index in enumerate(self.table.sensitive):
            column = self.table.columns[index]
            stays = (self.codes[rows, index] == new_codes[:, place]) & twins[column.name].notna()
            twins[column.name] = twins[column.name].where(stays, column.real_values.take(new_codes[:, place]))
        return twins

    def is_right(self, predicted: np.ndarray, is_binary: bool) -> np.ndarray:
        return predicted == (self.label_codes == self.labels.positives[0] if is_binary else self.label_codes)

    def group_names(self) -> pd.Categorical:
        """Return the name of each row's group, or `MISSING` where it lacks a sensitive value."""
        groups = np.where(self.has_group, self.table.groups_of(self.codes), self.table.group_count)
        return pd.Categorical.from_codes(groups, [*self.table.group_names, MISSING])


def _partition(values: pd.Series, cuts: Sequence[float] | str) -> str | Partition:
    """Return how a sensitive column is divided into groups. Its name alone asks for the default."""
    name = str(values.name)
    if not cuts or (cuts == "each" and values.nunique() <= BINS):
        return name
    if not isinstance(cuts, str):
        return cut_at(name, sorted(set(cuts)))
    if cuts != "each" or values.nunique() > MOST_GROUPS:
        raise InputError(f"The cuts of {name} must be numbers, or `each` for up to {MOST_GROUPS} values.")
    if not pd.api.types.is_numeric_dtype(values):
        return name
    return Partition(name, {spelling(value): (value,) for value in sorted(values.dropna().unique().tolist())})


def typical(values: pd.Series) -> object:
    """Return a typical value that really occurs: the median of numbers, or else the commonest."""
    if values.isna().all():
        raise InputError(f"Column {values.name!r} is empty. Leave it out with --drop.")
    is_number = pd.api.types.is_numeric_dtype(values) and values.nunique() > BINS
    return values.quantile(0.5, interpolation="lower") if is_number else values.mode().iloc[0]
