"""Load the user's images together with the model that is to be tested on them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlqa_core.auditing.images import doubts_about, image_subject
from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import blaming
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.data.image_loading import images_from, read_raw_images
from dlqa_core.data.images import Images
from dlqa_core.data.raw_images import ImageFormat, converted
from dlqa_core.data.regression import Task
from dlqa_core.harness.subject import Subject
from dlqa_core.models.user.image_architectures import saved_module
from dlqa_core.models.weights import read_weights_file
from sweeps.single_model.user_model import loaded, require_model_for

_SAME_SPLIT = "The test images are new to these weights only if --seed is the one that they were trained with."


@dataclass(frozen=True, kw_only=True)
class ImageFiles:
    """Image files are the user's images as a command names them: where they are, and how to read them."""

    data: str | Path
    image_format: ImageFormat
    root: Path | None = None
    label: str | None = None
    sensitive: str | None = None
    task: Task = "classification"

    @property
    def source(self) -> str | Path:
        """Return the path, or the name of a known set. A file or folder goes before a set of the same name."""
        path = Path(self.data).expanduser()
        return str(self.data) if str(self.data) in IMAGE_SETS and not path.exists() else path


def with_images(
    given: ImageFiles,
    model: Any,
    preprocess: Any,
    outputs: str | None,
    classes: Sequence[str] | None,
    seed: int,
    *,
    only_to_test: bool,
    dropout: float = 0.0,
) -> tuple[Subject[Images], list[str]]:
    """Read the images, load or train the model, and return the subject with notes on it.

    Grey images are tried in colour, and the reverse, if the model refuses them.
    """
    require_model_for(model, preprocess, outputs, classes)
    is_saved = isinstance(model, str | Path) and Path(model).suffix == ".safetensors"
    saved = read_weights_file(Path(model).expanduser()) if is_saved else None
    model, preprocess = loaded(None if saved else model, preprocess)
    raw = read_raw_images(given.source, given.image_format, given.root)
    only_to_test = only_to_test and model is not None

    def attempt(channels: int) -> tuple[Subject[Images], list[str]]:
        pixels = (
            raw.pixels if channels == raw.pixels.shape[1] else converted(raw.pixels, ImageFormat(channels=channels))
        )
        images = images_from(
            dataclasses.replace(raw, pixels=pixels),
            given.image_format,
            given.source,
            given.label,
            given.sensitive,
            seed=seed,
            only_to_test=only_to_test,
            task=given.task,
        )
        module, origin = saved_module(saved, images) if saved else (model, None)
        with blaming(f"The model, on images shaped {images.input_shape} (see --size and --channels),"):
            subject, description = image_subject(images, module, preprocess, outputs, seed, dropout)
            doubts = doubts_about(subject)
        subject.origin, subject.data_root = subject.origin or origin, given.root
        notes = [description, *doubts, *images.remarks]
        if saved is not None and raw.is_test is None:
            notes.append(_SAME_SPLIT)
        return subject, notes

    channels = raw.pixels.shape[1]
    try:
        return attempt(channels)
    except InputError as refusal:
        if given.image_format.channels or (model is None and saved is None):
            raise
        try:
            return attempt(1 if channels == 3 else 3)
        except InputError:
            raise refusal from None
