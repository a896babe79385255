"""The one-model commands on a GPU, which is the stand-in unless `make gpu-check` gives a real one."""

import copy
import io
import os

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import dlqa
from dlqa_core import load_images
from dlqa_core.models.user.exported import load_exported
from tests.helpers import image_subject, loans, plain_module

ROLES = {"label": "repaid", "positive": "yes", "sensitive": "north"}
ATTACK = {"inputs": 8, "epsilon": 0.1, "attacks": ["pgd"]}
RETRAINING = {"rounds": 1, "epochs": 1, "inputs": 20, "training_inputs": 40, "requirement": 1}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    digits, path = load_images("digits", classes=[0, 1, 2]), tmp_path_factory.mktemp("scans") / "scans.npz"
    np.savez(path, x=digits.train.inputs[:120], y=digits.train.labels[:120])
    return path, plain_module(image_subject(digits, "lenet1", epochs=6, learning_rate=0.01)).cpu()


@pytest.fixture(scope="module")
def table():
    frame = loans(200).assign(north=lambda rows: (rows["region"] == "north") * 1)[["income", "debt", "north", "repaid"]]
    module = nn.Sequential(nn.Linear(3, 2), nn.ReLU(), nn.Linear(2, 1))
    weights = [[[0.1, -0.1, 1.2], [-0.1, 0.1, -1.2]], [-4.4, 4.4], [[1.0, -1.0]], [0.0]]
    module.load_state_dict(dict(zip(module.state_dict(), map(torch.tensor, weights), strict=True)))
    return frame, module


def test_an_audit_of_a_table(table, gpu):
    frame, module = table
    there = copy.deepcopy(module).cuda()
    audits = [
        dlqa.audit(frame, **ROLES, checks=10, **how)
        for how in (
            {"model": module},
            {"model": module, "device": "cuda"},
            {"model": there, "preprocess": lambda rows: torch.tensor(rows.to_numpy("float32"))},
            {"model": lambda rows: there(torch.tensor(rows.to_numpy("float32")).cuda())},
        )
    ]
    assert len({each.discriminated_percent for each in audits}) == 1
    assert audits[0].discriminated_percent > 10
    assert next(module.parameters()).is_cpu


def test_an_audit_of_images_wherever_the_users_code_computes(scans, gpu):
    path, module = scans
    there, one = copy.deepcopy(module).cuda(), torch.ones(1, 1, 1)
    one_there = one.cuda()
    expected = dlqa.audit_images(path, model=module, **ATTACK)
    assert expected.accuracy > 0
    for how in (
        {"model": module, "device": "cuda", "preprocess": lambda images: images * one},
        {"model": there, "preprocess": lambda images: images * one_there},
        {"model": lambda images: there(images.cuda())},
        {"model": lambda images: there(images)},
        {"model": lambda images: module(images), "device": "cuda"},
    ):
        found = dlqa.audit_images(path, **ATTACK, **how)
        assert (found.accuracy, found.robust_accuracy) == (expected.accuracy, expected.robust_accuracy)


def test_the_default_attacks_and_the_models_that_are_trained_in_place_of_the_users(scans, table, gpu, monkeypatch):
    for module in ("images", "models"):
        monkeypatch.setattr(f"dlqa_core.auditing.{module}._TRAINING_STEPS", 40)
    assert dlqa.audit_images(scans[0], inputs=2, epsilon=0.9, device="cuda").robust_accuracy == 0
    assert dlqa.audit(table[0], **ROLES, checks=10, device="cuda").accuracy > 0


def test_enhance(scans, table, gpu, tmp_path):
    for data, model, roles in ((*scans, {"epsilon": 0.3}), (*table, ROLES)):
        result = dlqa.enhance(data, model=model, **roles, **RETRAINING, device="cuda", out=tmp_path)
        assert len(result.rounds) == 2


def test_prioritise(scans, table, gpu, tmp_path):
    frame = table[0]
    for data, others, model, roles in (
        (scans[0], scans[0], scans[1], {}),
        (frame, frame.drop(columns="repaid"), table[1], {"label": "repaid", "positive": "yes"}),
    ):
        here, there = (
            dlqa.prioritise(data, others, model=model, **roles, method=["deepgini", "dsa"], device=each, out=tmp_path)
            for each in ("cpu", "cuda")
        )
        pd.testing.assert_frame_equal(
            here.order.sort_index()[["score"]], there.order.sort_index()[["score"]], atol=1e-4
        )


def test_select(scans, gpu, tmp_path, cli):
    result = cli("select", scans[0], "--count", 5, "--epochs", 1, "--device", "cuda", "--out", tmp_path)
    assert (result.returncode, len(pd.read_csv(tmp_path / "suite.csv"))) == (0, 5), result.stderr
    assert gpu is None or gpu.operations


@pytest.mark.skipif("DLQA_STAND_IN" in os.environ, reason="the stand-in answers to any number")
@pytest.mark.parametrize(("device", "message"), [("gpu", "cpu, cuda or cuda:N"), ("cuda:99", "cannot use the device")])
def test_a_device_that_cannot_be_had_is_refused(scans, cli, device, message):
    result = cli("audit", scans[0], "--device", device)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_tf32_is_off_during_a_command_even_if_the_users_file_turns_it_on(table, tmp_path):
    (tmp_path / "fast.py").write_text(
        "import torch\ntorch.set_float32_matmul_precision('high')\ndef model(rows):\n"
        "    assert not (torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32)\n"
        "    return (rows['income'] > 50) * 1\n"
    )
    torch.backends.cudnn.allow_tf32 = True
    assert dlqa.audit(table[0], **ROLES, model=f"{tmp_path}/fast.py:model", checks=1).discriminated_percent == 0
    assert (torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32) == (True, False)
    torch.set_float32_matmul_precision("highest")


class Ramp(nn.Linear):
    def forward(self, rows):
        return super().forward(rows) + torch.arange(2)


@pytest.mark.skipif("DLQA_STAND_IN" in os.environ, reason="the stand-in for a GPU cannot be exported")
def test_an_exported_program_moves_whole_and_keeps_its_new_weights():
    """The `meta` device is a real second one, on which a program is moved exactly as on a GPU."""
    program = torch.export.export(Ramp(3, 2), (torch.ones(4, 3),), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    torch.export.save(program, content := io.BytesIO())
    module = load_exported(content.getvalue()).requires_grad_(False).double().to("meta")
    assert module(torch.ones(5, 3, device="meta", dtype=torch.float64)).is_meta
    assert {(each.dtype, each.requires_grad) for each in module.parameters()} == {(torch.float64, False)}
