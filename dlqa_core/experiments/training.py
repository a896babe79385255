"""Training a stack of models, and what is recorded about each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dlqa_core.contexts.base import Context, Setting
from dlqa_core.contexts.dealing import balanced
from dlqa_core.data.splitting import stratified_split
from dlqa_core.data.table import Split, Table
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row
from dlqa_core.identity import random_stream
from dlqa_core.models.base import Architecture, Lesson, Network
from dlqa_core.models.health import DIVERGED, Health, examine
from dlqa_core.models.space import Recipe
from dlqa_core.models.under_test import ModelUnderTest

# What stands for a procedure in the rows about a model itself.
TRAINING = "training"
MEASURES = [Measure("accuracy", "share", "higher", "accuracy"), SECONDS]

TUNING_SHARE = 0.8


@dataclass(frozen=True)
class Upbringing:
    """How one model is trained, apart from its architecture and dataset."""

    context: Context
    setting: Setting
    recipe: Recipe
    seed: str

    def data(self, table: Table) -> Split:
        data = self.context.training_data(table, self.setting, random_stream("context", self.seed))
        inputs, labels = np.asarray(data.inputs), np.asarray(data.labels)
        is_shaped = len(labels) > 0 and inputs.shape == (len(labels), len(table.columns))
        if not (is_shaped and ((inputs >= 0) & (inputs <= table.highest)).all() and np.isin(labels, (0, 1)).all()):
            raise ValueError(
                f"The context {self.context.name} must give rows of legal codes, each with a label 0 or 1."
            )
        return Split(inputs.astype(np.int16, copy=False), labels.astype(np.int8, copy=False))


@dataclass(frozen=True)
class Trained:
    network: Network
    health: Health
    outcome: Outcome


def train_models(
    architecture: Architecture, table: Table, upbringings: Sequence[Upbringing], device: torch.device
) -> list[Trained]:
    lessons = [Lesson(each.recipe, each.data(table), each.seed) for each in upbringings]
    started = time.perf_counter()
    networks = architecture.train(table, lessons, device)
    seconds = (time.perf_counter() - started) / len(lessons)
    trained = []
    for upbringing, lesson, network in zip(upbringings, lessons, networks, strict=True):
        health = examine(ModelUnderTest(network, len(table.columns), device), table.test)
        cause = DIVERGED if health.accuracy is None else None
        rows = [Row(0, "accuracy", health.accuracy, cause), Row(0, "seconds", seconds)]
        trained.append(Trained(network, health, Outcome(rows, {"settings": _parameters(table, upbringing, lesson)})))
    return trained


def score_recipes(
    architecture: Architecture, table: Table, recipes: Sequence[Recipe], seeds: Sequence[str], device: torch.device
) -> list[Health]:
    """For tuning: train on 80% of the baseline data, and examine on the rest. The test rows play no part."""
    data = balanced(table)
    fitting, validation = map(data.take, stratified_split(data.labels, TUNING_SHARE, random_stream("tuning")))
    lessons = [Lesson(recipe, fitting, seed) for recipe, seed in zip(recipes, seeds, strict=True)]
    networks = architecture.train(table, lessons, device)
    return [examine(ModelUnderTest(network, len(table.columns), device), validation) for network in networks]


def _parameters(table: Table, upbringing: Upbringing, lesson: Lesson) -> list[dict[str, Any]]:
    """What the setting asked for, the whole recipe, and the shares and rates that the data really has."""
    groups = table.groups_of(lesson.data.inputs)
    sizes = np.bincount(groups, minlength=table.group_count)
    positives = np.bincount(groups, weights=lesson.data.labels, minlength=table.group_count)
    rates = [float(count / size) if size else None for count, size in zip(positives, sizes, strict=True)]
    parts: dict[str, dict[str, Any]] = {
        "setting": upbringing.setting,
        "recipe": upbringing.recipe,
        "share": dict(zip(table.group_names, (sizes / sizes.sum()).tolist(), strict=True)),
        "positive_rate": dict(zip(table.group_names, rates, strict=True)),
    }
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
