import json

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from analysis import load_results
from analysis.results.folder import ResultFolder
from analysis.results.layout import COLUMNS
from dlqa_core import InputError
from dlqa_core.contexts.label_bias import LabelBias
from dlqa_core.generators.fairness.eidig import Eidig
from dlqa_core.models.mlp import Mlp
from sweeps.planning.plan import plan_study
from sweeps.scheduling.retries import Death
from sweeps.scheduling.scheduler import Scheduler
from sweeps.storage.folder import open_folder
from sweeps.storage.store import Store
from sweeps.worker.jobs import CellsJob, TrainingJob, TuningJob
from tests.helpers import loans
from tests.studies import FAIRNESS, SMALL, assert_same_rows, repeatable, run_here, write_study


def batches(jobs):
    return [batch for job in jobs if isinstance(job, CellsJob) for batch in job.batches]


def trained(jobs):
    return [model for job in jobs if isinstance(job, TrainingJob) for model in job.models]


def test_the_long_table(finished):
    results = load_results(finished.out)
    assert list(results) == [*COLUMNS, "better", "control", "model_id", "experiment_id"]
    assert not results.duplicated([*COLUMNS[: COLUMNS.index("measure") + 1], "step"]).any()
    assert results.groupby("kind", sort=False)["measure"].unique().map(set).to_dict() == {
        "training": {"accuracy", "auc", "balanced_accuracy", "majority_accuracy", "seconds"},
        "fairness": {"adequacy", "idi_percent", "idis", "checks", "distinct_checks", "queries", "seconds"}
        | {"idi_percent_of_checks", "setup_queries", "separated_idis", "natural_idis", "natural_per_1000_queries"}
        | {"distance_to_data", "idis_by_queries", "natural_idis_by_queries"},
    }
    is_curve = results["measure"].isin(["idis_by_queries", "natural_idis_by_queries"])
    assert (~is_curve).sum() == 6 * (5 + 2 * 13)
    assert results["step"].notna().equals(is_curve)
    assert results.loc[results["measure"].isin(["accuracy", "adequacy"]), "value"].between(0, 1).all()


def test_prerequisites_are_built_once_and_alike_models_share_a_stack(finished):
    assert len(trained(finished.jobs)) == len(set(trained(finished.jobs))) == 6
    assert max(len(job.models) for job in finished.jobs if isinstance(job, TrainingJob)) == 4
    settings = ResultFolder(finished.out).samples("settings")
    (tuning,) = (json.loads(path.read_text()) for path in finished.out.glob("store/tuning/*"))
    rates = settings.query("part == 'recipe' and parameter == 'learning_rate' and context != 'hyperparameters'")
    assert set(rates["number"]) == {tuning["recipe"]["learning_rate"]}
    asked, reached = (
        settings.query(f"context == 'label_bias' and part == '{part}'") for part in ("setting", "positive_rate")
    )
    np.testing.assert_allclose(asked["number"], reached["number"], atol=0.003)


def test_stored_pairs_still_fail_on_the_stored_weights(finished, tmp_path):
    table, pairs = plan_study(str(write_study(tmp_path))).grids[0].data, ResultFolder(finished.out).samples("pairs")
    assert len(pairs)
    for (model_id, _), pair in pairs.groupby(["model_id", "run"]):
        path = finished.out / "weights" / f"{model_id}.safetensors"
        with safetensors.safe_open(path, "pt") as file:
            network = Mlp().build(table, json.loads(file.metadata()["recipe"]))
        network.load_state_dict(safetensors.torch.load_file(path), assign=True)
        codes = np.stack(pair["codes"])
        predicted = [table.label.words[each] for each in (network(torch.tensor(codes).float()) > 0).tolist()]
        assert predicted == pair["prediction"].tolist() in (["Yes", "No"], ["No", "Yes"])
        assert set(np.flatnonzero(codes[0] != codes[1])) <= set(table.sensitive)
        assert list(map(json.loads, pair["words"])) == table.describe(codes).to_dict("records")


def test_rows_do_not_depend_on_the_order_of_jobs(finished, tmp_path):
    run_here(write_study(tmp_path), tmp_path / "out", newest_first=True)
    assert_same_rows(tmp_path / "out", finished.out)


