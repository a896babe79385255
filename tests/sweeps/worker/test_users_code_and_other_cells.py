"""What a user's file does must not reach the results of other cells."""

from dataclasses import dataclass, field

import torch

from analysis import load_results
from dlqa_core.base.devices import using_float32
from dlqa_core.generators.attacks.gradient_sign import Pgd
from tests.studies import run_here

FAST = """
import torch
def network(columns):
    torch.set_float32_matmul_precision("medium")
    class Net(torch.nn.Linear):
        def forward(self, rows):
            assert len(rows) != 100 or torch.get_float32_matmul_precision() == "highest"
            return super().forward(rows)
    return Net(columns, 1)
"""
CENTRING = """
from dlqa import CellMask, Metric
class Centring(Metric):
    def fit(self, subject):
        return CellMask(lambda trace: trace.inputs.sub_(0.5).flatten(1) > 0, 64)
"""


def test_training_is_in_float32_whatever_the_factory_asks_for(tmp_path):
    (tmp_path / "fast.py").write_text(FAST)
    model = {"name": f"{tmp_path}/fast.py:network", "hyperparameters": {"epochs": 1, "batch_size": 100}}
    with using_float32():
        run_here({"datasets": ["arrests"], "models": [model], "experiments": ["group_fairness"]}, tmp_path / "out")
    assert {"accuracy", "demographic_parity_difference"} <= set(load_results(tmp_path / "out")["measure"])


def test_the_callers_precision_comes_back():
    for precision in ("medium", "high", "highest"):
        torch.set_float32_matmul_precision(precision)
        with using_float32():
            assert torch.get_float32_matmul_precision() == "highest"
        assert torch.get_float32_matmul_precision() == precision


def test_a_metric_that_changes_its_inputs_leaves_the_shared_attack_alone(tmp_path):
    (tmp_path / "own.py").write_text(CENTRING)
    metrics = [{"name": f"{tmp_path}/own.py:Centring", "alias": "first"}, "nc"]
    experiment = {"kind": "robustness", "inputs": 30, "epsilon": 0.15, "generators": ["pgd"], "metrics": metrics}
    model = {"name": "lenet1", "hyperparameters": {"epochs": 3, "learning_rate": 0.01}}
    run_here({"datasets": ["digits"], "models": [model], "runs": 1, "experiments": [experiment]}, tmp_path / "out")
    first, second = load_results(tmp_path / "out").query("measure == 'l2_distance'")["value"]
    assert 0 < first == second <= 0.15 * 8


def test_methods_that_print_alike_are_told_apart():
    @dataclass(frozen=True, kw_only=True)
    class Quiet(Pgd):
        steps: int = field(default=10, repr=False)

    assert Quiet(steps=1).cache_key == Quiet(steps=1).cache_key != Quiet(steps=20).cache_key
