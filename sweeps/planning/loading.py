"""Load a study's dataset."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd

from dlqa_core.base.errors import at
from dlqa_core.data.frames import with_plain_types
from dlqa_core.data.image_loading import load_images
from dlqa_core.data.images import Data
from dlqa_core.data.loading import load_dataset, table_from_frame
from dlqa_core.data.one_hot import find_one_hot_groups
from dlqa_core.data.one_hot_tables import table_with_groups
from dlqa_core.data.stored_data import read_data_file
from dlqa_core.data.table import Table
from dlqa_core.data.table_files import TableFile, open_table
from dlqa_core.data.table_files.readings import PANDAS_MISSING, change_in, with_booleans
from dlqa_core.data.user_table import UserTable
from sweeps.studyfile.study import DatasetEntry

log = logging.getLogger(__name__)

_MOST_COLUMNS_NAMED = 10


def load(dataset: DatasetEntry, root: Path | None, seed: int) -> Data:
    """Load the table or the images that an entry names. `root` is the folder of the known datasets."""
    if dataset.modality == "images":
        return load_images(
            dataset.path or dataset.name,
            root=root,
            label=dataset.label or None,
            sensitive=str(dataset.sensitive[0]) if dataset.sensitive else None,
            max_rows=dataset.max_rows,
            seed=seed,
            **dataset.task,
            **vars(dataset.image_format),
        )
    if dataset.coded:
        return read_data_file(dataset.coded)
    if dataset.frame is not None:
        with at("frame"):
            frame = UserTable.of_frame(with_plain_types(dataset.frame), dataset.form).frame
        return _coded(dataset, frame, seed)
    if dataset.path is None:
        return load_dataset(
            dataset.name,
            root=root,
            sensitive=dataset.sensitive,
            drop=dataset.drop,
            freeze=dataset.freeze,
            max_rows=dataset.max_rows,
            seed=seed,
            **dataset.task,
        )
    return _load_own_table(dataset, dataset.path, seed)


def _load_own_table(dataset: DatasetEntry, path: Path, seed: int) -> Table:
    with at("path"):
        sensitive = [each if isinstance(each, str) else each.name for each in dataset.sensitive or ()]
        file = open_table(path, dataset.form, expected=[dataset.label, *sensitive, *dataset.drop])
        file.log_notes()
        _warn_of_losses(dataset, file)
    return _coded(dataset, file.tidy, seed)


def _coded(dataset: DatasetEntry, frame: pd.DataFrame, seed: int) -> Table:
    if gaps := {name: count for name, count in frame.isna().sum().items() if count}:
        counts = ", ".join(f"{count:,} in {name}" for name, count in gaps.items())
        log.info(
            "%s: missing values: %s. Each is a category of its own; a row with no label is left out.",
            dataset.alias,
            counts,
        )
    roles: dict[str, Any] = {"label": dataset.label, "positive": dataset.positive, "sensitive": dataset.sensitive or ()}
    roles |= {
        "drop": dataset.drop,
        "freeze": dataset.freeze,
        "max_rows": dataset.max_rows,
        "seed": seed,
        **dataset.task,
    }
    # `get_dummies` writes True and False, which a file of text gives as words.
    flags = pd.DataFrame({name: with_booleans(frame[name]) for name in _features(dataset, frame)})
    groups = find_one_hot_groups(flags, list(frame))
    if groups and dataset.one_hot:
        typed = frame.assign(**{name: flags[name] for each in groups for name in each.columns})
        return table_with_groups(typed, groups, **roles)
    if groups:
        log.warning(
            "%s: %s look like one-hot columns, but are coded one by one, so generated rows may be impossible. "
            "`one_hot: true` codes each such group as one column.",
            dataset.alias,
            "; ".join(map(str, groups[:_MOST_COLUMNS_NAMED])),
        )
    return table_from_frame(frame, **roles)


def _features(dataset: DatasetEntry, frame: pd.DataFrame) -> list[str]:
    others = {name.strip().casefold() for name in (dataset.label, *dataset.drop)}
    return [name for name in frame if name.casefold() not in others]


def _warn_of_losses(dataset: DatasetEntry, file: TableFile) -> None:
    """Name the columns that a study reads otherwise than pandas does, and for which it has no `text` or `missing`."""
    settled, changes = {name.strip().casefold() for name in dataset.form.text}, []
    for name in (each for each in _features(dataset, file.tidy) if each.casefold() not in settled):
        tidy, written = file.tidy[name], file.written[name]
        is_agreed = written.str.strip().isin([*PANDAS_MISSING, *dataset.form.missing])
        if change := change_in(tidy[~is_agreed], written[~is_agreed]):
            changes.append(f"in {name}, {change}")
        elif (is_word := is_agreed & tidy.notna()).any():
            changes.append(f"in {name}, {tidy[is_word].iloc[0]!r} is not missing, although it is to pandas")
    if changes:
        log.warning(
            "%s: %s. `text: [COLUMN]` keeps a column as it is written, and `missing: [WORD]` makes a word missing.",
            dataset.alias,
            "; ".join(changes[:_MOST_COLUMNS_NAMED]),
        )