def test_stopping_after_every_job_repeats_none(finished, tmp_path):
    study, jobs = write_study(tmp_path), []
    while step := run_here(study, tmp_path / "out", stop_after=1):
        jobs += step
    assert len(jobs) == len(finished.jobs)
    assert_same_rows(tmp_path / "out", finished.out)


def test_extending_computes_only_what_is_new(out, tmp_path):
    larger = write_study(
        tmp_path,
        runs=3,
        contexts=SMALL["contexts"] | {"observed": None},
        experiments=[FAIRNESS | {"generators": ["adf", "aequitas"]}],
    )
    jobs = run_here(larger, out)
    assert len(trained(jobs)) == 1
    assert not any(isinstance(job, TuningJob) for job in jobs)
    assert sorted(batch.runs for batch in batches(jobs)) == [(0, 1, 2)] * 8 + [(2,)] * 6
    run_here(larger, tmp_path / "afresh")
    assert_same_rows(out, tmp_path / "afresh")


def test_renaming_and_shrinking_compute_nothing_and_lose_nothing(finished, out, tmp_path):
    twice = [FAIRNESS | {"alias": "one"}, FAIRNESS | {"alias": "two"}]
    assert (
        run_here(
            write_study(tmp_path, runs=1, contexts={"plain": {"name": "baseline", "settings": 1}}, experiments=twice),
            out,
        )
        == []
    )
    results = load_results(out)
    assert results[["context", "experiment", "run"]].drop_duplicates().to_numpy().tolist() == [
        ["plain", name, 0] for name in ("training", "one", "two")
    ]
    assert run_here(write_study(tmp_path), out) == []
    assert_same_rows(out, finished.out)


def test_changed_data_at_the_same_path_is_not_reused(tmp_path):
    own = {"name": "loans", "path": "loans.csv", "label": "repaid", "positive": "yes", "sensitive": ["region"]}
    study, results = write_study(tmp_path, datasets=[own], tuning={}, contexts=["observed"]), []
    for seed in (0, 1):
        loans(seed=seed).to_csv(tmp_path / "loans.csv", index=False)
        assert len(trained(run_here(study, tmp_path / "out"))) == 1
        results.append(repeatable(tmp_path / "out"))
    assert len(results[0]) == len(results[1])
    assert not results[0].equals(results[1])


def test_a_raised_revision_invalidates_only_that_method(out, tmp_path, monkeypatch):
    study = write_study(tmp_path, experiments=[FAIRNESS | {"generators": ["adf", "eidig"]}])
    run_here(study, out)
    monkeypatch.setattr(Eidig, "revision", 2)
    assert [batch.procedure.generator.name for batch in batches(run_here(study, out))] == ["eidig"] * 6


def test_a_cell_that_raises_is_recorded_and_tried_again(out, tmp_path, monkeypatch):
    study = write_study(tmp_path, experiments=[FAIRNESS | {"generators": ["adf", "eidig", "random"]}])
    with monkeypatch.context() as patch:
        patch.setattr(Eidig, "explore", lambda self, phase: 1 / 0)
        run_here(study, out)
    failures = ResultFolder(out).failures
    assert (
        failures[["generator", "cause"]].astype(str).to_numpy().tolist()
        == [["eidig", "ZeroDivisionError: division by zero"]] * 6
    )
    assert set(load_results(out)["generator"]) == {"", "adf", "random"}
    assert len(batches(run_here(study, out))) == 6
    assert ResultFolder(out).failures.empty


def test_a_training_that_raises_fails_the_cells_that_wait_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr(Mlp, "train", lambda *arguments: 1 / 0)
    run_here(write_study(tmp_path), tmp_path / "out")
    causes = ResultFolder(tmp_path / "out").failures["cause"].str.split(":").str[0]
    assert causes.value_counts().to_dict() == {"training failed": 6}
    assert load_results(tmp_path / "out").empty


