"""A second set of images that a method needs, such as a shifted one."""

from dataclasses import dataclass
from pathlib import Path
from typing import NewType

import numpy as np
import torch

from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.data.image_loading import coded, read_pictures
from dlqa_core.data.images import Images
from dlqa_core.data.pictures import LABEL, Look
from dlqa_core.errors import InputError
from dlqa_core.models.base import Size
from dlqa_core.models.space import Recipe
from dlqa_core.prerequisites import Prerequisite, Tensors
from dlqa_core.subject import Subject

# The name of a known set, or an absolute path.
ImageSource = NewType("ImageSource", str)


@dataclass(frozen=True, kw_only=True)
class Companion(Prerequisite):
    """All its images, in the size and channels of the data. In a study, the driver loads it."""

    name = "images"
    is_per_model = False

    source: ImageSource
    labelled: bool

    def load(self, data: Images, root: Path | None = None) -> Tensors:
        channels, height, width = data.input_shape
        is_known = self.source in IMAGE_SETS
        look = Look(size=(height, width), channels=min(channels, 3), bounds=(0, 1) if is_known else data.bounds)
        pictures = read_pictures(self.source if is_known else Path(self.source), look, root, labelled=self.labelled)
        tensors = {"inputs": torch.tensor(pictures.pixels)}
        if self.labelled:
            column, codes = coded(pictures, LABEL)
            if strange := [
                column.words[code] for code in np.unique(codes) if column.words[code] not in data.label.words
            ]:
                raise InputError(f"{self.source} has classes that the dataset lacks: {', '.join(strange[:10])}.")
            places = [data.label.words.index(word) if word in data.label.words else 0 for word in column.words]
            tensors["labels"] = torch.tensor(places)[codes.astype(np.int64)]
        return tensors

    def build(self, subject: Subject[Images]) -> Tensors:
        return self.load(subject.table)

    def seconds(self, data: Images, size: Size, recipe: Recipe) -> float:
        return 0
