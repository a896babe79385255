"""Natural pools hold real inputs, which no attack has changed."""

from dataclasses import dataclass

import torch

from dlqa_core.base.errors import InputError
from dlqa_core.data.images import Data, Images
from dlqa_core.generators.pools.base import LabelledInputs, Pool, from_test_split, sample
from dlqa_core.harness.auxiliary_images import AuxiliaryImages, ImageSource
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.models.fitting import as_floats


@dataclass(frozen=True, kw_only=True)
class Clean(Pool):
    """The pool holds test inputs as they are."""

    name = "clean"

    def draw(self, subject: Subject, count: int, seed: str) -> LabelledInputs:
        return from_test_split(subject, count, seed)

    def is_always_whole(self, data: Data, count: int) -> bool:
        return count >= len(data.test)


@dataclass(frozen=True, kw_only=True)
class Shifted(Pool):
    """The pool is another set of images with the same classes, fitted to the data's size.

    The name of a known set will do in place of this method's name.

    A set that holds the training images is refused.
    """

    name = "shifted"
    paper = "Byun 2022"

    # The name or path of the set.
    path: ImageSource = ImageSource("usps")  # noqa: RUF009 (a string)
    # Mix the data's own test images in.
    with_test: bool = False

    def check(self, data: Data) -> None:
        if not isinstance(data, Images) or data.regression:
            raise InputError("A shifted pool is for images in classes.")

    def prerequisites(self, data: Data) -> list[Prerequisite]:
        return [AuxiliaryImages(source=self.path, labelled=True)]

    def draw(self, subject: Subject, count: int, seed: str) -> LabelledInputs:
        other = subject.shared(*self.prerequisites(subject.data))
        inputs, labels = other["inputs"], other["labels"]
        if self.with_test:
            own = from_test_split(subject, len(subject.data.test), seed)
            parts = [inputs, own.inputs]
            inputs = torch.cat(parts if inputs.dtype == own.inputs.dtype else [*map(as_floats, parts)])
            labels = torch.cat([labels, own.labels])
        return LabelledInputs(inputs, labels).take(labels.new_tensor(sample(len(labels), count, seed)))
