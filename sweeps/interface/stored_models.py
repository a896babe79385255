"""Rebuild a result folder's models and their training data, from what the folder holds."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from analysis.results.folder import ResultFolder
from dlqa_core.auditing.pairs import with_columns
from dlqa_core.base.errors import InputError
from dlqa_core.data.images import Data, Images
from dlqa_core.data.names import spelling
from dlqa_core.data.stored_coding import encode
from dlqa_core.data.stored_data import read_data_file
from dlqa_core.experiments.training import ModelConfig
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.models.weights import read_recipe, read_weights, read_weights_file
from sweeps.planning.loading import load
from sweeps.planning.plan import plan_study
from sweeps.studyfile.datasets import read_dataset
from sweeps.studyfile.models import read_model
from sweeps.studyfile.reading import read_design
from sweeps.studyfile.source import Source


def class_labels(data: Data) -> NDArray[Any]:
    """Return each class as the data has it or, if a class stands for several values, all of them in words."""
    label = data.label
    is_plain = [spelling(each) for each in label.values] == list(label.words)
    return np.array(label.values if is_plain else label.words)


def in_own_units(data: Images, pixels: NDArray[Any]) -> NDArray[Any]:
    """Return images as floats within the data's bounds."""
    pixels, (low, high) = pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels, data.bounds
    return pixels if (low, high) == (0, 1) else pixels.astype(float) * (high - low) + low


class StoredModel:
    """A stored model predicts on inputs in the data's own units: a DataFrame of rows, or an array of images."""

    def __init__(self, model: ModelUnderTest, data: Data) -> None:
        self._model, self._data = model, data
        # What each column of `predict_proba` is about.
        self.classes_ = None if data.regression else class_labels(data)

    def predict(self, inputs: Any) -> NDArray[Any]:
        """Return each input's class or, for a regression, its estimate."""
        scores = self._scores(inputs)
        if self._data.regression:
            return self._data.regression.unscaled(scores.squeeze(1).numpy())
        return class_labels(self._data)[scores.argmax(dim=1).numpy()]

    def predict_proba(self, inputs: Any) -> NDArray[np.float64]:
        """Return the probability of each of `classes_`, shaped (inputs, classes)."""
        if self._data.regression:
            raise InputError("A regression has no classes. Use `predict`.")
        return self._scores(inputs).softmax(dim=1).numpy()

    def _scores(self, inputs: Any) -> torch.Tensor:
        if isinstance(self._data, Images):
            coded = self._pixels(self._data, inputs)
        elif isinstance(inputs, pd.DataFrame):
            coded = encode(self._data, inputs)
        else:
            raise InputError(f"The model takes a DataFrame with the data's columns, not a {type(inputs).__name__}.")
        with torch.no_grad():
            scores = self._model.scores(self._model.stored(coded)).double()
        if not scores.isfinite().all():
            raise InputError("The model's outputs are not finite, so it predicts nothing.")
        return scores

    @staticmethod
    def _pixels(data: Images, images: Any) -> NDArray[Any]:
        images = images["image"] if isinstance(images, pd.DataFrame) and "image" in images else images
        pixels, (low, high) = np.asarray(images.tolist() if isinstance(images, pd.Series) else images), data.bounds
        if pixels.shape[1:] != data.input_shape:
            raise InputError(f"The model takes images shaped (count, {str(data.input_shape)[1:]}, not {pixels.shape}.")
        if pixels.dtype == np.uint8:
            return pixels
        scaled = ((pixels.astype(float) - low) / (high - low)).astype(np.float32)
        if not ((scaled > -0.01) & (scaled < 1.01)).all():
            raise InputError(f"The model takes pixels from {low:g} to {high:g}, or bytes.")
        return scaled

    def __repr__(self) -> str:
        return f"A stored model that predicts {self._data.label.name}"


class StoredStudy:
    """A stored study reads only those parts of a folder's study file that a request needs.

    So the original data, and the code of the other methods, may be gone.
    """

    def __init__(self, folder: ResultFolder, root: Path | None) -> None:
        self._folder, self._root = folder, root
        self._data: dict[str, Data] = {}

    @cached_property
    def _study(self) -> Any:
        return Source(self._folder.layout.study).content

    def _entry(self, section: str, alias: str) -> dict[str, Any]:
        return next(each for each in self._study[section] if each["alias"] == alias)

    def data(self, dataset: str) -> Data:
        """Return a dataset as the folder has it, which for images is only a few. An older folder has none."""
        if dataset not in self._data:
            path = self._folder.layout.dataset(self._folder.index["datasets"][dataset])
            self._data[dataset] = read_data_file(path) if path.exists() else self._original(dataset)
        return self._data[dataset]

    def _original(self, dataset: str) -> Data:
        try:
            entry = read_dataset(self._entry("datasets", dataset), (), self._folder.layout.root)
            data = load(entry, self._root, self._study["seed"])
        except InputError as error:
            raise InputError(f"This needs the original data of {dataset}, as study.yaml names it. {error}") from None
        if data.identity != self._folder.index["datasets"][dataset]:
            raise InputError(f"This needs the original data of {dataset}, which has changed since the study ran.")
        return data

    def model(self, entry: dict[str, Any]) -> StoredModel:
        """Load the model that has this entry in the index."""
        data, layout = self.data(entry["dataset"]), self._folder.layout
        model = read_model(self._entry("models", entry["model"]), (), layout.root, [data.modality])
        content = read_weights_file(layout.weights(entry["model_id"]))
        stored = read_recipe(content)
        recipe = {name: stored.get(name, default) for name, default in model.space.default_recipe.items()}
        with torch.random.fork_rng(devices=[]):  # building draws first weights
            network = model.architecture.build(data, recipe).load_weights(read_weights(content))
        return StoredModel(ModelUnderTest(network, data.input_shape, torch.device("cpu")), data)

    def training_data(self, entry: dict[str, Any]) -> pd.DataFrame:
        """Return the rows or images on which the model with this entry was trained, with their labels."""
        entry = entry if "seed" in entry else entry | self._planned_again(entry["model_id"])
        data, root = self.data(entry["dataset"]), self._folder.layout.root
        if not read_model(
            self._entry("models", entry["model"]), (), root, [data.modality]
        ).architecture.is_trained_here:
            raise InputError(f"The weights of {entry['model']} were given, so dlqa does not know their training data.")
        data = self._original(entry["dataset"]) if isinstance(data, Images) else data
        design = self._study if "search" in self._study else {"contexts": [self._entry("contexts", entry["context"])]}
        split = ModelConfig(read_design(design, root)[1][0].context, entry["point"], {}, entry["seed"]).data(data)
        if isinstance(data, Images):
            rows = pd.DataFrame({"image": list(in_own_units(data, split.inputs))})
        else:
            rows = data.decode(split.inputs)
        if not data.regression:
            return with_columns(rows, {data.label.name: class_labels(data)[split.labels]})
        targets = data.regression.unscaled(split.labels.astype(float))
        return with_columns(rows, {data.label.name: targets[:, 0] if targets.shape[1] == 1 else list(targets)})

    def _planned_again(self, model_id: str) -> dict[str, Any]:
        """Return the setting and seed of a model whose folder is too old to have them in its index."""
        for grid in plan_study(self._folder.layout.study, self._root).grids:
            for model in (each for each in grid.models if each.id == model_id):
                return {"point": model.setting, "seed": model.seed}
        raise InputError(
            "This folder does not say how that model's rows were drawn. Run its study into it again, which adds that."
        )
