"""Load a second set of images that a method needs, such as a shifted one."""

from abc import ABC
from dataclasses import dataclass
from pathlib import Path
from typing import NewType

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.base.rowwise import fingerprints
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.data.image_loading import coded, read_raw_images
from dlqa_core.data.images import Images
from dlqa_core.data.raw_images import LABEL, ImageFormat
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_bytes
from dlqa_core.models.space import Recipe

# The name of a known set, or an absolute path.
ImageSource = NewType("ImageSource", str)
# An absolute path.
FileSource = NewType("FileSource", str)
# Some images, such as blank ones, recur by chance.
_IMAGES_COMPARED, _MOST_SHARED = 2000, 0.02


def format_like(data: Images, bounds: tuple[float, float] = (0, 1)) -> ImageFormat:
    """Return the format that gives other images the size and channels of the data."""
    channels, height, width = data.input_shape
    if channels not in (1, 3) or min(height, width) < 2:
        raise InputError(
            f"Other images can be fitted only to grey or colour ones, not to the shape {data.input_shape}."
        )
    return ImageFormat.like(data.input_shape, bounds)


def _fingerprints(images: Tensor) -> Tensor:
    return torch.cat([fingerprints(as_bytes(part)) for part in images.split(_IMAGES_COMPARED)])


@dataclass(frozen=True, kw_only=True)
class FilePrerequisite(Prerequisite, ABC):
    """A file prerequisite is read from the user's files rather than built. In a study, the driver reads it."""

    is_per_model = False

    source: str

    def seconds(self, data: Images, size: Size, recipe: Recipe) -> float:
        return 0


@dataclass(frozen=True, kw_only=True)
class AuxiliaryImages(FilePrerequisite):
    """Auxiliary images are all the images of a `source`, in the size and channels of the data."""

    name = "images"

    labelled: bool

    def load(self, data: Images, root: Path | None = None) -> Tensors:
        """Read the images, with their labels if `labelled`. Refuse a set that overlaps the training images."""
        is_known = self.source in IMAGE_SETS
        image_format = format_like(data, (0, 1) if is_known else data.bounds)
        raw = read_raw_images(
            self.source if is_known else Path(self.source), image_format, root, labelled=self.labelled
        )
        tensors = {"inputs": torch.tensor(raw.pixels)}
        own = _fingerprints(torch.tensor(data.train.inputs[:_IMAGES_COMPARED]))
        if (share := torch.isin(own, _fingerprints(tensors["inputs"])).float().mean()) > _MOST_SHARED:
            raise InputError(f"{self.source} is not another set: it holds {share:.0%} of the training images.")
        if self.labelled:
            column, codes = coded(raw, LABEL)
            if strange := [
                column.words[code] for code in np.unique(codes) if column.words[code] not in data.label.words
            ]:
                raise InputError(f"{self.source} has classes that the dataset lacks: {', '.join(strange[:10])}.")
            places = [data.label.words.index(word) if word in data.label.words else 0 for word in column.words]
            tensors["labels"] = torch.tensor(places)[codes.astype(np.int64)]
        return tensors

    def build(self, subject: Subject[Images]) -> Tensors:
        return self.load(subject.data, subject.data_root)
