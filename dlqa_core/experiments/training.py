"""Training a stack of models, and what is recorded about each."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dlqa_core.base.devices import clock
from dlqa_core.base.identity import random_stream
from dlqa_core.contexts.balancing import balanced_parts
from dlqa_core.contexts.base import Context, Setting, flattened
from dlqa_core.contexts.strata import Strata, is_dealt
from dlqa_core.data.images import Data, Images
from dlqa_core.data.table import Split, Table
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row
from dlqa_core.harness.health import DIVERGED, Health, examine
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.models.base import Architecture, Network, TrainingSpec
from dlqa_core.models.space import Recipe

# What stands for a procedure in the rows about a model itself.
TRAINING = "training"

TUNING_SHARE = 0.8


def measures(data: Data) -> list[Measure]:
    error = Measure("mean_absolute_error", "the target's", "lower", "mean absolute error")
    return [Measure("accuracy", "share", "higher", "accuracy"), SECONDS, *[error] * bool(data.regression)]


@dataclass(frozen=True)
class ModelConfig:
    """How one model is trained, apart from its architecture and dataset."""

    context: Context
    setting: Setting
    recipe: Recipe
    seed: str

    def data(self, table: Data) -> Split:
        data = self.context.training_data(table, self.setting, random_stream("context", self.seed))
        inputs, labels = np.asarray(data.inputs), np.asarray(data.labels)
        is_shaped = len(labels) > 0 and inputs.shape == (len(labels), *table.input_shape)
        if table.regression:
            is_labelled = labels.shape[1:] == table.train.labels.shape[1:] and bool(np.isfinite(labels).all())
        else:
            is_labelled = labels.ndim == 1 and bool(np.isin(labels, range(len(table.label.words))).all())
        if isinstance(table, Images):
            is_legal, what = inputs.dtype == table.train.inputs.dtype, "images like the data's"
        else:
            is_legal, what = (
                is_shaped and bool(((inputs >= 0) & (inputs <= table.highest)).all()),
                "rows of legal codes",
            )
        if not (is_shaped and is_legal and is_labelled):
            raise ValueError(f"The context {self.context.name} must give {what}, each with a label like the data's.")
        like = table.train
        return dataclasses.replace(
            data,
            inputs=inputs.astype(like.inputs.dtype, copy=False),
            labels=labels.astype(like.labels.dtype, copy=False),
        )


@dataclass(frozen=True)
class TrainedModel:
    network: Network
    health: Health
    outcome: Outcome


def train_models(
    architecture: Architecture, table: Data, configs: Sequence[ModelConfig], device: torch.device
) -> list[TrainedModel]:
    specs = [TrainingSpec(each.recipe, each.data(table), each.seed) for each in configs]
    started = clock(device)
    networks = architecture.train(table, specs, device)
    seconds = (clock(device) - started) / len(specs)
    trained = []
    for config, spec, network in zip(configs, specs, networks, strict=True):
        health = examine(ModelUnderTest(network, table.input_shape, device), table.test, table.regression)
        cause = DIVERGED if health.accuracy is None else None
        rows = [Row(0, "accuracy", health.accuracy, cause), Row(0, "seconds", seconds)]
        if table.regression:
            rows.append(Row(0, "mean_absolute_error", health.loss and health.loss * table.regression.half_range, cause))
        trained.append(TrainedModel(network, health, Outcome(rows, {"settings": _parameters(table, config, spec)})))
    return trained


def score_recipes(
    architecture: Architecture, table: Data, recipes: Sequence[Recipe], seeds: Sequence[str], device: torch.device
) -> list[Health]:
    """For tuning: train on 80% of the baseline data, and examine on the rest. The test rows play no part."""
    fitting, validation = balanced_parts(table, TUNING_SHARE)
    specs = [TrainingSpec(recipe, fitting, seed) for recipe, seed in zip(recipes, seeds, strict=True)]
    networks = architecture.train(table, specs, device)
    return [
        examine(ModelUnderTest(network, table.input_shape, device), validation, table.regression)
        for network in networks
    ]


def _parameters(table: Data, config: ModelConfig, spec: TrainingSpec) -> list[dict[str, Any]]:
    """What the setting asked for, the whole recipe, and the shares and rates that the data really has."""
    parts = {"setting": flattened(config.setting), "recipe": config.recipe}
    parts |= _in_table(table, spec.data) if is_dealt(table) else _in_strata(Strata(table), spec.data)
    return [
        {
            "run": 0,
            "part": part,
            "parameter": name,
            "number": float(value) if isinstance(value, int | float) else None,
            "text": "" if value is None else str(value),
        }
        for part, values in parts.items()
        for name, value in values.items()
    ]


def _in_table(table: Table, data: Split) -> dict[str, dict[str, Any]]:
    groups = table.groups_of(data.inputs)
    sizes = np.bincount(groups, minlength=table.group_count)
    positives = np.bincount(groups, weights=data.labels, minlength=table.group_count)
    return {
        "share": _ratios(table.group_names, sizes, np.full_like(sizes, len(data))),
        "positive_rate": _ratios(table.group_names, positives, sizes),
    }


def _in_strata(strata: Strata, data: Split) -> dict[str, dict[str, Any]]:
    stratum, changes = strata.of(data), data.labels - data.true_labels
    part, amounts = ("shift", changes[:, 0]) if strata.data.regression else ("relabelled", changes != 0)
    sizes = np.bincount(stratum, minlength=len(strata.terms))
    return {
        "share": _ratios(strata.terms, sizes, np.full_like(sizes, len(data))),
        part: _ratios(strata.terms, np.bincount(stratum, amounts, len(sizes)), sizes),
    }


def _ratios(names: Sequence[str], counts: NDArray[Any], totals: NDArray[Any]) -> dict[str, Any]:
    return {
        name: float(count / total) if total else None for name, count, total in zip(names, counts, totals, strict=True)
    }
