"""Load the user's one model, as a command names it, together with their images."""

import dataclasses
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlqa_core.auditing.images import doubts_about, image_subject
from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import blaming, is_reference, refer_to
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.data.image_loading import images_from, read_raw_images
from dlqa_core.data.images import Images
from dlqa_core.data.raw_images import ImageFormat, converted
from dlqa_core.data.regression import Task
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.metrics.detectors.mahalanobis import Mahalanobis
from dlqa_core.models.user.exported import load_exported
from dlqa_core.models.user.image_architectures import saved_module
from dlqa_core.models.weights import read_weights_file
from sweeps.studyfile.entries import method_from_text

_SAME_SPLIT = "The test images are new to these weights only if --seed is the one that they were trained with."


def require_model_for(model: Any, preprocess: Any, outputs: str | None) -> None:
    """Refuse `preprocess` and `outputs` if there is no model for them to describe."""
    if model is None and (preprocess is not None or outputs):
        raise InputError("preprocess and outputs describe a model of your own, but no model was given.")


def detector_from(text: str) -> Detector | None:
    """Return the detector that an option names, or None for `none`.

    An audit is quick, so the default takes fewer references than in a study, and no step.
    """
    if text == "none":
        return None
    if text == "mahalanobis":
        return Mahalanobis(references=2000, step_size=0)
    return method_from_text([Detector], text).method


def loaded(given: Any) -> Any:
    """Return an object as it is, or load the one that a text or a path names."""
    if not isinstance(given, str | Path):
        return given
    path = Path(given).expanduser()
    if not path.is_file():
        if is_reference(str(given)):
            return refer_to(str(given), Path.cwd()).load()
        raise InputError(
            f"There is no file {path}. Name a model as file.py:name, module:name or an exported .pt2 file."
        )
    if path.suffix == ".py":
        raise InputError(f"Say which object of {path} is meant, as {path}:name.")
    if path.suffix == ".safetensors":
        raise InputError(f"{path} holds only weights. Load them into their module in a Python file, and name that.")
    if path.suffix != ".pt2" or not zipfile.is_zipfile(path):
        raise InputError(
            f"{path} is not a .pt2 file from torch.export, and other saved models can run code as they load. "
            "If you trust it, load it in a Python file of your own, and name that as file.py:name."
        )
    with blaming(f"Loading {path}"):
        return load_exported(path.read_bytes())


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
    seed: int,
    *,
    only_to_test: bool,
    dropout: float = 0.0,
) -> tuple[Subject[Images], list[str]]:
    """Read the images, load or train the model, and return the subject with notes on it.

    Grey images are tried in colour, and the reverse, if the model refuses them.
    """
    require_model_for(model, preprocess, outputs)
    is_saved = isinstance(model, str | Path) and Path(model).suffix == ".safetensors"
    saved = read_weights_file(Path(model).expanduser()) if is_saved else None
    model, preprocess = None if saved else loaded(model), loaded(preprocess)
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