def test_one_model_that_raises_does_not_take_its_stack_with_it(finished, tmp_path, monkeypatch):
    study, training_data = write_study(tmp_path), LabelBias.training_data
    cursed = plan_study(str(study)).grids[0].models[-1].setting
    monkeypatch.setattr(
        LabelBias,
        "training_data",
        lambda self, table, setting, random: (
            1 / 0 if setting == cursed else training_data(self, table, setting, random)
        ),
    )
    run_here(study, tmp_path / "out")
    folder = ResultFolder(tmp_path / "out")
    assert folder.failures[["context", "setting"]].to_numpy().tolist() == [["label_bias", 1]]
    assert folder.progress["done"].sum() == 10


def test_a_stack_that_keeps_killing_its_worker_is_halved(tmp_path):
    plan = plan_study(str(write_study(tmp_path, tuning={}, contexts={"baseline": 2})))
    with open_folder(tmp_path / "out", plan) as layout:
        scheduler, sizes = Scheduler(plan, Store(layout)), []
        for job in iter(scheduler.take, None):
            sizes.append(len(job.models))
            scheduler.lose(job, Death("killed"))
    assert (sizes, scheduler.is_finished, len(scheduler.progress.failed)) == ([2] * 4 + [1] * 8, True, 2)


def test_a_lost_manifest_and_record_of_tuning_are_recovered_without_tuning_again(out, tmp_path):
    for damaged in (out / "manifest.json", *out.glob("store/tuning/*")):
        damaged.write_text("{")
    study = write_study(tmp_path, contexts=SMALL["contexts"] | {"baseline": 3})
    assert not any(isinstance(job, TuningJob) for job in run_here(study, out))
    run_here(study, tmp_path / "afresh")
    assert_same_rows(out, tmp_path / "afresh")


def test_a_job_whose_worker_keeps_dying_is_given_up(out, tmp_path):
    plan = plan_study(str(write_study(tmp_path, experiments=[FAIRNESS | {"generators": ["eidig", "random"]}])))
    with open_folder(out, plan) as layout:
        scheduler, attempts = Scheduler(plan, Store(layout)), 0
        while not scheduler.is_finished:
            scheduler.lose(scheduler.take(), Death("killed"))
            attempts += 1
    assert attempts == 12 * 4
    assert ResultFolder(out).failures["cause"].tolist() == ["its worker died 4 times: killed"] * 12


@pytest.mark.parametrize(
    "pattern", ["store/rows/*", "store/samples/pairs/*", "store/samples/settings/*", "store/tuning/*"]
)
def test_a_truncated_file_is_set_aside_and_computed_again(pattern, finished, out, tmp_path):
    for damaged in sorted(out.glob(pattern))[:3]:
        damaged.write_bytes(damaged.read_bytes()[:100])
    run_here(write_study(tmp_path), out)
    assert_same_rows(out, finished.out)
    assert bool(list(out.glob("store/set-aside/*"))) == ("tuning" not in pattern)
    pd.testing.assert_frame_equal(*(ResultFolder(each).samples("pairs") for each in (out, finished.out)))


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text.replace('"footer"', '"fopter"', 1),
        lambda text: text.replace("[0,", "[7,"),
        lambda text: "3\n" + text[:-30],
    ],
)
def test_a_damaged_list_of_known_parts_changes_nothing(damage, finished, out, tmp_path):
    (known,) = out.rglob("known-parts.jsonl")
    assert damage(known.read_text()) != known.read_text()
    known.write_text(damage(known.read_text()))
    assert run_here(write_study(tmp_path), out) == []
    assert_same_rows(out, finished.out)


def test_status_does_not_call_a_study_complete_without_its_models(out, cli):
    next(out.glob("weights/*")).unlink()
    printed = cli("status", out).stdout
    assert ("complete" in printed, "The weights of 1 trained model are gone" in printed) == (False, True)


def test_damaged_weights_are_trained_again_only_when_needed(out, tmp_path):
    damaged = next(out.glob("weights/*"))
    damaged.write_bytes(damaged.read_bytes()[:-4] + b"flip")
    assert run_here(write_study(tmp_path), out) == []
    study = write_study(tmp_path, runs=3)
    assert trained(run_here(study, out))
    run_here(study, tmp_path / "afresh")
    assert_same_rows(out, tmp_path / "afresh")


def test_a_folder_with_other_files_of_our_names_is_left_alone(tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        run_here(write_study(tmp_path), tmp_path)
    assert (tmp_path / "study.yaml").read_text() == "mine"
