"""Load a declared dataset, or the user's own DataFrame, as a coded `Table`."""

import dataclasses
import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dlqa_core.base.errors import InputError, at, require, unknown
from dlqa_core.base.identity import random_stream
from dlqa_core.data.catalogue import CATALOGUE
from dlqa_core.data.coding import (
    Codes,
    Column,
    code_as_constant,
    code_feature,
    code_groups,
    looks_like_names,
    looks_like_row_numbers,
)
from dlqa_core.data.declaration import Dataset, Partition, Roles
from dlqa_core.data.fetching import data_root, fetch
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.data.names import match_name, spelling
from dlqa_core.data.regression import BANDS, Regression, Task, as_targets, bands, is_regression
from dlqa_core.data.splitting import TRAINING_SHARE, stratified_split
from dlqa_core.data.table import ON_FIRST_USE, Split, Table
from dlqa_core.data.threshold import Threshold

MOST_GROUPS = 256
MOST_CATEGORIES = 10_000
FEWEST_ROWS_PER_CLASS = 5


def load_dataset(
    name: str,
    *,
    root: str | Path | None = None,
    sensitive: Sequence[str | Partition] | None = None,
    drop: Sequence[str] = (),
    freeze: Sequence[str] = (),
    max_rows: int | None = None,
    task: Task = "classification",
    error_threshold: float | None = None,
    seed: int = 0,
) -> Table:
    """Load a dataset that `dlqa list` names, downloading it into the data folder `root` if it is not there.

    `sensitive` replaces the dataset's sensitive columns, and `max_rows` keeps a stratified sample. A numeric label can
    be the target of a `task` of regression, where a fault is an error above `error_threshold`.
    """
    if name in IMAGE_SETS:
        raise InputError(f"{name} is a set of images, which `load_images` loads.")
    if name not in CATALOGUE:
        raise unknown("dataset", name, CATALOGUE)
    dataset = CATALOGUE[name]
    frame = read_clean(dataset, data_root(root))
    roles = dataset.roles
    if sensitive is not None:
        roles = dataclasses.replace(roles, sensitive=_partitions(frame, sensitive, roles.sensitive))
    return _code_table(frame, roles, drop, freeze, max_rows, seed, task, error_threshold)


def table_from_frame(
    frame: pd.DataFrame,
    *,
    label: str,
    positive: object = None,
    sensitive: Sequence[str | Partition] = (),
    drop: Sequence[str] = (),
    freeze: Sequence[str] = (),
    max_rows: int | None = None,
    task: Task = "classification",
    error_threshold: float | None = None,
    seed: int = 0,
) -> Table:
    """Code the user's own table. Labels other than `positive` are negative; rows with no label are left out."""
    with at("label"):
        label = match_name("column", label, frame.columns)
    frame = frame[frame[label].notna()]
    if is_regression(task, error_threshold):
        require(positive is None, "positive", "left out in a regression", positive)
        roles = Roles(label=Partition(label), sensitive=_partitions(frame, sensitive))
        return _code_table(frame, roles, drop, freeze, max_rows, seed, task, error_threshold)
    roles = Roles(label=_classes(frame[label], positive), sensitive=_partitions(frame, sensitive))
    return _code_table(frame, roles, drop, freeze, max_rows, seed, task, error_threshold)


def _classes(labels: pd.Series, positive: object) -> Partition:
    """Divide the labels into the negative class and the positive one, which is one value or a rule such as `>0`."""
    name, values = str(labels.name), {spelling(value): value for value in labels.unique().tolist()}
    if threshold := Threshold.for_label(labels, positive):
        members = tuple(value for value in values.values() if threshold.holds(float(value)))
        return Partition(name, {str(threshold.opposite): None, str(threshold): members})
    with at("positive"):
        word = match_name(f"value of {name}", spelling(positive), values)
    others = [other for other in values if other != word]
    return Partition(name, {others[0] if len(others) == 1 else f"not {word}": None, word: (values[word],)})


def read_clean(dataset: Dataset, root: Path) -> pd.DataFrame:
    """Return the publisher's rows after cleaning, in their own words and units."""
    parts = [
        pd.read_csv(
            io.BytesIO(content),
            sep=dataset.separator,
            names=dataset.columns or None,
            comment=dataset.comment,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=list(dataset.missing),
            low_memory=False,
        )
        for content in fetch(dataset, root)
    ]
    frame = pd.concat(parts, ignore_index=True)
    if dataset.where:
        frame = frame.query(dataset.where)
    frame = frame[list(dataset.keep)] if dataset.keep else frame.drop(columns=list(dataset.drop))
    return frame.dropna().reset_index(drop=True)


def _partitions(
    frame: pd.DataFrame, wanted: Sequence[str | Partition], declared: Sequence[Partition] = ()
) -> tuple[Partition, ...]:
    """Match the sensitive columns that the user asked for. A bare name takes its `declared` groups, if it has any."""
    known = {name: Partition(name) for name in frame.columns} | {each.name: each for each in declared}
    partitions = []
    for index, entry in enumerate(wanted):
        with at("sensitive", index):
            if isinstance(entry, str):
                partitions.append(known[match_name("column", entry, known)])
                continue
            name = match_name("column", entry.name, frame.columns)
            if not pd.api.types.is_numeric_dtype(frame[name]):
                raise InputError(f"Column {name!r} holds text, so it cannot be cut at numbers.")
            partitions.append(dataclasses.replace(entry, name=name))
    return tuple(partitions)


