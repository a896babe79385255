import pickle
import re
import subprocess
import sys

import pytest
import safetensors.torch
import torch

from analysis import load_results, rank_contexts
from analysis.results.folder import ResultFolder
from dlqa_core import InputError
from sweeps.planning.plan import plan_study
from sweeps.worker.jobs import CellsJob
from tests.helpers import loans
from tests.studies import FAIRNESS, assert_same_rows, repeatable, run_here, write_examples, write_study

NETS = """
import numpy as np
from torch import nn
def make(columns, units):
    hidden = nn.Linear(columns, units), nn.BatchNorm1d(units), nn.Tanh(), nn.Dropout(0.2)
    return nn.Sequential(*hidden, nn.Linear(units, 2), nn.Softmax(1))
def fixed():
    return nn.Sequential(nn.Linear(2, 1), nn.Sigmoid())
def encode(frame):
    return np.c_[frame["income"], frame["region"] == "north"]
def three(columns):
    return nn.Linear(columns, 3)
"""
LOANS = {"name": "loans", "path": "loans.csv", "label": "repaid", "positive": "yes", "sensitive": ["region"]}
PLAIN = {"tuning": {}, "contexts": ["observed"]}


@pytest.fixture
def folder(tmp_path):
    write_examples(tmp_path)
    (tmp_path / "nets.py").write_text(NETS)
    loans().to_csv(tmp_path / "loans.csv", index=False)
    return tmp_path


def computed(study, out):
    return {
        batch.procedure.generator.name
        for job in run_here(study, out)
        if isinstance(job, CellsJob)
        for batch in job.batches
    }


def test_the_documented_generator_runs_and_is_ranked_beside_ours(folder):
    (folder / "climbing.yaml").write_text(
        (folder / "climbing.yaml").read_text() + "models: [{name: mlp, hyperparameters: {epochs: 10}}]"
    )
    run_here(folder / "climbing.yaml", folder / "out")
    ranks = rank_contexts(load_results(folder / "out"), "idis", resamples=0)
    assert ranks.groupby("variant")["generator"].agg(list).to_dict() == {
        "patience=1": ["adf", "Climber"],
        "patience=3": ["adf", "Climber"],
    }
    assert (ranks["rank"].notna() & (ranks["mean"] > 0)).all()
    assert run_here(folder / "out" / "study.yaml", folder / "out") == []


@pytest.mark.parametrize("name", ["climber.py:Climber", "signs.py:LastLayerSigns", "scarce.py:ScarceData"])
def test_the_documented_methods_keep_the_contracts(name, folder, cli):
    result = cli("check", folder / name)
    assert (result.returncode, "BROKEN" in result.stdout) == (0, False), result.stdout


@pytest.mark.parametrize(
    ("proposals", "broken"),
    [
        ("phase.uniform_inputs() + 1", "only legal inputs"),
        ("phase.space.at(torch.rand_like(phase.uniform_inputs()))", "the same seeds give the same results"),
        ("phase.uniform_inputs().flip(0)", "does not depend on the others"),
        ("phase.uniform_inputs()); return (", "must loop over all"),
        ("phase.uniform_inputs()[:, :, 0]", "Proposals must be shaped"),
    ],
)
def test_a_broken_contract_is_named(proposals, broken, tmp_path, cli):
    source = "import torch\nfrom dlqa_core.extend import *\nclass Bad(Generator):\n  def explore(self, phase):\n"
    (tmp_path / "bad.py").write_text(f"{source}    for _ in phase.rounds():\n      phase.check({proposals})")
    result = cli("check", tmp_path / "bad.py:Bad")
    assert result.returncode == 1
    assert re.search(f"BROKEN.*{broken}", result.stdout)


TWO = """
from dlqa_core.extend import Generator
from steps import draw
class A(Generator):
    def explore(self, phase):
        for _ in phase.rounds():
            phase.check(draw(phase))
class B(Generator):
    def explore(self, phase):
        for _ in phase.rounds():
            phase.check(phase.uniform_inputs())
"""


