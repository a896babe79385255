"""The outlier sets are the three settings of Berend et al. (2020), and two sets that need no download."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.base.identity import random_stream
from dlqa_core.base.rng import TorchRng
from dlqa_core.data.images import Data, Images
from dlqa_core.data.raw_images import converted
from dlqa_core.generators.outliers.base import Outliers
from dlqa_core.harness.auxiliary_images import AuxiliaryImages, ImageSource, format_like
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.fitting_outliers import require_images

_PATCH_SIDE = 96


@dataclass(frozen=True, kw_only=True)
class OtherDataset(Outliers):
    """The outliers are another set of images, fitted to the data's size and channels.

    The name or path of that set will do in place of this method's name.
    """

    name = "dataset"

    # The name or path of the set.
    path: ImageSource = ImageSource("kmnist")  # noqa: RUF009 (a string)

    @property
    def origin(self) -> str:
        return self.path

    def check(self, data: Data) -> None:
        require_images("Another set as outliers", data)

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return [AuxiliaryImages(source=self.path, labelled=False)]

    def draw(self, subject: Subject, count: int) -> Tensor:
        images = subject.shared(*self.prerequisites(subject.data))["inputs"]
        return images[torch.from_numpy(random_stream("outliers").permutation(len(images))[:count])]


@dataclass(frozen=True, kw_only=True)
class OwnTestSplit(Outliers):
    """The data's own test split is scored against the detector's references, and few should be flagged."""

    name = "test"
    is_familiar = True

    def draw(self, subject: Subject, count: int) -> Tensor:
        return subject.model.stored(subject.data.test.inputs[:count])


@dataclass(frozen=True, kw_only=True)
class OtherClasses(Outliers):
    """The outliers are the test images of the classes that the dataset's `classes` leave out."""

    name = "other_classes"

    def check(self, data: Data) -> None:
        if not isinstance(data, Images) or data.left_out is None or not len(data.left_out):
            raise InputError(
                "other_classes needs images that leave some out, such as {name: mnist, classes: [0, 1, 2, 3, 4]}."
            )

    def draw(self, subject: Subject, count: int) -> Tensor:
        return subject.model.stored(subject.data.left_out[:count])


@dataclass(frozen=True, kw_only=True)
class UniformNoise(Outliers):
    """The outliers are uniform draws from all possible inputs."""

    name = "noise"

    @property
    def origin(self) -> str:
        return "synthetic"

    def draw(self, subject: Subject, count: int) -> Tensor:
        uniform = TorchRng(subject.model.device, "noise").uniform(
            (min(count, len(subject.data.test)), *subject.model.input_shape)
        )
        return uniform if isinstance(subject.data, Images) else subject.space.at(uniform)


@dataclass(frozen=True, kw_only=True)
class Photos(Outliers):
    """The outliers are random patches of the two photographs that come with scikit-learn."""

    name = "photos"

    def check(self, data: Data) -> None:
        require_images(self.name, data)
        assert isinstance(data, Images)
        format_like(data)

    def draw(self, subject: Subject, count: int) -> Tensor:
        from sklearn.datasets import load_sample_images

        windows = np.lib.stride_tricks.sliding_window_view(
            np.stack(load_sample_images().images), (_PATCH_SIDE,) * 2, (1, 2)
        )
        places = random_stream("photos").integers(windows.shape[:3], size=(min(count, len(subject.data.test)), 3))
        return subject.model.stored(converted(windows[tuple(places.T)], format_like(subject.data)))
