"""The steps that a GPU takes, run on whatever device the tests use."""

from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.models.base import TrainingSpec
from dlqa_core.models.mlp import Mlp
from tests.helpers import DEVICE, recipe_of, run_fairness, subject_of, values_of

# Their results, or the shapes of those, depend on values that the host would have to wait for.
WAITING = ("local_scalar_dense", "nonzero", "unique", "bincount", "masked_select", "equal", "repeat_interleave")
METRICS = ["none", "nc", "kmnc", "nbc", "tknc", "lsa", "dsa"]


class Waits(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        by_mask = name.startswith(("index.", "index_put")) and any(
            each is not None and each.dtype == torch.bool for each in args[1]
        )
        self.count += by_mask or any(each in name for each in WAITING)
        return function(*args, **(kwargs or {}))


def waits_in(work):
    with Waits() as waits:
        work()
    return waits.count


@pytest.fixture
def as_accelerator(monkeypatch):
    return lambda: monkeypatch.setattr("dlqa_core.base.devices.HOST_TYPES", set())


@pytest.mark.parametrize("generator", Generator.available())
@pytest.mark.parametrize("budget", [{"checks": 113}, {"seeds": 20, "local_steps": 9}], ids=str)
def test_they_find_what_the_cpus_do(generator, budget, loans, loans_network, as_accelerator, monkeypatch):
    monkeypatch.setattr("dlqa_core.generators.fairness.surprise_guidance._FEWEST_LANES_IN_TURN", 1)

    def found():
        subject = subject_of(loans_network, loans)
        metrics = [Metric.named(name)() for name in ("none", "nc", "tknp", "dsa")]
        metrics.append(Metric.named("lsa")(direction="minimise", buckets=30))
        # These only choose among proposals, so the slower generators need not meet them all.
        metrics = metrics[:2] if Generator.named(generator).reads_tensors else metrics
        outcomes = [run_fairness(subject, generator, each, range(3), budget=Budget(**budget)) for each in metrics]
        return [(values_of(each, run), each.samples) for each in outcomes for run in range(3)]

    on_host = found()
    as_accelerator()
    assert found() == on_host


@pytest.mark.parametrize("generator", [name for name, each in Generator.available().items() if not each.reads_tensors])
def test_more_rounds_bring_no_more_waits(generator, loans, loans_network, as_accelerator, monkeypatch):
    def extra_waits(metric):
        subject, counts = subject_of(loans_network, loans), []
        run_fairness(subject, generator, metric, budget=Budget(checks=1))  # what is done once for a model
        for rounds in (4, 8):
            monkeypatch.setattr("dlqa_core.generators.fairness.budget._ROUNDS", rounds)
            budget = Budget(checks=50 * rounds)
            counts.append(waits_in(partial(run_fairness, subject, generator, metric, budget=budget)))
        return counts[1] - counts[0]

    if DEVICE.type == "cpu":
        assert extra_waits("none") > 0
    as_accelerator()
    assert [extra_waits(metric) for metric in METRICS] == [0] * len(METRICS)


@pytest.mark.parametrize("dropout", [0, 0.1])
def test_training_waits_once_an_epoch(dropout, loans):
    architecture = Mlp(hidden=(8, 8), dropout=dropout)

    def waits(batch_size):
        spec = TrainingSpec(recipe_of(architecture, epochs=3, batch_size=batch_size), loans.train, "0")
        return waits_in(lambda: architecture.train(loans, [spec], DEVICE))

    assert waits(16) == waits(256) == 3
