"""Studies on images: their files, their prerequisites, and their reports."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from analysis import load_results
from analysis.results.folder import ResultFolder
from dlqa_core import InputError, load_images, replay
from dlqa_core.harness.peers import Peer
from dlqa_core.models.convnets import LeNet1
from dlqa_core.models.weights import read_weights
from sweeps.planning.plan import plan_study
from sweeps.studyfile.source import to_yaml
from sweeps.worker.jobs import BuildJob, CellsJob
from tests.helpers import loans
from tests.studies import assert_same_rows, dlqa, run_here

ROBUSTNESS = {"kind": "robustness", "alias": "robustness", "inputs": 40, "sweep": {"epsilon": [0.05, 0.2]}}
ROBUSTNESS |= {
    "generators": ["pgd", {"name": "deepxplore", "steps": 5, "alias": "deepxplore"}],
    "metrics": ["fol", "nc"],
}
ENHANCEMENT = {"kind": "enhancement", "alias": "enhancement", "metrics": ["km_st", "deepgini"], "budget": {"rounds": 2}}
ENHANCEMENT |= {"inputs": 40, "training_inputs": 60, "epochs": 1, "transfer": [{"name": "deepxplore", "steps": 5}]}
STUDY = {
    "runs": 2,
    "datasets": [{"name": "digits", "max_rows": 700, "alias": "digits"}],
    "models": [{"name": "lenet1", "hyperparameters": {"epochs": 4, "learning_rate": 0.02}}],
    "contexts": {"baseline": 1, "label_bias": 1},
    "experiments": [ROBUSTNESS, ENHANCEMENT],
}


def write(folder, **changes):
    (folder / "images.yaml").write_text(to_yaml(STUDY | changes))
    return folder / "images.yaml"


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    return folder / "out", run_here(write(folder), folder / "out")


def test_the_command_on_ray_gives_the_same_rows_and_a_report(done, tmp_path):
    result = dlqa("run", write(tmp_path), "--out", tmp_path / "out", "--workers", 1)
    assert result.returncode == 0, result.stderr
    assert_same_rows(tmp_path / "out", done[0])
    assert all(word in result.stdout for word in ("robust", "static", "adaptive", "clean", "km_st"))
    report = (tmp_path / "out" / "report.html").read_text()
    for words in (
        "Robust accuracy against epsilon",
        "Quality per round",
        "mean FOL correlates",
        "Examples of failures",
    ):
        assert words in report
    assert set(pd.read_csv(tmp_path / "out/report/tables/enhancement-static_quality-ranks.csv")["metric"]) == {
        "km_st",
        "deepgini",
    }


def test_each_prerequisite_is_built_once_and_again_only_if_damaged(done, tmp_path):
    out, jobs = done
    built = [job.prerequisite.name for job in jobs if isinstance(job, BuildJob)]
    # For each model: two peers; the failures of two validating generators and one more; a pool for each run.
    assert (built.count("peer"), built.count("tests")) == (2 * 2, 2 * (3 + 2))
    copy = shutil.copytree(out, tmp_path / "out")
    next((copy / "store" / "shared").glob("peer*")).write_bytes(b"damaged")
    more = write(tmp_path, experiments=[ROBUSTNESS | {"metrics": ["zol"]}, ENHANCEMENT | {"metrics": ["be_st"]}])
    assert [
        job.prerequisite.name for job in run_here(more, copy, newest_first=True) if not isinstance(job, CellsJob)
    ] == ["peer"]
    assert run_here(copy / "study.yaml", copy) == []


def test_a_prerequisite_that_fails_takes_only_its_own_cells_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr(Peer, "build", lambda self, subject: 1 / 0)
    run_here(write(tmp_path, contexts=["observed"], runs=1), tmp_path / "out")
    folder = ResultFolder(tmp_path / "out")
    assert set(folder.failures["cause"]) == {"making its peer failed: ZeroDivisionError: division by zero"}
    assert folder.progress.groupby("generator")["done"].mean().to_dict() == {
        "": 1,
        "pgd": 1,
        "deepxplore": 0,
        "fgsm_pgd": 0,
    }


def test_stored_failures_and_improved_weights_hold_when_loaded_again(done):
    folder, module = ResultFolder(done[0]), LeNet1().fitted_to((1, 8, 8), 10)
    samples = folder.samples("images")
    assert len(samples) > 30
    for row in samples.itertuples():
        module.load_state_dict(read_weights(folder.layout.weights(row.model_id).read_bytes()))
        assert (
            str(module(torch.tensor(row.image).view(1, *row.shape)).argmax().item()) == row.prediction != row.expected
        )
        assert np.abs(row.image - row.seed).max() <= float(row.variant.partition("=")[2]) + 1e-6
    results, test = load_results(done[0]), load_images("digits", max_rows=700).test
    final = results[
        results["step"].isna() & (results["kind"] == "enhancement") & (results["measure"] == "clean_accuracy")
    ]
    improved = folder.samples("weights").merge(final)
    assert len(improved) == 2 * 2 * 2
    for row in improved.itertuples():
        module.load_state_dict(read_weights((done[0] / row.file).read_bytes()))
        assert (module(torch.tensor(test.inputs) / 255).argmax(dim=1).numpy() == test.labels).mean() == row.value
    assert not results.duplicated(list(results.columns[:-2])).any()
    settings = (
        folder.samples("settings")
        .query("context == 'label_bias'")
        .pivot(index="parameter", columns="part", values="number")
    )
    assert np.allclose(*settings[["setting", "relabelled"]].dropna().to_numpy().T, atol=0.011)


def test_tables_and_images_share_a_study_and_each_gets_its_own_methods(tmp_path):
    experiments = [
        "robustness",
        {"kind": "enhancement", "generators": ["fol_fuzz"]},
        {"kind": "fairness", "generators": ["adf"]},
    ]
    (tmp_path / "mixed.yaml").write_text(to_yaml({"datasets": ["arrests", "digits"], "experiments": experiments}))
    plan = plan_study(str(tmp_path / "mixed.yaml"))
    cells = {
        grid.model.alias: [
            (each.names.generator, each.procedure.generator.family, each.runs) for each in grid.procedures
        ]
        for grid in plan.grids
    }
    assert cells == {
        "mlp": [("fol_fuzz", "generator", 30), ("adf", "generator", 30)],
        # Nothing is random in FGSM on all the test inputs.
        "lenet5": [("fgsm", "attack", 1), ("pgd", "attack", 30), ("fol_fuzz", "attack", 30)],
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"datasets": ["arrests"], "models": ["mlp"]}, "robustness is for images, not for tables"),
        ({"models": ["mlp"]}, "mlp is a model for tables"),
        ({"experiments": ["fairness"]}, "no sensitive attribute"),
        ({"datasets": [{"name": "digits", "rotate": 30}]}, "robustness needs classes"),
        ({"experiments": [{"kind": "prioritisation", "generators": ["ups"]}]}, "Unknown pool 'ups'"),
        ({"experiments": [{"kind": "robustness", "detector": {"name": "odin", "outliers": "fgsm"}}]}, "also judge"),
        ({"experiments": [{"kind": "ood", "outliers": ["digits"]}]}, "is not another set"),
        ({"experiments": ["landscape"]}, "is for tables"),
        ({"contexts": {"selection_bias": {"within": "positives"}}}, "`both` for images"),
        ({"experiments": [ROBUSTNESS | {"budget": {"queries": 50}}]}, "for all 40 inputs together"),
        ({"experiments": [ROBUSTNESS | {"budget": 50}]}, "a mapping such as {queries"),
        ({"experiments": [{"kind": "robustness", "epsilon": 8}]}, "a share of a pixel's range"),
        ({"experiments": [ENHANCEMENT | {"generator_budget": {"checks": 5}}]}, "in queries or seconds"),
        ({"experiments": [ENHANCEMENT | {"transfer": ["adf"]}]}, "Unknown attack or pair generator or mutator 'adf'"),
    ],
)
def test_what_makes_no_sense_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=r"images\.yaml:\d+: ") as refusal:
        plan_study(str(write(tmp_path, **changes)))
    assert message in str(refusal.value)


OWN = """
from torch import nn

