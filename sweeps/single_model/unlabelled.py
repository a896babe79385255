"""Read unlabelled inputs so that they are like the labelled ones that a model was trained on."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.auditing.images import doubts_about
from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import blaming_model
from dlqa_core.data.image_loading import is_image_source, read_raw_images
from dlqa_core.data.raw_images import ImageFormat, RawImages
from dlqa_core.harness.subject import Subject
from sweeps.single_model.image_subjects import ImageFiles, with_images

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
    images = read_raw_images(source, image_format, root, labelled=False, keeps_depth=True)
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
    subject, notes, doubts = with_images(given, **model, seed=seed, only_to_test=True, dropout=_DROPOUT)
    with blaming_model():
        notes = [*doubts, *doubts_about(subject), *notes]
    image_format = ImageFormat.like(subject.data.input_shape, given.image_format.bounds)
    images, key = unlabelled_images(
        ImageFiles(data=unlabelled, image_format=image_format).source, image_format, given.root
    )
    images = without_file(images, unlabelled, sheet)
    names = images.names if key == "file" else images.names.astype(int)
    return Candidates(subject, subject.model.stored(images.pixels), {key: names}, [*notes, *images.remarks])
