"""Read unlabelled inputs so that they are like the labelled ones that a model was trained on."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from dlqa_core.auditing.numbered_rows import numbered_subject
from dlqa_core.auditing.rows import typical
from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import blaming
from dlqa_core.data.image_loading import is_image_source, read_raw_images
from dlqa_core.data.names import match_name
from dlqa_core.data.raw_images import ImageFormat, RawImages
from dlqa_core.data.table_files import Format
from dlqa_core.harness.subject import Subject
from dlqa_core.models.user.table_model import PROBE_ROWS, UserModel
from sweeps.single_model.audit_data import read_for_model, split_spellings
from sweeps.single_model.image_subjects import ImageFiles, with_images
from sweeps.single_model.roles import ColumnRoles
from sweeps.single_model.user_model import loaded

# For the network that stands in for the user's, so that every method works on it.
_DROPOUT = 0.2


class Candidates(NamedTuple):
    """Candidates are the unlabelled inputs to order, with the subject that scores them."""

    subject: Subject
    inputs: Tensor
    # The columns that say which input is which, the main one first.
    names: dict[str, NDArray[Any]]
    notes: list[str]


def unlabelled_images(
    source: str | Path, image_format: ImageFormat, root: Path | None, *, is_training: bool = False
) -> tuple[RawImages, str]:
    """Read images without labels, and say whether a `file` or a `row` names each.

    Of a source that has a split, only the training part or the test part is taken.
    """
    images = read_raw_images(source, image_format, root, labelled=False)
    if images.is_test is not None and (is_kept := images.is_test != is_training).any():
        remark = f"{source} has a split, so only its {'training' if is_training else 'test'} part was taken."
        images = RawImages(images.pixels[is_kept], images.names[is_kept], remarks=(*images.remarks, remark))
    return images, "file" if isinstance(source, Path) and source.is_dir() else "row"


def without_file(images: RawImages, source: str, file: Path) -> RawImages:
    """Leave out a picture that the command itself writes, which may lie among its inputs."""
    is_kept = images.names != Path(os.path.relpath(file.resolve(), Path(source).expanduser().resolve())).as_posix()
    if is_kept.all():
        return images
    return RawImages(images.pixels[is_kept], images.names[is_kept], remarks=images.remarks)


def image_candidates(given: ImageFiles, unlabelled: str, model: dict[str, Any], seed: int, sheet: Path) -> Candidates:
    """Load or train the model on the `given` images, and read the unlabelled ones in the same format."""
    if not is_image_source(unlabelled):
        raise InputError(f"{unlabelled} is not a folder of images, an .npz or .npy file, or a known set.")
    subject, notes = with_images(given, **model, seed=seed, only_to_test=True, dropout=_DROPOUT)
    image_format = ImageFormat.like(subject.data.input_shape, given.image_format.bounds)
    images, key = unlabelled_images(
        ImageFiles(data=unlabelled, image_format=image_format).source, image_format, given.root
    )
    images = without_file(images, unlabelled, sheet)
    names = images.names if key == "file" else images.names.astype(int)
    return Candidates(subject, subject.model.stored(images.pixels), {key: names}, [*notes, *images.remarks])


def table_candidates(
    data: str, unlabelled: str, form: Format, roles: ColumnRoles, model: dict[str, Any], *, is_regression: bool
) -> Candidates:
    """Load the model for the training table, and read the unlabelled rows with the same columns and spellings."""
    if roles.label is None or model["model"] is None:
        raise InputError("A table needs --label and --model.")
    training, training_as_written = split_spellings(
        read_for_model(Path(data).expanduser(), form, [roles.label, *roles.drop]), roles.label
    )
    label, *dropped = (match_name("column", name, training.columns) for name in (roles.label, *roles.drop))
    has_label, columns = training[label].notna(), list(training.columns.drop([label, *dropped]))
    text = [*training[columns].select_dtypes("str"), *dropped]
    others = read_for_model(Path(unlabelled).expanduser(), form, columns, text=text, by_line=True)
    others, _ = split_spellings(others, label)
    matched = [match_name(f"column of {unlabelled}, which needs", name, others.columns) for name in columns]
    names = {"row": np.arange(len(others)), "line": others.index.to_numpy()}
    names |= {f"input_{name}": others[name].to_numpy() for name in others.columns.drop(matched)}
    frame = pd.concat([training.loc[has_label, columns], others[matched].set_axis(columns, axis=1)], ignore_index=True)
    frames = [frame]
    if training_as_written is not None:
        spellings = {
            name: dict(zip(training[name], training_as_written[name], strict=True))
            for name in columns
            if not training[name].equals(training_as_written[name])
        }
        frames.append(frame.replace(spellings))
    model = model | dict(zip(("model", "preprocess"), loaded(model["model"], model["preprocess"]), strict=True))
    subject, notes = _best_understood(frames, training.loc[has_label, label], roles.positive, model, is_regression)
    return Candidates(subject, subject.model.stored(subject.data.test.inputs), names, notes)


def _best_understood(frames: list[pd.DataFrame], *how: Any) -> tuple[Subject, list[str]]:
    """Return the subject and notes for the spelling of the rows that the model understands best.

    A model that meets spellings it does not know refuses them, or else fits its training rows worse.
    """
    readings, refusals = [], []
    for frame in frames:
        try:
            readings.append(_with_or_without_gaps(frame, *how))
        except InputError as error:
            refusals.append(error)
    if not readings:
        raise refusals[0]
    return readings[0] if len(readings) == 1 else min(readings, key=lambda reading: _training_loss(reading[0]))


def _training_loss(subject: Subject) -> float:
    rows = subject.training.take(np.arange(min(PROBE_ROWS, len(subject.training))))
    scores = subject.model.scores(subject.model.as_inputs(rows.inputs))
    labels = scores.new_tensor(rows.labels)
    return float(mse_loss(scores, labels) if subject.data.regression else cross_entropy(scores, labels.long()))


def _with_or_without_gaps(
    frame: pd.DataFrame, answers: pd.Series, positive: str | None, model: dict[str, Any], is_regression: bool
) -> tuple[Subject, list[str]]:
    """Return the subject and notes for the rows, with missing values filled in only if the model needs that."""

    def make(probe: pd.DataFrame, labels: Any) -> UserModel:
        options = {key: model[key] for key in ("preprocess", "outputs")}
        return UserModel(model["model"], probe, labels, **options, wants_confidence=True)

    def attempt(rows: pd.DataFrame) -> Subject:
        with blaming("The model"):
            subject = numbered_subject(rows, answers, positive, make, is_regression=is_regression)
            with_gaps = subject.model.as_inputs(np.unique(rows.isna().to_numpy().argmax(axis=0))[:, None])
            if not subject.model.scores(with_gaps).isfinite().all():
                raise InputError("The model's outputs are not numbers (NaN) for some rows.")
        return subject

    try:
        return attempt(frame), []
    except InputError:
        if not (gaps := [name for name in frame if frame[name].isna().any()]):
            raise
    note = f"The model cannot take missing values, so those in {', '.join(gaps)} became the median or commonest value."
    return attempt(frame.fillna({name: typical(frame[name]) for name in gaps})), [note]
