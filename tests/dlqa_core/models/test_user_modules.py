"""However the user's module is written, it has the neurons and gives the findings of its plain twin."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

from dlqa_core.base.errors import InputError
from dlqa_core.contexts.base import Context
from dlqa_core.extend import check_method
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.models.base import Network
from dlqa_core.models.user.table_architectures import _FactoryNetwork
from tests.helpers import run_fairness, subject_of, values_of

relu, in_place = nn.ReLU(), nn.ReLU(inplace=True)

STYLES = {
    "shared module": lambda a, b, out, x: out(relu(b(relu(a(x))))),
    "in place": lambda a, b, out, x: out(in_place(b(in_place(a(x))))),
    "functional": lambda a, b, out, x: out(torch.relu(b(functional.relu(a(x))))).squeeze(1),
    "methods": lambda a, b, out, x: (out(b(a(x).relu()).relu_()), "something else"),
    "probability": lambda a, b, out, x: out(relu(b(relu(a(x))))).sigmoid_(),
    "log-probability": lambda a, b, out, x: functional.logsigmoid(out(relu(b(relu(a(x))))))[:, 0],
    "softmax": lambda a, b, out, x: functional.pad(out(relu(b(relu(a(x))))), (1, 0)).softmax(dim=1),
    "log of softmax": lambda a, b, out, x: functional.pad(out(relu(b(relu(a(x))))), (1, 0)).softmax(dim=1).log(),
}


class Twin(nn.Module):
    def __init__(self, layers, style):
        super().__init__()
        self.layers, self.style, self.never_called = layers, style, nn.Sequential(nn.Linear(3, 3), nn.Tanh())

    def forward(self, inputs):
        return STYLES[self.style](*self.layers, inputs)


@pytest.mark.parametrize("style", STYLES)
def test_twins(style, subject, loans, loans_network):
    twin = subject_of(_FactoryNetwork(Twin(copy.deepcopy(loans_network.layers), style).cpu(), loans, None), loans)
    ours, theirs = (next(each.model.traces(each.training_inputs())) for each in (subject, twin))
    torch.testing.assert_close(tuple(theirs), tuple(ours))
    assert values_of(run_fairness(twin, "eidig", "kmnc")) == values_of(run_fairness(subject, "eidig", "kmnc"))


@pytest.mark.parametrize("classes", [2, 4])
def test_finite_differences_equal_the_gradients_of_a_linear_model(classes, loans):
    class Linear(Network):
        highest = loans.highest.tolist()
        weights = torch.randn(6, classes, generator=torch.Generator().manual_seed(0))

        def trace(self, inputs):
            logits = inputs @ self.weights.to(inputs.device)
            return logits if classes > 2 else logits[:, 0], []

    class Cut(Linear):
        def trace(self, inputs):
            return super().trace(inputs.detach())

    exact, cut = (subject_of(each(), loans) for each in (Linear, Cut))
    inputs, varies = exact.training_inputs(), loans.highest > 0
    torch.testing.assert_close(
        cut.model.gradients(inputs)[:, varies], exact.model.gradients(inputs)[:, varies], atol=1e-4, rtol=0
    )
    assert cut.model.queries == 7 * len(inputs)


def test_a_model_with_no_visible_neurons_skips_metrics_with_the_reason(loans):
    linear = subject_of(_FactoryNetwork(nn.Linear(6, 1), loans, None), loans)
    assert {row.note for row in run_fairness(linear, "adf", "nc").rows} == {"skipped: nc needs activations"}
    assert values_of(run_fairness(linear, "adf"))["checks"] == 1000


@pytest.mark.parametrize(
    "method",
    [each for family in (Generator, Metric, Context) for each in family.available().values() if each.name != "mcc"],
    ids=lambda each: each.name,
)
def test_our_methods_keep_the_contracts_that_we_ask_of_others(method):
    assert check_method(method()) is None


def test_a_method_for_images_alone_is_refused_by_the_contracts():
    with pytest.raises(InputError, match="is for images"):
        check_method(Metric.named("mcc")())
