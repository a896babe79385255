"""Decide whether a generated image is valid, and its true class, by the user's verdicts or a panel of classifiers."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from dlqa_core.base.errors import InputError, Undefined
from dlqa_core.base.rowwise import fingerprints
from dlqa_core.data.images import Images
from dlqa_core.data.names import match_name, spelling
from dlqa_core.harness.auxiliary_images import FilePrerequisite
from dlqa_core.harness.health import examine
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject, Tensors
from dlqa_core.models.base import Architecture, Size, TrainingSpec
from dlqa_core.models.space import Recipe, Space

INVALID = "invalid"
_NO_CLASS = -1
# Short enough to stand under a picture, and text to a spreadsheet.
_ID_BITS, _ID_PREFIX = 44, "t"


def keys_of(images: Tensor) -> Tensor:
    """Return a hash of each image, which is the number in its id."""
    return (fingerprints(images) >> (64 - _ID_BITS)) & ((1 << _ID_BITS) - 1)


def ids_of(images: Tensor) -> list[str]:
    """Return the id by which a file of verdicts refers to each image."""
    return [f"{_ID_PREFIX}{key:011x}" for key in keys_of(images).tolist()]


@dataclass(frozen=True, kw_only=True)
class PanelModel(Prerequisite):
    """A panel model votes on generated images. It learns the dataset as it is, apart from every model under test."""

    name = "panellist"
    is_per_model = False

    architecture: str
    epochs: int

    def _recipe(self) -> Recipe:
        values = {"epochs": self.epochs, "learning_rate": 0.003}
        return Space(Architecture.named(self.architecture)().hyperparameters(), values).default_recipe

    def build(self, subject: Subject[Images]) -> Tensors:
        data, device = subject.data, subject.model.device
        (network,) = Architecture.named(self.architecture)().train(
            data, [TrainingSpec(self._recipe(), data.train, self.key)], device
        )
        model = ModelUnderTest(network, data.input_shape, device)
        if examine(model, data.test).status != "ok":
            raise Undefined(f"the panel's {self.architecture} diverged, or predicts one class")
        return model.weights()

    def seconds(self, data: Images, size: Size, recipe: Recipe) -> float:
        return Architecture.named(self.architecture)().training_seconds(data, self._recipe(), 1)

    def model(self, subject: Subject[Images]) -> ModelUnderTest:
        def load() -> ModelUnderTest:
            network = Architecture.named(self.architecture)().build(subject.data, self._recipe())
            return ModelUnderTest(
                network.load_weights(subject.shared(self)), subject.data.input_shape, subject.model.device
            )

        return subject.original.remember(self, load)


@dataclass(frozen=True, kw_only=True)
class VerdictFile(FilePrerequisite):
    """A verdict file is the user's table of judged images, with the columns `test` and `verdict`."""

    name = "verdicts"

    def build(self, subject: Subject[Images]) -> Tensors:
        raise InputError("A file of verdicts can be read only in a study.")

    def of_table(self, table: pd.DataFrame, data: Images) -> Tensors:
        """Check the file's rows, and return the sorted keys of the judged images with the class of each."""
        columns = [
            match_name(f"column of {self.source}, which needs", name, table.columns) for name in ("test", "verdict")
        ]
        classes: dict[int, int] = {}
        words = [*data.label.words, INVALID]
        if INVALID in map(str.casefold, data.label.words):
            raise InputError(f"A class is called {INVALID!r}, which is also the verdict on no class. Rename it.")
        for test, verdict in table[columns].dropna().itertuples(index=False):
            if not re.fullmatch(f"{_ID_PREFIX}[0-9a-f]{{{_ID_BITS // 4}}}", str(test), re.IGNORECASE):
                raise InputError(f"In {self.source}, {test!r} is not the id of a test.")
            key, said = int(test[1:], 16), spelling(verdict)
            said = said if said in words else said.removesuffix(".0")
            place = words.index(match_name(f"verdict on {test} in {self.source}:", said, words))
            if classes.setdefault(key, place) != place:
                raise InputError(f"{self.source} has two different verdicts on {test}.")
        if not classes:
            raise InputError(f"{self.source} has no verdict. Give each test its class, or {INVALID!r}.")
        keys, places = torch.tensor(sorted(classes.items())).T.contiguous()
        return {"keys": keys.clone(), "classes": places.where(places < len(data.label.words), _NO_CLASS)}


class ValidityVerdicts(NamedTuple):
    """Verdicts say which generated images are valid, and give the class of each valid one."""

    # Of the valid images; `_NO_CLASS` for the others.
    classes: Tensor
    # How many are the user's; None if there is no file.
    by_user: int | None

    @property
    def is_valid(self) -> Tensor:
        return self.classes != _NO_CLASS


def verdicts_on(
    subject: Subject[Images], images: Tensor, panel: list[PanelModel], file: VerdictFile | None
) -> ValidityVerdicts:
    """Judge each image. Where the user has said nothing, an image is valid if the whole panel gives it one class."""
    classes = torch.full((len(images),), _NO_CLASS, device=images.device)
    is_by_user = torch.zeros_like(classes, dtype=torch.bool)
    if file:
        own, keys = subject.shared(file), keys_of(images)
        places = torch.searchsorted(own["keys"], keys).clamp_(max=len(own["keys"]) - 1)
        classes, is_by_user = own["classes"][places], own["keys"][places] == keys
    if not is_by_user.all():
        votes = torch.stack([each.model(subject).scores(images[~is_by_user]).argmax(dim=1) for each in panel])
        classes[~is_by_user] = votes[0].where((votes == votes[0]).all(dim=0), _NO_CLASS)
    return ValidityVerdicts(classes, int(is_by_user.sum()) if file else None)