def make(classes):
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, classes))

def mirror(images):
    return images.flip(3)
"""


def test_own_images_factories_transforms_and_saved_weights(done, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    digits = load_images("digits", max_rows=700)
    np.savez(tmp_path / "mine.npz", x=digits.train.inputs, y=digits.train.labels)
    saved = {"weights": str(min((done[0] / "weights").iterdir(), key=lambda path: len(path.name))), "alias": "saved"}
    study = write(
        tmp_path,
        runs=1,
        datasets=[{"path": "mine.npz"}],
        models=[{"name": "own.py:make", "hyperparameters": {"epochs": 3, "learning_rate": 0.02}}, saved],
        contexts=["observed"],
        experiments=[
            {"kind": "robustness", "generators": ["deepxplore"], "inputs": 20},
            {
                "kind": "fairness",
                "generators": [{"name": "deepfait", "transform": "own.py:mirror"}],
                "budget": {"checks": 50},
            },
        ],
    )
    run_here(study, tmp_path / "out")
    results = load_results(tmp_path / "out").set_index(["measure", "model"])
    assert (results.loc["accuracy", "value"] > 0.5).all()
    assert set(results.loc["idis", "generator"]) == {"deepfait(transform=mirror)"}
    assert (results.loc["idis", "value"] > 0).all()
    assert results.loc["robust_accuracy", "note"].dropna().to_dict() == {
        "saved": "skipped: deepxplore needs a model that dlqa trained itself"
    }
    assert run_here(tmp_path / "out" / "study.yaml", tmp_path / "out") == []
    (tmp_path / "own.py").write_text(OWN.replace("flip(3)", "flip(2)"))
    again = [batch.procedure.generator.name for job in run_here(study, tmp_path / "out") for batch in job.batches]
    assert again == ["deepfait"] * 2
    assert json.loads((tmp_path / "out" / "manifest.json").read_text())["format_version"] == 1


def test_a_prioritisation_study_with_a_shift_a_regression_and_a_table(tmp_path, cli):
    shifted = load_images("digits", seed=1).test
    np.savez(tmp_path / "shifted.npz", x=np.roll(shifted.inputs, 1, axis=3), y=shifted.labels)
    loans().to_csv(tmp_path / "loans.csv", index=False)
    pools = [
        "clean",
        {"name": "mixed", "cw_steps": 20},
        {"name": "shifted", "path": "shifted.npz", "alias": "shifted"},
    ]
    classes = {"generators": pools, "metrics": ["deeplogic", "deepgini", "nbc"], "inputs": 100, "label_share": 0.1}
    study = write(
        tmp_path,
        runs=1,
        datasets=[
            *STUDY["datasets"],
            {"name": "digits", "rotate": 60, "max_rows": 500, "alias": "angles"},
            {"path": "loans.csv", "label": "repaid", "positive": "yes"},
            {"path": "loans.csv", "label": "income", "task": "regression", "error_threshold": 9, "alias": "income"},
        ],
        models=[
            STUDY["models"][0] | {"dropout": 0.1},
            {"name": "mlp", "dropout": 0.1, "hyperparameters": {"epochs": 10, "learning_rate": 0.01}},
        ],
        contexts={"label_bias": 1},
        experiments=[
            {"kind": "prioritisation", "alias": "classes", "datasets": ["digits"], **classes},
            {"kind": "prioritisation", "datasets": ["angles", "loans", "income"], "metrics": ["dropout", "dsa", "ctm"]},
        ],
    )
    run_here(study, out := tmp_path / "out")
    results = load_results(out)
    final = results[results["step"].isna()].set_index("measure")
    assert (final.loc["apfd", "value"].dropna() <= final.loc["apfd_best", "value"].dropna().to_numpy()).all()
    assert final.loc["apfd"].dropna(subset="note")[["dataset", "metric", "note"]].to_numpy().tolist() == [
        [name, "dsa", "skipped: dsa needs classes"] for name in ("angles", "income")
    ]
    assert final.loc["retrained_accuracy", "value"].between(0.1, 1).tolist() == [True] * 9
    assert final.loc["mean_absolute_error"].set_index("dataset")["value"].between(2, 30).all()
    assert cli("report", out).returncode == 0
    for words in ("Fault curves", "Class correlation", "activation frequency", "Against labelling at random"):
        assert words in (out / "report.html").read_text()
    assert not list((out / "store" / "shared").glob("images*"))

    assert run_here(out / "study.yaml", out) == []
    np.savez(tmp_path / "shifted.npz", x=np.roll(shifted.inputs, 1, axis=2), y=shifted.labels)
    jobs = run_here(study, out)
    assert [job.prerequisite.name for job in jobs if isinstance(job, BuildJob)] == ["labelling"]
    assert [batch.procedure.generator.name for job in jobs for batch in getattr(job, "batches", [])] == ["shifted"] * 3


def test_a_study_of_detectors_fuzzing_and_bands(tmp_path, cli):
    np.save(tmp_path / "mirrored.npy", load_images("digits").test.inputs[:, :, ::-1])
    exposure = {"name": "outlier_exposure", "epochs": 1}
    fuzzing = {"inputs": 20, "tests": 100, "budget": {"mutants": 500}, "detector": exposure, "peers": ["dense"]}
    bands = ENHANCEMENT | {"generators": ["all"], "metrics": ["id85", "any_band"], "transfer": [], "detector": "msp"}
    experiments = [
        {"kind": "ood", "outliers": ["other_classes", "mirrored.npy", "test"], "metrics": ["mahalanobis", exposure]},
        {"kind": "fuzzing", "generators": ["rotation", "all"], "metrics": ["none", "nbc", "fann"], **fuzzing},
        bands | {"budget": {"rounds": 1}},
    ]
    data = [{"name": "digits", "classes": [0, 1, 2, 3, 4], "alias": "digits"}]
    jobs = run_here(write(tmp_path, runs=1, datasets=data, experiments=experiments), out := tmp_path / "out")
    assert [job.prerequisite.name for job in jobs if isinstance(job, BuildJob)].count("exposed") == 2
    folder, results = ResultFolder(out), load_results(out)
    assert folder.failures.empty
    areas = results.query("measure == 'auroc' and metric == 'mahalanobis'").groupby("generator")["value"].mean()
    assert areas["other_classes"] > 0.7 > areas["test"] > 0.4
    assert results.query("measure == 'static_familiar'")["value"].between(0, 1).any()

    record, module = next(folder.samples("tests").query("is_failure").itertuples()), LeNet1().fitted_to((1, 8, 8), 5)
    module.load_state_dict(read_weights(folder.layout.weights(record.model_id).read_bytes()))
    image = replay(load_images("digits", classes=[0, 1, 2, 3, 4]), record.seed_row, record.mutators, record.parameters)
    assert str(module(torch.tensor(image)[None] / 255).argmax().item()) == record.prediction != record.expected
    assert cli("report", out).returncode == 0
    for words in ("ROC curves", "Are the failures realistic?", "by criterion", "Examples of failures"):
        assert words in (out / "report.html").read_text()
    assert run_here(out / "study.yaml", out) == []


def test_one_vae_serves_all_models_and_the_users_verdicts_replace_the_panels(tmp_path, cli):
    vae = {"dimensions": 4, "vae": {"epochs": 3}}
    selection = {"kind": "selection", "budget": {"tests": 20}, "metrics": ["none", {"name": "mcc", **vae}]}
    generation = {
        "kind": "manifold",
        "tests": 30,
        "panel": ["lenet1", "dense"],
        "generators": [{"name": "random", **vae}],
    }
    jobs = run_here(write(tmp_path, runs=1, experiments=[selection, generation]), out := tmp_path / "out")
    built = [job.prerequisite.name for job in jobs if isinstance(job, BuildJob)]
    assert sorted(built) == ["panellist", "panellist", "sampled", "vae", "vae"]
    assert set(load_results(out).query("measure == 'failures'")["note"]) == {"model-labelled"}
    assert cli("report", out).returncode == 0
    for words in ("Failures against suite size", "two dimensions that vary most", "lack: cells", "label / verdict"):
        assert words in (out / "report.html").read_text()

    assert [cli("verdicts", out, "--out", tmp_path / "mine").returncode for _ in range(2)] == [0, 2]
    table, file = pd.read_csv(tmp_path / "mine/verdicts.csv"), "mine/verdicts.csv"
    study = write(tmp_path, runs=3, experiments=[generation | {"verdicts": file}])
    table.assign(verdict="seven").to_csv(tmp_path / file, index=False)
    with pytest.raises(InputError, match="'seven'"):
        plan_study(str(study))
    table.assign(verdict=["Invalid"] * 12 + [7.0] * 18).to_csv(tmp_path / file, index=False, sep=";")
    assert [type(job) for job in run_here(study, out)] == [CellsJob] * 2
    validity = load_results(out).query("measure == 'validity'")
    assert validity[["value", "note"]].to_numpy().tolist() == [[0.6, "30 by the user's verdicts, 0 model-labelled"]] * 2