def test_an_edit_invalidates_only_its_own_cells_and_code_travels_with_a_job(tmp_path):
    two, steps = tmp_path / "two.py", tmp_path / "steps.py"
    two.write_text(TWO)
    steps.write_text("def draw(phase):\n    return phase.uniform_inputs()")
    study = write_study(tmp_path, **PLAIN, experiments=[FAIRNESS | {"generators": ["adf", "two.py:A", "two.py:B"]}])
    assert computed(study, tmp_path / "out") == {"adf", "A", "B"}
    two.write_text(f"# A comment.\nUNUSED = 1\n{TWO}")
    assert computed(study, tmp_path / "out") == set()
    two.write_text(TWO.replace("phase.uniform_inputs()", "0 * phase.uniform_inputs()"))
    assert computed(study, tmp_path / "out") == {"B"}
    steps.write_text("def draw(phase):\n    return phase.uniform_inputs() * 0")
    assert "adf" not in computed(study, tmp_path / "out")
    assert set(repeatable(tmp_path / "out").query("generator == 'A' and measure == 'distinct_checks'")["value"]) == {1}

    sent = pickle.dumps(plan_study(str(study)).grids[0].procedures[1].procedure)
    two.unlink(), steps.unlink()
    script = (
        "import pickle, sys; print(pickle.load(sys.stdin.buffer).generator.name, sys.modules['steps'].draw.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=sent).split() == [b"A", b"draw"]


def test_a_method_from_an_entry_point(folder, monkeypatch, cli):
    site = folder / "site"
    (site / "plugin-1.dist-info").mkdir(parents=True)
    (site / "plugin-1.dist-info" / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (site / "plugin-1.dist-info" / "entry_points.txt").write_text(
        "[dlqa.generators]\nclimber = my_package.search:Climber\n"
    )
    (site / "my_package").mkdir()
    (folder / "climber.py").rename(site / "my_package" / "search.py")
    monkeypatch.syspath_prepend(site)
    assert "my_package.search:Climber" in cli("list").stdout
    study = write_study(folder, **PLAIN, experiments=[FAIRNESS | {"generators": ["climber"]}])
    assert computed(study, folder / "out") == {"climber"}
    assert run_here(folder / "out" / "study.yaml", folder / "out") == []


def test_a_factory_is_tuned_and_trained_repeatably_under_every_context(folder):
    space = {"units": [4, 8], "epochs": 6, "batch_size": 64, "learning_rate": 0.03, "l2": 0, "optimiser": "adam"}
    contexts = dict.fromkeys(
        ["baseline", "observed", "hyperparameters", "selection_bias", "label_bias", "scarce.py:ScarceData"], 2
    )
    study = write_study(
        folder,
        datasets=[LOANS],
        models=[
            {"name": "nets.py:make", "hyperparameters": space},
            {"name": "mlp", "hidden": [4], "hyperparameters": {"epochs": 1}},
        ],
        tuning={"trials": 2},
        contexts=contexts,
        experiments=[FAIRNESS | {"metrics": ["signs.py:LastLayerSigns", "lsa"], "budget": {"checks": 10}}],
    )
    for name in ("out", "again"):
        run_here(study, folder / name, newest_first=name == "again")
    assert ResultFolder(folder / "out").progress["done"].all()
    assert_same_rows(folder / "out", folder / "again")
    accuracy = (
        load_results(folder / "out")
        .query("model == 'make' and measure == 'accuracy'")
        .groupby("context")["value"]
        .mean()
    )
    assert (len(accuracy), accuracy["observed"] > 0.8, accuracy["ScarceData"] > 0.7) == (6, True, True)


def test_fixed_weights_are_tested_as_they_are_and_changed_ones_are_not_reused(folder):
    model = {"name": "nets.py:fixed", "weights": "net.safetensors", "preprocess": "nets.py:encode"}
    study = write_study(
        folder, **PLAIN, datasets=[LOANS], models=[model], experiments=[FAIRNESS | {"metrics": ["none"]}]
    )
    idis = []
    for bonus in (0.0, 20.0):
        state = {"0.weight": torch.tensor([[1, bonus]]), "0.bias": torch.tensor([-55.0])}
        safetensors.torch.save_file(state, folder / "net.safetensors")
        assert computed(study, folder / "out") == {"adf"}
        idis.append(load_results(folder / "out").query("measure == 'idis'")["value"].min())
    assert (idis[0], idis[1] > 0) == (0, True)
    with pytest.raises(InputError, match="only one `observed` setting"):
        plan_study(str(write_study(folder, datasets=[LOANS], models=[model])))


def test_an_exported_program_has_its_neurons(folder):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.ReLU(), torch.nn.Linear(5, 1))
    torch.export.save(
        torch.export.export(module, (torch.zeros(4, 3),), dynamic_shapes=[{0: torch.export.Dim("rows")}]),
        folder / "net.pt2",
    )
    dataset = LOANS | {"sensitive": ["children"], "drop": ["branch", "region", "job"]}
    run_here(write_study(folder, **PLAIN, datasets=[dataset], models=[{"weights": "net.pt2"}]), folder / "out")
    assert set(load_results(folder / "out").query("model == 'net' and measure == 'adequacy'")["value"]) <= {
        0.2,
        0.4,
        0.6,
        0.8,
        1,
    }
    assert ResultFolder(folder / "out").progress["done"].all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models": ["nets.py:three"]}, "gives 3 outputs"),
        ({"models": ["nets.py:fixed"]}, "Trying the model failed"),
        ({"models": [{"name": "nets.py:fixed", "weights": "loans.csv"}]}, "safetensors file, or a plain state_dict"),
        ({"models": [{"weights": "loans.csv"}]}, "Give a .pt2 file alone"),
        (
            {"experiments": [FAIRNESS | {"generators": ["signs.py:LastLayerSigns"]}]},
            "generators[0]: LastLayerSigns must be a subclass",
        ),
        (
            {"experiments": [FAIRNESS | {"generators": [{"name": "climber.py:Climber", "patients": 1}]}]},
            "Did you mean 'patience'?",
        ),
    ],
)
def test_mistakes_are_refused_by_the_plan(changes, message, folder):
    with pytest.raises(InputError) as refusal:
        plan_study(str(write_study(folder, **PLAIN | changes)))
    assert message in str(refusal.value)
