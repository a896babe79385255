"""Small real models and tables for the tests and benchmarks."""

import os

import numpy as np
import pandas as pd
import torch

from dlqa_core.data.image_arrays import raw_images_from_arrays
from dlqa_core.data.image_loading import images_from
from dlqa_core.data.loading import table_from_frame
from dlqa_core.data.raw_images import ImageFormat
from dlqa_core.experiments.base import Procedure
from dlqa_core.experiments.fairness import Fairness
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.models.base import Architecture, Origin, TrainingSpec
from dlqa_core.models.mlp import Mlp, MlpNetwork
from dlqa_core.models.space import Space
from dlqa_core.models.user.image_model import UserImageNetwork

# `DLQA_TEST_DEVICE=cuda pytest tests/dlqa_core` runs the core's tests on a GPU.
DEVICE = torch.device(os.environ.get("DLQA_TEST_DEVICE", "cpu"))


def recipe_of(architecture, **values):
    return Space(architecture.hyperparameters(), values).default_recipe


def trained_network(table, hidden=(16, 8), data=None, **values):
    architecture = Mlp(hidden=hidden)
    recipe = recipe_of(architecture, **{"epochs": 8, "learning_rate": 0.01} | values)
    return architecture.train(table, [TrainingSpec(recipe, data or table.train, "test")], DEVICE)[0]


def hand_set_network(highest, layers, activation="relu"):
    """From (weights, biases) per layer, with weights laid out as `nn.Linear` has them."""
    network = MlpNetwork(highest, [len(biases) for _, biases in layers[:-1]], activation)
    for layer, (weights, biases) in zip(network.layers, layers, strict=True):
        layer.load_state_dict(
            {"weight": torch.tensor(weights).float(), "bias": torch.tensor(biases).float()}, assign=True
        )
    return network


def subject_of(network, table):
    return Subject(ModelUnderTest(network, table.input_shape, DEVICE), table, table.train)


def run_fairness(subject, generator, metric="none", runs=(0,), **parameters):
    """The outcome of one cell. Methods are given by name or as objects."""
    generator = Generator.named(generator)() if isinstance(generator, str) else generator
    metric = Metric.named(metric)() if isinstance(metric, str) else metric
    return Procedure(Fairness(**parameters), generator, metric).run(subject, "ok", runs, 0)


def assert_all_are_charged(charged, sent):
    """A GPU also sends the idle lanes through the model, and no run pays for those."""
    assert charged == sent if DEVICE.type == "cpu" else charged <= sent


def values_of(outcome, run=0):
    rows = (row for row in outcome.rows if row.run == run and row.measure != "seconds")
    return {row.measure: row.value for row in rows if not row.measure.endswith("by_queries")}


def loans(rows=600, seed=0):
    """A made-up table with a constant column, three groups, and a label that depends on them."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": random.normal(50, 15, rows).round(1),
            "branch": "main",
            "region": random.choice(["north", "south", "west"], rows),
            "children": random.integers(0, 4, rows),
            "job": random.choice(["clerk", "driver", "nurse", "smith", "tailor"], rows),
            "debt": random.exponential(10, rows).round(),
        }
    )
    score = frame["income"] - frame["debt"] + 12 * (frame["region"] == "north") + random.normal(0, 5, rows)
    return frame.assign(repaid=np.where(score > 44, "yes", "no"))


def loans_table(frame=None, **options):
    options = {"label": "repaid", "positive": "yes", "sensitive": ["region"]} | options
    return table_from_frame(loans() if frame is None else frame, **options)


def image_subject(images, name="lenet5", **values):
    architecture = Architecture.named(name)() if isinstance(name, str) else name
    origin = Origin(architecture, recipe_of(architecture, **values), "test")
    (network,) = architecture.train(images, [TrainingSpec(origin.recipe, images.train, origin.seed)], DEVICE)
    return Subject(ModelUnderTest(network, images.input_shape, DEVICE), images, images.train, origin)


def plain_module(subject):
    """The subject's network as a user of another library would have it."""
    module = subject.origin.architecture.fitted_to(subject.data.input_shape, len(subject.data.label.words))
    module.load_state_dict(subject.model.weights())
    return module.to(DEVICE).eval()


def run_cell(experiment, subject, generator, metric, run=0):
    return Procedure(experiment, generator, metric).run(subject, "ok", [run], 0)


def own_subject(module, images, **options):
    network = UserImageNetwork(module, images, **options)
    return Subject(ModelUnderTest(network, images.input_shape, DEVICE), images, images.train)


def images_of(pixels, labels, *, whole=False, sensitive=None, **arrays):
    pictures = raw_images_from_arrays({"x": np.asarray(pixels), "y": np.asarray(labels), **arrays}, ImageFormat())
    return images_from(pictures, ImageFormat(), "", sensitive=sensitive, only_to_test=whole)


def linear_subject(weights, points, labels):
    """The worked examples' model z = Wx, on images of one row of pixels."""
    layer = torch.nn.Linear(len(weights[0]), len(weights), bias=False)
    layer.weight.data = torch.tensor(weights, dtype=torch.float32)
    images = images_of(np.array(points, dtype=np.float32)[:, None, None], labels, whole=True)
    return own_subject(torch.nn.Sequential(torch.nn.Flatten(), layer), images, outputs="logits")
