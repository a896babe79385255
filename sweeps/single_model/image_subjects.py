"""Load the user's images together with the model that is to be tested on them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dlqa_core.auditing.images import ImageSubject, own_image_subject, trained_image_subject
from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import blaming_model
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.data.image_loading import images_from, read_raw_images
from dlqa_core.data.images import Images
from dlqa_core.data.raw_images import ImageFormat, RawImages, converted
from dlqa_core.data.regression import Task
from dlqa_core.models.user.image_architectures import saved_module
from dlqa_core.models.user.image_classes import ImageClasses
from dlqa_core.models.user.onnx_models import OnnxModel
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
    device: torch.device | None = None,
    dropout: float = 0.0,
) -> ImageSubject:
    """Read the images, load or train the model, and return the subject with notes and doubts on its reading.

    Grey images are tried in colour, and the reverse, if the model refuses them.
    """
    require_model_for(model, preprocess, outputs, classes)
    is_saved = isinstance(model, str | Path) and Path(model).suffix == ".safetensors"
    saved = read_weights_file(Path(model).expanduser()) if is_saved else None
    model, preprocess = loaded(None if saved else model, preprocess)
    raw = read_raw_images(given.source, given.image_format, given.root, keeps_depth=True)
    if isinstance(model, OnnxModel) and model.takes_bytes and not preprocess and given.image_format.bounds == (0, 1):
        # Only now, since the files' own values may well run from 0 to 1.
        given = dataclasses.replace(given, image_format=dataclasses.replace(given.image_format, bounds=(0, 255)))
    only_to_test = only_to_test and model is not None

    def attempt(channels: int) -> ImageSubject:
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
        if module is None:
            found = trained_image_subject(images, seed, dropout, device)
        else:
            with blaming_model(f"The model, on images shaped {images.input_shape} (see --size and --channels),"):
                found = own_image_subject(images, _classes(raw, images, classes), module, preprocess, outputs, device)
        found.subject.origin, found.subject.data_root = found.subject.origin or origin, given.root
        found.notes.extend(images.remarks)
        if saved is not None and raw.is_test is None:
            found.notes.append(_SAME_SPLIT)
        return found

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


def _classes(raw: RawImages, images: Images, told: Sequence[str] | None) -> ImageClasses:
    """Return the images' classes, with any empty folder in its place among them."""
    if told is not None and images.regression:
        raise InputError("A regression has no --classes.")
    if images.regression:
        return ImageClasses(())
    words = tuple(sorted((*images.label.words, *raw.empty_classes))) if raw.empty_classes else images.label.words
    present = {images.label.words[each] for each in np.union1d(images.train.labels, images.test.labels)}
    return ImageClasses(words, frozenset(words) - present, told.split(",") if isinstance(told, str) else told)
