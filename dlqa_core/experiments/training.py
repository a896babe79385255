"""Train a stack of models, and record each one's accuracy, settings and training data."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dlqa_core.base.devices import clock, use_float32
from dlqa_core.base.identity import random_stream
from dlqa_core.contexts.balancing import balanced_parts
from dlqa_core.contexts.base import Context, Setting, flattened
from dlqa_core.contexts.strata import Strata, can_reassign_groups
from dlqa_core.data.images import Data, Images
from dlqa_core.data.table import Split, Table
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row
from dlqa_core.harness.health import DIVERGED, Health, assess
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.models.base import Architecture, Network, TrainingSpec
from dlqa_core.models.checkpoints import Checkpoints
from dlqa_core.models.space import Recipe

# What stands for a procedure in the rows about a model itself.
TRAINING = "training"

TUNING_SHARE = 0.8

_SKILLS = (
    Measure("auc", "share", "higher", "AUC"),
    Measure("balanced_accuracy", "share", "higher", "balanced accuracy"),
    Measure("majority_accuracy", "share", None, "accuracy of the majority class"),
)


def measures(data: Data) -> list[Measure]:
    """Return the measures that are recorded about a trained model itself."""
    common = [Measure("accuracy", "share", "higher", "accuracy"), SECONDS]
    if data.regression:
        return [*common, Measure("mean_absolute_error", "the target's", "lower", "mean absolute error")]
    return [*common, *_SKILLS]


@dataclass(frozen=True)
class ModelConfig:
    """A config says how one model is trained, apart from its architecture and dataset."""

    context: Context
    setting: Setting
    recipe: Recipe
    seed: str

    def data(self, data: Data) -> Split:
        """Return the training split that the context makes for this setting, checked and in the dataset's types."""
        split = self.context.training_data(data, self.setting, random_stream("context", self.seed))
        inputs, labels = np.asarray(split.inputs), np.asarray(split.labels)
        is_shaped = len(labels) > 0 and inputs.shape == (len(labels), *data.input_shape)
        if data.regression:
            is_labelled = labels.shape[1:] == data.train.labels.shape[1:] and bool(np.isfinite(labels).all())
        else:
            is_labelled = labels.ndim == 1 and bool(np.isin(labels, range(len(data.label.words))).all())
        if isinstance(data, Images):
            is_legal, what = inputs.dtype == data.train.inputs.dtype, "images like the data's"
        else:
            is_legal, what = (
                is_shaped and bool(((inputs >= 0) & (inputs <= data.highest)).all()),
                "rows of legal codes",
            )
        if not (is_shaped and is_legal and is_labelled):
            raise ValueError(f"The context {self.context.name} must give {what}, each with a label like the data's.")
        like = data.train
        return dataclasses.replace(
            split,
            inputs=inputs.astype(like.inputs.dtype, copy=False),
            labels=labels.astype(like.labels.dtype, copy=False),
        )


@dataclass(frozen=True)
class TrainedModel:
    """A trained model is a network, with its health on the test split and the outcome to record about it."""

    network: Network
    health: Health
    outcome: Outcome


def train_models(
    architecture: Architecture,
    data: Data,
    configs: Sequence[ModelConfig],
    device: torch.device,
    checkpoints: Checkpoints | None = None,
) -> list[TrainedModel]:
    """Train one model per config as a stack, and examine each on the test split. `checkpoints` suit a stack of one."""
    specs = [TrainingSpec(each.recipe, each.data(data), each.seed, checkpoints) for each in configs]
    started = clock(device)
    networks = architecture.train(data, specs, device)
    use_float32()
    seconds = (clock(device) - started) / len(specs) + (checkpoints.earlier_seconds if checkpoints else 0)
    trained = []
    for config, spec, network in zip(configs, specs, networks, strict=True):
        health, skill = assess(ModelUnderTest(network, data.input_shape, device), data.test, data.regression)
        cause = DIVERGED if health.accuracy is None else None
        rows = [Row(0, "accuracy", health.accuracy, cause), Row(0, "seconds", seconds)]
        if data.regression:
            rows.append(Row(0, "mean_absolute_error", health.loss and health.loss * data.regression.half_range, cause))
        else:
            cause = None if skill else cause or "the test rows have only one class"
            rows += [Row(0, each.name, skill and getattr(skill, each.name), cause) for each in _SKILLS]
        settings = _parameters(data, config, spec, network.best_epoch)
        trained.append(TrainedModel(network, health, Outcome(rows, {"settings": settings})))
    return trained


def score_recipes(
    architecture: Architecture,
    data: Data,
    recipes: Sequence[Recipe],
    seeds: Sequence[str],
    device: torch.device,
    checkpoints: Checkpoints | None = None,
) -> list[Health]:
    """Score recipes for tuning: train on 80% of the baseline data, and examine on the rest.

    The test rows play no part.
    """
    fitting, validation = balanced_parts(data, TUNING_SHARE)
    specs = [TrainingSpec(recipe, fitting, seed, checkpoints) for recipe, seed in zip(recipes, seeds, strict=True)]
    networks = architecture.train(data, specs, device)
    use_float32()
    return [
        assess(ModelUnderTest(network, data.input_shape, device), validation, data.regression)[0]
        for network in networks
    ]


def _parameters(data: Data, config: ModelConfig, spec: TrainingSpec, best_epoch: int | None) -> list[dict[str, Any]]:
    """Record what the setting asked for, the whole recipe, and the shares and rates that the data really has."""
    parts = {"setting": flattened(config.setting), "recipe": config.recipe}
    parts |= {"early_stopping": {"best_epoch": best_epoch}} if best_epoch else {}
    parts |= _in_table(data, spec.data) if can_reassign_groups(data) else _in_strata(Strata(data), spec.data)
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


def _in_table(table: Table, split: Split) -> dict[str, dict[str, Any]]:
    """Return each group's share of the split, and its rate of positive labels."""
    groups = table.groups_of(split.inputs)
    sizes = np.bincount(groups, minlength=table.group_count)
    positives = np.bincount(groups, weights=split.labels, minlength=table.group_count)
    return {
        "share": _ratios(table.group_names, sizes, np.full_like(sizes, len(split))),
        "positive_rate": _ratios(table.group_names, positives, sizes),
    }


def _in_strata(strata: Strata, split: Split) -> dict[str, dict[str, Any]]:
    """Return each stratum's share of the split, and its share of changed labels or mean shift of the target."""
    stratum, changes = strata.of(split), split.labels - split.true_labels
    part, amounts = ("shift", changes[:, 0]) if strata.data.regression else ("relabelled", changes != 0)
    sizes = np.bincount(stratum, minlength=len(strata.terms))
    return {
        "share": _ratios(strata.terms, sizes, np.full_like(sizes, len(split))),
        part: _ratios(strata.terms, np.bincount(stratum, amounts, len(sizes)), sizes),
    }


def _ratios(names: Sequence[str], counts: NDArray[Any], totals: NDArray[Any]) -> dict[str, Any]:
    return {
        name: float(count / total) if total else None for name, count, total in zip(names, counts, totals, strict=True)
    }
