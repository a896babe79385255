"""The stand-in for a GPU catches the faults that CUDA would, and lets pass what CUDA does."""

import copy

import numpy as np
import pytest
import torch

from dlqa_core.base.draws import Draws
from tests.helpers import loans_table, run_fairness, subject_of, trained_network
from tests.second_device import second_device

FAULTS = {
    "a sum": lambda there: there + torch.ones(3),
    "a view": lambda there: torch.cat([there[1:], torch.ones(1)]),
    "numpy": lambda there: (there * 2).numpy(),
    "asarray": lambda there: np.asarray(there),
    "a module that was left behind": lambda there: torch.nn.Linear(3, 1)(there),
    "a copy of a moved module": lambda there: copy.deepcopy(torch.nn.Linear(3, 1).cuda())(torch.ones(3)),
    "indices": lambda there: torch.ones(3)[there.long()],
    "a total": lambda there: torch.tensor(0.0).add_(there.sum()),
    "a gradient": lambda there: torch.autograd.grad(there.requires_grad_().sum(), there)[0].numpy(),
    "a generator": lambda there: torch.rand(3, generator=torch.Generator(), device=there.device),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_caught(fault, gpu):
    with pytest.raises((RuntimeError, TypeError), match="device"):
        FAULTS[fault](torch.ones(3, device="cuda"))


def test_what_cuda_allows_passes(gpu):
    here = torch.arange(3.0)
    there = here.to("cuda")
    there[:2] = torch.tensor([5.0, 6.0])
    assert (there * torch.tensor(2.0))[torch.tensor([0, 2])].cpu().numpy().tolist() == [10, 4]
    assert (there.device.type, here.device.type, here.tolist()) == ("cuda", "cpu", [0, 1, 2])


def test_a_fault_that_is_planted_in_a_generator_is_caught(monkeypatch):
    table, uniform = loans_table(), Draws.uniform
    network = trained_network(table, epochs=1)
    monkeypatch.setattr("tests.helpers.DEVICE", torch.device("cuda"))
    with second_device():
        subject = subject_of(network, table)
        assert run_fairness(subject, "aequitas").rows
        monkeypatch.setattr(Draws, "uniform", lambda *arguments: uniform(*arguments).cpu())
        with pytest.raises(RuntimeError, match="device"):
            run_fairness(subject, "aequitas")
