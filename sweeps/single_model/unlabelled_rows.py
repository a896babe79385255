"""Read unlabelled rows so that they reach a model as its training rows did."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlqa_core.auditing.frame_layout import flattened, layouts_for
from dlqa_core.auditing.notes import notes_on_file
from dlqa_core.auditing.numbered_rows import numbered_subject
from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import blaming_model
from dlqa_core.data.names import match_name
from dlqa_core.data.table_files import Format, TableFile, open_table
from dlqa_core.data.table_files.readings import own_reading
from dlqa_core.data.user_table import UserTable
from sweeps.single_model.roles import ColumnRoles
from sweeps.single_model.unlabelled import Candidates
from sweeps.single_model.user_model import loaded


def table_candidates(
    data: str, unlabelled: str, form: Format, roles: ColumnRoles, model: dict[str, Any], *, is_regression: bool
) -> Candidates:
    """Load the model for the training table, and read the unlabelled rows with the same columns and readings."""
    if roles.label is None or model["model"] is None:
        raise InputError("A table needs --label and --model.")
    training = UserTable.of_file(Path(data).expanduser(), form, [roles.label, *roles.drop])
    known, whole = flattened(training.frame)
    label, *dropped = (match_name("column", name, known.columns) for name in (roles.label, *roles.drop))
    columns = [name for name in whole.columns if name not in (label, *dropped)]
    file = _open_like(Path(unlabelled).expanduser(), form, training, columns)
    others = file.tidy if file.stored is None else flattened(file.stored)[0]
    given = {match_name(f"column of {unlabelled}, which needs", name, others.columns): name for name in columns}
    has_label = known[label].notna().to_numpy()
    if training.file and training.readings and file.stored is None:
        both = UserTable.of_text(training.file.joined(has_label, file, given), _for_columns(form, columns))
        frame, readings = both.frame, both.readings
        notes = [f"{file.path.name}: {note}." for note in file.notes]
    else:
        if file.stored is None:
            text = [name for name in given if not pd.api.types.is_numeric_dtype(others[name])]
            others = others.assign(**{name: file.written[name].mask(file.written[name] == "") for name in text})
        given |= {name: name for name in whole.levels if name in others}
        frame = _in_same_types(
            known.loc[has_label, list(given.values())], others[list(given)].rename(columns=given), file
        )
        both, readings, notes = training, {}, []
        whole = dataclasses.replace(whole, levels={name: each for name, each in whole.levels.items() if name in frame})
    options = model | dict(zip(("model", "preprocess"), loaded(model["model"], model["preprocess"]), strict=True))
    with blaming_model():
        layouts, answers = layouts_for(whole, [label, *dropped]), known.loc[has_label, label]
        subject, own, matched = numbered_subject(
            frame, readings, layouts, answers, roles.positive, is_regression=is_regression, **options
        )
    notes = [*own.doubts, *own.notes, *matched.notes, *notes]
    if readings:
        notes += notes_on_file(both, matched.with_gaps)
    if matched.filled:
        filled = ", ".join(matched.filled)
        notes.append(
            f"The model cannot take missing values, so those in {filled} became the median or commonest value."
        )
    names = {"row": np.arange(len(others)), "line": file.lines}
    for name in (each for each in file.tidy if each not in given or each in whole.levels):
        names[f"input_{name}"] = file.written[name].str.strip().to_numpy()
    return Candidates(subject, subject.model.stored(subject.data.test.inputs), names, notes)


def _open_like(path: Path, form: Format, training: UserTable, columns: list[str]) -> TableFile:
    """Open the unlabelled file, with text wherever the training table has it and in every column of its own."""
    types = training.file.tidy.dtypes if training.file and training.readings else training.frame.dtypes.rename(str)
    numbers = {name.casefold() for name in columns if pd.api.types.is_any_real_numeric_dtype(types[name])}
    own = _for_columns(form, columns)
    return open_table(path, own, expected=columns, is_text=lambda name: name.casefold() not in numbers)


def _for_columns(form: Format, columns: list[str]) -> Format:
    wanted = {name.casefold() for name in columns}
    return dataclasses.replace(form, text=tuple(name for name in form.text if name.strip().casefold() in wanted))


def _in_same_types(training: pd.DataFrame, others: pd.DataFrame, file: TableFile) -> pd.DataFrame:
    """Join the rows of two files, of which one is Parquet, in the types of the training rows."""
    columns = {}
    for name, known in training.items():
        new = others[name]
        if isinstance(known.dtype, pd.CategoricalDtype):
            new = new.astype(known.cat.categories.dtype)
            known = known.cat.add_categories(pd.Index(new.dropna().unique()).difference(known.cat.categories))
        elif pd.api.types.is_bool_dtype(known) and pd.api.types.is_string_dtype(new):
            new = own_reading(new, new)
        try:
            typed = (
                new if pd.api.types.is_numeric_dtype(known) and new.dtype != known.dtype else new.astype(known.dtype)
            )
        except (ValueError, TypeError) as error:
            raise InputError(f"In {file.path}, {name} is not {known.dtype} as in the training rows: {error}") from error
        columns[name] = pd.concat([known, typed], ignore_index=True)
    return pd.DataFrame(columns)
