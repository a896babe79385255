"""Wrap a trained model of images whose outputs are to be read with the help of the images' labels."""

import dataclasses
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.rowwise import rank_within_group
from dlqa_core.data.coding import Column
from dlqa_core.data.images import Images
from dlqa_core.data.table import Split
from dlqa_core.models.fitting import as_floats
from dlqa_core.models.output_parts import Part
from dlqa_core.models.user.image_classes import ImageClasses, interpret_image_outputs
from dlqa_core.models.user.image_model import UserImageNetwork, without_positions
from dlqa_core.models.user.outputs import ClassOutputReader

_SAMPLE = 500


class LabelledImageNetwork(UserImageNetwork):
    """This network finds which of a model's outputs holds its classes, and where the images' classes are among them.

    `notes` say what it assumed, and `doubts` why that may be wrong.
    """

    def __init__(self, model: Any, images: Images, classes: ImageClasses, **options: Any) -> None:
        self._classes = classes
        super().__init__(model, images, **options)

    def _class_reader(self, images: Images, probe: Tensor, form: str | None, is_trained: bool) -> ClassOutputReader:
        self.runner.avoid_lone_rows()
        inputs, labels = _sample(images)
        batches = [self._parts(batch) for batch in inputs.split(max(len(probe), self.fewest_rows_per_pass))]
        parts = {part: torch.cat([each[part] for each in batches]) for part in batches[0]}
        truth = np.array(images.label.words)[labels]
        found, self._placement = interpret_image_outputs(parts, self._classes, truth, form)
        self.notes, self.doubts, self.runner.part = found.notes, found.doubts, found.part
        self.runner.detect_logits(self._given(probe))
        return dataclasses.replace(found.reader, form="logits") if self.runner.gives_logits else found.reader

    def _parts(self, inputs: Tensor) -> dict[Part, Tensor]:
        """Return the model's outputs, without any feature maps among them."""
        parts = self.runner.output_parts(self._given(as_floats(inputs).to(self.device)))
        parts = {part: without_positions(each) for part, each in parts.items()}
        return {part: each for part, each in parts.items() if each.ndim <= 2} or parts

    def _logits(self, outputs: Tensor) -> Tensor:
        outputs = without_positions(outputs)
        if (
            outputs.dtype == torch.float64
            and outputs.ndim == 2
            and self.reader.form == "logits"
            and outputs.shape[1] > 1
        ):
            # A large offset would use up the digits of float32.
            top = outputs.detach().amax(dim=1, keepdim=True)
            outputs = outputs - torch.where(top.abs() > 1e3, top, 0)
        return super()._logits(outputs)

    def relabelled(self, images: Images) -> Images:
        """Return the images with their classes numbered as the model's outputs are."""
        words, placement = self._placement.words, self._placement
        places = np.array([placement.places.get(word, -1) for word in images.label.words], dtype=np.int32)
        train, test = (Split(each.inputs, places[each.labels], each.groups) for each in (images.train, images.test))
        return dataclasses.replace(images, label=Column(images.label.name, words, words), train=train, test=test)


def _sample(images: Images) -> tuple[Tensor, np.ndarray]:
    """Return some images with their labels. Every class is among them, from the training split if need be."""
    test, train = images.test, images.train
    turns = rank_within_group(torch.tensor(test.labels).long()).numpy()
    rows = turns.argsort(kind="stable")[: max(_SAMPLE, int((turns == 0).sum()))]
    labels, firsts = np.unique(train.labels, return_index=True)
    others = firsts[~np.isin(labels, test.labels)]
    inputs = np.concatenate([test.inputs[rows], train.inputs[others]])
    return torch.from_numpy(inputs), np.concatenate([test.labels[rows], train.labels[others]])
