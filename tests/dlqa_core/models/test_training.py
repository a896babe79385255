import math

import numpy as np
import pytest
import torch

from dlqa_core.base.errors import InputError
from dlqa_core.contexts.base import Context
from dlqa_core.experiments.base import Procedure
from dlqa_core.experiments.fairness import Fairness
from dlqa_core.experiments.training import ModelConfig, train_models
from dlqa_core.generators.fairness.adf import Adf
from dlqa_core.metrics.coverage.nc import NeuronCoverage
from dlqa_core.models.base import TrainingSpec
from dlqa_core.models.layers import initial_weights
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Range, Space
from tests.helpers import DEVICE, recipe_of, subject_of
from tests.plain.training import train_plainly

SMALL = Mlp(hidden=(12, 6))


@pytest.mark.parametrize("own_rates", [False, True])
@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
@pytest.mark.parametrize("activation", ["relu", "sigmoid", "tanh"])
def test_a_stack_matches_a_plain_loop(activation, optimiser, own_rates, loans):
    specs = []
    for member, initialisation in enumerate(["he", "xavier", "random"]):
        rates = {"learning_rate": 0.01 * (1 + member * own_rates), "l2": 0.01 / (1 + member * own_rates)}
        shape = {"activation": activation, "optimiser": optimiser, "epochs": 3, "batch_size": 32}
        data = Context.named("selection_bias")().training_data(
            loans, dict(zip(loans.group_names, [0.2, 0.3, 0.5], strict=True)), np.random.default_rng(member)
        )
        specs.append(TrainingSpec(recipe_of(SMALL, initialisation=initialisation, **shape, **rates), data, str(member)))
    assert len(loans.train) % 32, "the last batch should be a short one"
    for network, spec in zip(SMALL.train(loans, specs, DEVICE), specs, strict=True):
        plain = train_plainly(loans.highest, SMALL.hidden, spec)
        for ours, theirs in zip(network.layers, plain, strict=True):
            torch.testing.assert_close(ours.weight.cpu(), theirs.weight, atol=2e-5, rtol=1e-4)
            torch.testing.assert_close(ours.bias.cpu(), theirs.bias, atol=2e-5, rtol=1e-4)


def test_diverged_and_one_class_models_are_recorded_and_do_not_touch_their_stack(arrests):
    def config(**values):
        recipe = recipe_of(SMALL, **{"optimiser": "sgd", "epochs": 15} | values)
        return ModelConfig(Context.named("observed")(), {"seed": 0}, recipe, "seed")

    healthy, wild, flattened = (config(learning_rate=rate, l2=l2) for rate, l2 in [(0.3, 0), (1e5, 1), (0.3, 0.5)])
    ok, diverged, one_class = train_models(SMALL, arrests, [healthy, wild, flattened], DEVICE)
    assert [each.health.status for each in (ok, diverged, one_class)] == ["ok", "diverged", "one_class"]
    assert one_class.health.accuracy == pytest.approx(arrests.test.labels.mean())
    assert diverged.outcome.rows[0][1:4] == ("accuracy", None, "the model diverged: its outputs are not finite")
    assert ok.health.accuracy == pytest.approx(
        train_models(SMALL, arrests, [healthy], DEVICE)[0].health.accuracy, abs=0.003
    )

    outcome = Procedure(Fairness(), Adf(), NeuronCoverage()).run(
        subject_of(diverged.network, arrests), "diverged", [0, 1], 0
    )
    assert len(outcome.rows) == 2 * 15
    assert all(row.value is None and "diverged" in row.note for row in outcome.rows)


@pytest.mark.parametrize(
    ("name", "deviation"), [("random", 0.05), ("he", math.sqrt(2 / 300)), ("xavier", math.sqrt(2 / 500))]
)
def test_initial_weights(name, deviation):
    (weights,) = initial_weights([300, 200], name, "seed")
    assert weights.std().item() == pytest.approx(deviation, rel=0.02)
    assert (weights.abs().max() < 2 * deviation) == (name == "xavier")


def test_the_wrapper_batches_counts_and_differentiates_by_code(subject, loans_network):
    model, inputs = subject.model, subject.training_inputs()
    whole = model.logits(inputs)
    model.batch_size = 7
    torch.testing.assert_close(model.logits(inputs), whole)
    assert model.queries == 2 * len(inputs)
    step = torch.zeros_like(inputs).index_fill_(1, torch.tensor([0], device=DEVICE), 0.01)
    by_differences = (model.logits(inputs + step) - model.logits(inputs - step)) / 0.02
    assert (model.gradients(inputs)[:, 0] - by_differences).abs().median() < 1e-3
    assert all(parameter.grad is None for parameter in loans_network.parameters())


def test_whole_ranges_give_each_value_an_equal_share():
    assert [Range(2, 4).at(u) for u in (0, 0.33, 0.34, 0.66, 0.67, 1)] == [2, 2, 3, 3, 4, 4]
    assert Range(1e-6, 1e-2, log=True).at(0.5) == pytest.approx(1e-4)


def test_the_default_recipe_takes_fixed_values_only():
    space = Space(Mlp().hyperparameters(), {"epochs": 7, "units": [8, 9], "layers": {"min": 2, "max": 2}})
    assert [space.default_recipe[name] for name in ("epochs", "units", "layers")] == [7, 32, 2]
    assert set(space.dimensions) - set(space.free) == {"epochs", "layers"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"unit": 4}, "Did you mean 'units'"),
        ({"epochs": 2.5}, "whole number"),
        ({"epochs": True}, "whole number"),
        ({"optimiser": "adamw"}, "Did you mean 'adam'"),
        ({"units": []}, "at least one"),
        ({"layers": {"min": 5, "max": 2}}, "at least min"),
        ({"layers": {"min": 5}}, "both min and max"),
        ({"l2": {"min": 0, "max": 1}}, "log scale"),
    ],
)
def test_bad_spaces(given, message):
    with pytest.raises(InputError, match=message):
        Space(Mlp().hyperparameters(), given)
