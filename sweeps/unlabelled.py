"""Reading unlabelled inputs so that they are like the labelled ones that a model was trained on."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.auditing.rows import typical
from dlqa_core.data.image_loading import is_image_source, read_pictures
from dlqa_core.data.names import match_name
from dlqa_core.data.pictures import Look, Pictures
from dlqa_core.errors import InputError
from dlqa_core.own.by_number import numbered_subject
from dlqa_core.own.code import blaming
from dlqa_core.own.model import OwnModel
from dlqa_core.subject import Subject
from sweeps.audit_data import read_for_model, split_spellings
from sweeps.options import Roles
from sweeps.own_model import ImageFiles, loaded, with_images
from sweeps.tables import Format

# For the network that stands in for the user's, so that every method works on it.
_DROPOUT = 0.2


class Candidates(NamedTuple):
    subject: Subject
    inputs: Tensor
    # The column that says which input is which, and its values.
    key: str
    names: NDArray[Any]
    notes: list[str]


def unlabelled_pictures(source: str | Path, look: Look, root: Path | None) -> tuple[Pictures, str]:
    """With what their names are. Of a source that has a split, the test images."""
    pictures = read_pictures(source, look, root, labelled=False)
    if pictures.is_test is not None:
        remarks = (*pictures.remarks, "The unlabelled images have a split, so only their test part was taken.")
        pictures = Pictures(pictures.pixels[pictures.is_test], pictures.names[pictures.is_test], remarks=remarks)
    return pictures, "file" if isinstance(source, Path) and source.is_dir() else "row"


def image_candidates(given: ImageFiles, unlabelled: str, model: dict[str, Any], seed: int) -> Candidates:
    if not is_image_source(unlabelled):
        raise InputError(f"{unlabelled} is not a folder of images, an .npz or .npy file, or a known set.")
    subject, notes = with_images(given, **model, seed=seed, only_to_test=True, dropout=_DROPOUT)
    channels, height, width = subject.table.input_shape
    look = Look(size=(height, width), channels=channels if channels < 4 else None, bounds=given.look.bounds)
    pictures, key = unlabelled_pictures(ImageFiles(data=unlabelled, look=look).source, look, given.root)
    names = pictures.names if key == "file" else pictures.names.astype(int)
    return Candidates(subject, subject.model.stored(pictures.pixels), key, names, [*notes, *pictures.remarks])


def table_candidates(
    data: str, unlabelled: str, form: Format, roles: Roles, model: dict[str, Any], *, is_regression: bool
) -> Candidates:
    if roles.label is None or model["model"] is None:
        raise InputError("A table needs --label and --model.")
    training, _ = split_spellings(
        read_for_model(Path(data).expanduser(), form, [roles.label, *roles.drop]), roles.label
    )
    label, *dropped = (match_name("column", name, training.columns) for name in (roles.label, *roles.drop))
    training = training[training[label].notna()]
    columns = list(training.columns.drop([label, *dropped]))
    others, _ = split_spellings(read_for_model(Path(unlabelled).expanduser(), form, columns), label)
    others = others[[match_name(f"column of {unlabelled}, which needs", name, others.columns) for name in columns]]
    frame = pd.concat([training[columns], others.set_axis(columns, axis=1)], ignore_index=True)
    own, preprocess = loaded(model["model"]), loaded(model["preprocess"])

    def attempt(rows: pd.DataFrame, notes: list[str]) -> Candidates:
        with blaming("The model"):
            subject = numbered_subject(
                rows,
                training[label],
                roles.positive,
                lambda probe, labels: OwnModel(own, probe, labels, preprocess=preprocess, outputs=model["outputs"]),
                is_regression=is_regression,
            )
            with_gaps = subject.model.as_inputs(np.unique(rows.isna().to_numpy().argmax(axis=0))[:, None])
            if not subject.model.scores(with_gaps).isfinite().all():
                raise InputError("The model's outputs are not numbers (NaN) for some rows.")
        inputs = subject.model.stored(subject.table.test.inputs)
        return Candidates(subject, inputs, "row", np.arange(len(others)), notes)

    try:
        return attempt(frame, [])
    except InputError:
        if not (gaps := [name for name in frame if frame[name].isna().any()]):
            raise
    note = f"The model cannot take missing values, so those in {', '.join(gaps)} became the median or commonest value."
    return attempt(frame.fillna({name: typical(frame[name]) for name in gaps}), [note])
