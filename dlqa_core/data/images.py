"""Models and generators see a dataset of images as `Images`, and a dataset of either kind as `Data`."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dlqa_core.base.identity import digest
from dlqa_core.data.coding import Column
from dlqa_core.data.regression import Regression
from dlqa_core.data.table import Modality, Split, Table


@dataclass(frozen=True, eq=False)
class Images:
    """A dataset of images has a training split, a test split, and the meanings of their labels.

    Inputs are shaped (rows, channels, height, width), and are bytes or else floats from 0 to 1.
    """

    modality: ClassVar[Modality] = "images"

    label: Column
    # The sensitive attribute, whose codes are each split's `groups`.
    attribute: Column | None
    train: Split
    test: Split
    # The values that the user's own model takes for black and for white.
    bounds: tuple[float, float]
    # The usual size of an attack on this data, as a share of the range of a pixel.
    epsilon: float
    # The file name or row number of each test image.
    test_names: NDArray[np.str_]
    remarks: tuple[str, ...]
    regression: Regression | None = None
    # The test images of the classes that were left out.
    left_out: NDArray[Any] | None = None

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.test.inputs.shape[1:]

    @property
    def group_count(self) -> int:
        return len(self.attribute.words) if self.attribute else 0

    @cached_property
    def identity(self) -> str:
        """Return a hash of the content. It does not depend on the dataset's name or on where its files lie."""
        arrays = (array for split in (self.train, self.test) for array in (split.inputs, split.labels, split.groups))
        content = [hashlib.sha256(np.ascontiguousarray(each).data).hexdigest() for each in arrays if each is not None]
        content += [] if self.left_out is None else [hashlib.sha256(self.left_out.tobytes()).hexdigest()]
        meanings = [(column.name, column.words) for column in (self.label, self.attribute) if column]
        return digest(
            content,
            meanings,
            self.input_shape,
            self.bounds,
            self.epsilon,
            *([vars(self.regression)] if self.regression else []),
        )


Data = Table | Images