def _code_table(
    frame: pd.DataFrame,
    roles: Roles,
    drop: Sequence[str],
    freeze: Sequence[str],
    max_rows: int | None,
    seed: int,
    task: Task,
    error_threshold: float | None,
) -> Table:
    """Sample, split and code a clean frame. Bins and a regression's scaling are fitted on the training rows."""
    frame = _without(frame, drop, roles).reset_index(drop=True)
    with at("label"):
        name, targets = roles.label.column, None
        if is_regression(task, error_threshold):
            targets = as_targets(name, frame[name].to_numpy())
            label, labels = Column(name, (name,), (name,)), bands(targets, targets)
        else:
            label, labels = code_groups(frame[name], roles.label)
    random = random_stream("split", seed)
    if max_rows is not None and max_rows < len(frame):
        require(max_rows > 0, "max_rows", "positive", max_rows)
        kept, _ = stratified_split(labels, max_rows / len(frame), random)
        frame, labels = frame.iloc[kept[:max_rows]], labels[kept[:max_rows]]
    if targets is not None and len(labels) < BANDS * FEWEST_ROWS_PER_CLASS:
        raise InputError(f"There are only {len(labels)} rows; a regression needs {BANDS * FEWEST_ROWS_PER_CLASS}.")
    if targets is None:
        for word, count in zip(label.words, np.bincount(labels, minlength=2), strict=True):
            if count < FEWEST_ROWS_PER_CLASS:
                raise InputError(
                    f"Only {count} rows have {label.name} {word!r}; a class needs {FEWEST_ROWS_PER_CLASS}."
                )
    train, test = stratified_split(labels, TRAINING_SHARE, random)

    partitions = {partition.column: partition for partition in roles.sensitive}
    coded: dict[str, tuple[Column, Codes]] = {}
    remarks = []
    for name in frame.columns.drop(roles.label.column):
        if name in partitions:
            with at("sensitive"):
                coded[name] = code_groups(frame[name], partitions[name])
        elif looks_like_names(frame[name]):
            coded[name] = code_as_constant(frame[name])
            remarks.append(f"{name} looks like an identifier or free text, so it is held at one value in coded rows.")
        else:
            coded[name] = code_feature(frame[name], train, categorical=name in roles.categorical)
            if looks_like_row_numbers(frame[name]):
                remarks.append(f"{name} looks like an identifier, but is used as a number. If it is one, drop it.")
    columns = tuple(column for column, _ in coded.values())
    sensitive = tuple(list(coded).index(name) for name in partitions)
    with at("freeze"):
        frozen = tuple(sorted({list(coded).index(match_name("column", name, coded)) for name in freeze}))
        if set(frozen) & set(sensitive):
            raise InputError("A sensitive column cannot be frozen: changing it is the test.")
    _check_columns(columns, sensitive, frozen)

    regression = None if targets is None else Regression.of(targets[frame.index[train]], error_threshold)
    answers = (
        regression.scaled(targets[frame.index]).astype(np.float32)
        if regression and targets is not None
        else labels.astype(np.int8)
    )
    rows = Split(np.stack([codes.astype(np.int16) for _, codes in coded.values()], axis=1), answers)
    return Table(
        columns=columns,
        sensitive=sensitive,
        label=label,
        train=rows.take(train),
        test=rows.take(test),
        test_clusters=ON_FIRST_USE,
        label_bias_range=roles.label_bias_range,
        frozen=frozen,
        positions=frame.index.to_numpy()[np.concatenate([train, test])],
        remarks=tuple(remarks),
        regression=regression,
        categorical=tuple(at for at, name in enumerate(coded) if name in roles.categorical),
    )


def _without(frame: pd.DataFrame, drop: Sequence[str], roles: Roles) -> pd.DataFrame:
    """Return the frame without the columns in `drop`, none of which may be the label or sensitive."""
    needed = [partition.column for partition in (roles.label, *roles.sensitive)]
    if len(set(needed)) < len(needed):
        raise InputError("The label and the sensitive columns must all be different columns.", "sensitive")
    dropped = []
    for index, name in enumerate(drop):
        with at("drop", index):
            dropped.append(match_name("column", name, frame.columns))
            if dropped[-1] in needed:
                raise InputError(f"{name!r} is the label or a sensitive column, so it cannot be dropped.")
    return frame.drop(columns=dropped)


def _check_columns(columns: Sequence[Column], sensitive: Sequence[int], frozen: Sequence[int]) -> None:
    """Raise `InputError` if the columns have too many categories or groups, or leave nothing to compare or search."""
    for index, column in enumerate(columns):
        if index in sensitive and len(column.words) < 2:
            raise InputError(
                f"The sensitive column {column.name!r} has one value, so there are no groups to compare.", "sensitive"
            )
        if len(column.words) > MOST_CATEGORIES:
            raise InputError(
                f"Column {column.name!r} has {len(column.words):,} categories; the limit is {MOST_CATEGORIES:,}. "
                "If it is an identifier or free text, list it under `drop`."
            )
    groups = math.prod(len(columns[index].words) for index in sensitive)
    if groups > MOST_GROUPS:
        raise InputError(f"The sensitive columns make {groups:,} groups; the limit is {MOST_GROUPS}.", "sensitive")
    if all(index in (*sensitive, *frozen) or len(column.words) < 2 for index, column in enumerate(columns)):
        raise InputError("No column varies apart from sensitive and frozen ones, so there is nothing to search.")
