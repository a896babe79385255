"""What a folder gives back: findings, models and training data, also once it is moved, zipped or joined."""

import shutil
import subprocess
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import analysis
import dlqa
from dlqa_core import load_images
from dlqa_core.experiments.discrimination import PAIR_FINDINGS
from tests.helpers import loans
from tests.release.pins import RELEASE
from tests.studies import run_here, write_examples

NET = {"name": "mlp", "hyperparameters": {"epochs": 15, "learning_rate": 0.02, "layers": 1, "units": 8}}
FAIRNESS = {"kind": "fairness", "alias": "fairness", "generators": ["adf"], "budget": {"checks": 80}}
LOANS = {"frame": loans(), "label": "repaid", "positive": "yes", "sensitive": ["region"]}
SMALL = {"runs": 2, "datasets": [LOANS], "models": [NET], "contexts": {"label_bias": 2}, "experiments": [FAIRNESS]}
FACTORY = """
from torch import nn
def make(classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, classes))
"""


def ran(out, **changes):
    run_here(SMALL | changes, out)
    return dlqa.open_results(out)


@pytest.fixture(scope="module")
def travelled(tmp_path_factory):
    """A study of the user's own data and code, zipped, with all the originals gone."""
    home, digits = tmp_path_factory.mktemp("home"), load_images("digits")
    write_examples(home)
    (home / "net.py").write_text(FACTORY)
    frame = pd.get_dummies(loans().rename(columns={"income": "run"}), columns=["job"])
    frame.loc[::9, "run"] = np.nan
    frame.to_csv(home / "loans.csv", index=False)
    np.savez(home / "scans", x=digits.train.inputs[:500], y=digits.train.labels[:500])
    table = LOANS | {"frame": None, "path": home / "loans.csv", "one_hot": True}
    study = {
        "runs": 2,
        "findings": "all",
        "datasets": [table, {"path": home / "scans.npz", "bounds": [0, 255]}],
        "models": [
            NET,
            {"name": "logistic", "mitigation": "reweighing", "alias": "logistic"},
            {"name": f"{home}/net.py:make", "for": "images", "hyperparameters": {"epochs": 20}},
        ],
        "contexts": {"label_bias": 2},
        "experiments": [
            FAIRNESS | {"generators": ["aequitas", f"{home}/climber.py:Climber"], "datasets": ["loans"]},
            {"kind": "robustness", "alias": "attack", "generators": ["pgd"], "inputs": 20, "epsilon": 0.2},
            {"kind": "fuzzing", "alias": "fuzz", "metrics": ["none"], "budget": {"mutants": 100}, "detector": "msp"},
        ],
    }
    run_here(study, home / "out")
    original = dlqa.open_results(home / "out")
    original.report()
    images = original.training_data(dataset="scans", setting=1)
    files = {path.relative_to(home / "out"): path.read_bytes() for path in (home / "out").rglob("*") if path.is_file()}
    archive = shutil.make_archive(tmp_path_factory.mktemp("away") / "out", "zip", home, "out")
    source = (home / "climber.py").read_bytes()
    shutil.rmtree(home)
    return SimpleNamespace(
        results=dlqa.open_results(archive), archive=archive, home=home, files=files, source=source, images=images
    )


def test_a_folder_holds_the_users_source_and_no_absolute_path(travelled):
    assert [path for path, content in travelled.files.items() if str(travelled.home).encode() in content] == []
    assert str(travelled.home) not in travelled.results.table.to_csv()
    assert [content for path, content in travelled.files.items() if path.name == "climber.py"] == [travelled.source]


@pytest.mark.parametrize("model", ["mlp", "logistic"])
def test_every_distinct_pair_is_kept_and_fails_again(travelled, model):
    where = {"dataset": "loans", "model": model, "setting": 1}
    pairs, table = travelled.results.findings(**where), travelled.results.table
    counts = table.query("model == @model and setting == 1 and kind == 'fairness' and step.isna()").pivot(
        index=["generator", "run"], columns="measure", values="value"
    )
    by_run = pairs.groupby(["generator", "dlqa_run"])
    assert len(pairs) > 4
    assert (by_run.size() / 2).reindex(counts.index, fill_value=0).tolist() == counts["idis"].tolist()
    assert (by_run["query"].max() <= counts["queries"].reindex(by_run.size().index)).all()
    assert by_run["query"].is_monotonic_increasing.all()

    loaded = travelled.results.model(**where)
    assert (loaded.predict(pairs) == pairs["prediction"]).all()
    assert (loaded.classes_[loaded.predict_proba(pairs).argmax(axis=1)] == pairs["prediction"]).all()
    differing = pairs.groupby("pair").nunique(dropna=False).max()
    assert set(differing.index[differing > 1]) == {"region", "prediction"}
    assert (pairs["prediction"].to_numpy()[::2] != pairs["prediction"].to_numpy()[1::2]).all()


@pytest.mark.parametrize("experiment", ["attack", "fuzz"])
def test_every_failing_image_is_kept_and_fails_again(travelled, experiment):
    found = travelled.results.findings(dataset="scans", setting=0, experiment=experiment)
    counted = travelled.results.table.query("setting == 0 and experiment == @experiment and measure == 'failures'")
    assert len(found) == counted["value"].sum() > 0
    predicted = travelled.results.model(dataset="scans", setting=0).predict(found["image"])
    assert (predicted == found["prediction"]).all()
    assert (predicted != found["expected"]).all()
    assert (np.stack(found["image"]).max() > 200, found["query"].min() > 0) == (True, True)


def test_training_data_is_what_the_context_made(travelled):
    rows = travelled.results.training_data(dataset="loans", model="mlp", setting=1)
    reached = travelled.results.folder.samples("settings").query(
        "model == 'mlp' and setting == 1 and part == 'positive_rate'"
    )
    rates = (rows["repaid"] == "yes").groupby("region=" + rows["region"]).mean()
    assert rates.to_dict() == pytest.approx(dict(zip(reached["parameter"], reached["number"], strict=True)))
    assert travelled.images["image"][0].shape == (1, 8, 8)
    with pytest.raises(dlqa.InputError, match="needs the original data of scans"):
        travelled.results.training_data(dataset="scans", setting=1)


def test_a_zipped_folder_is_read_with_no_ray(travelled):
    script = f"""if True:
        import sys, dlqa
        results = dlqa.open_results({travelled.archive!r})
        assert "torch" not in sys.modules
        results.model(dataset="scans", setting=0).predict(results.findings(dataset="scans", setting=0))
        assert "ray" not in sys.modules
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"dataset": "loans"}, "4 models. Choose one by its model"),
        ({"setting": 7}, "Unknown setting 7"),
        ({"contxt": 1}, "'context'"),
    ],
)
def test_where_must_name_one_model(travelled, where, message):
    with pytest.raises(dlqa.InputError, match=message):
        travelled.results.model(**where)


def test_a_sample_says_that_it_is_one_and_none_keeps_nothing(tmp_path, caplog):
    kept = {each: ran(tmp_path / each, findings=each) for each in ("all", "sample", "none")}
    every = kept["all"].findings()
    assert "Not every finding" not in caplog.text
    firsts = every.groupby(["setting", "run"]).head(2).reset_index(drop=True)
    pd.testing.assert_frame_equal(kept["sample"].findings().drop(columns="pair"), firsts.drop(columns="pair"))
    assert "Not every finding of fairness" in caplog.text
    assert (list(kept["none"].findings()), len(kept["none"].findings())) == (list(every), 0)
    assert len(dlqa.open_results(*(each.path for each in kept.values())).findings()) == len(every)
    plans = [dlqa.plan(SMALL | {"findings": each}) for each in ("all", "sample")]
    assert plans[0].disk_bytes > plans[1].disk_bytes
    assert len(plans[0].cells) == len(kept["all"].table.query("measure == 'idis' and run == 0"))


def test_lost_findings_are_named_and_computed_again(tmp_path, caplog):
    results = ran(tmp_path, findings="all")
    every = results.findings()
    for path in (results.folder.layout.store / "samples" / PAIR_FINDINGS).iterdir():
        path.unlink()
    dlqa.open_results(tmp_path).findings()
    assert "runs are missing from the folder" in caplog.text
    pd.testing.assert_frame_equal(ran(tmp_path, findings="all").findings(), every)


def test_a_folder_made_from_a_dataframe_runs_again_from_its_own_study_file(tmp_path):
    ran(tmp_path / "first")
    moved = shutil.move(tmp_path / "first", tmp_path / "moved")
    assert run_here(moved / "study.yaml", moved) == []


def test_a_released_folder_gives_its_findings_and_models(tmp_path):
    results = dlqa.open_results(shutil.copytree(RELEASE / "folder", tmp_path / "stored"))
    for dataset in results.table["dataset"].unique():
        found = results.findings(dataset=dataset)
        where = found.iloc[0][["dataset", "model", "context", "setting", "replica"]].to_dict()
        own = results.findings(**where)
        assert (results.model(**where).predict(own) == own["prediction"]).all()
        assert len(results.training_data(**where)) > 50


class TestJoining:
    def test_methods_from_two_folders_meet_and_shared_rows_count_once(self, tmp_path):
        both = ran(tmp_path / "both", experiments=[FAIRNESS | {"generators": ["adf", "eidig"]}])
        ran(tmp_path / "a"), ran(tmp_path / "b", experiments=[FAIRNESS | {"generators": ["eidig"]}])
        joined = dlqa.open_results(tmp_path / "a", tmp_path / "b", tmp_path / "a")
        assert len(joined.table) == len(both.table)
        pd.testing.assert_frame_equal(dlqa.compare_methods(joined, "idis"), dlqa.compare_methods(both, "idis"))
        assert len(joined.findings(setting=0)) == len(both.findings(setting=0)) > 0
        assert "whether" in joined.report(tmp_path / "report").read_text()

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"seed": 1}, "the dataset data, or its split,"),
            ({"models": [NET | {"hyperparameters": {"epochs": 2}}]}, "the model data / mlp / label_bias / 0 / 0"),
            ({"experiments": [FAIRNESS | {"generators": ["eidig"], "budget": {"checks": 9}}]}, "`budget` of the exp"),
            (
                {"experiments": [FAIRNESS | {"generators": [{"name": "eidig", "alias": "adf"}]}]},
                "the method fairness / adf",
            ),
        ],
    )
    def test_a_name_must_mean_the_same_in_all(self, tmp_path, change, message):
        ran(tmp_path / "a"), ran(tmp_path / "b", **change)
        with pytest.raises(dlqa.InputError, match=f"clash: {message}"):
            dlqa.open_results(tmp_path / "a", tmp_path / "b")

    @pytest.mark.parametrize(("change", "what"), [({"seed": 1}, "names"), ({"budget": {"checks": 9}}, "experiment")])
    def test_nor_may_concat_pair_other_models_or_budgets(self, tmp_path, change, what):
        rival = FAIRNESS | {"generators": ["eidig"]}
        other = change | {"experiments": [rival]} if "seed" in change else {"experiments": [rival | change]}
        table = pd.concat([ran(tmp_path / "a").table, ran(tmp_path / "b", **other).table])
        with pytest.raises(analysis.ResultsError, match=what):
            analysis.compare_methods(table.query("measure == 'idis'"), "idis")

    def test_one_alias_for_two_methods_clashes_whatever_is_kept_of_the_findings(self, tmp_path):
        ran(tmp_path / "a")
        ran(
            tmp_path / "b", findings="all", experiments=[FAIRNESS | {"generators": [{"name": "eidig", "alias": "adf"}]}]
        )
        with pytest.raises(dlqa.InputError, match="clash: the method fairness / adf"):
            dlqa.open_results(tmp_path / "a", tmp_path / "b")

    def test_a_method_that_met_no_rival_is_named(self, tmp_path):
        table = ran(tmp_path, experiments=[FAIRNESS | {"generators": ["adf", "eidig", "aequitas"]}]).table
        apart = table[(table["generator"] == "aequitas") == (table["setting"] == 0)]
        with pytest.warns(UserWarning, match="same models and terms as aequitas"):
            assert analysis.compare_methods(apart, "idis")[["a", "b"]].stack().nunique() == 2

    def test_concat_keeps_directions_and_doubled_rows_are_refused(self, tmp_path):
        attacks = analysis.load_results(RELEASE / "folder").query("kind == 'robustness'")
        weak = attacks.assign(generator="weak", value=attacks["value"] + 0.5)
        other = ran(tmp_path / "a").table
        for table in (pd.concat([attacks, weak]), pd.concat([attacks, weak, other]).replace({"robustness": "mine"})):
            compared = analysis.compare_methods(table, "robust_accuracy")
            assert (compared["wins"] == compared["models"]).all()
        assert not table.attrs
        with pytest.raises(analysis.ResultsError, match="same names as others"):
            analysis.rank_contexts(pd.concat([other, other]), "idis")
        with pytest.warns(UserWarning, match="no longer say"):
            analysis.rank_contexts(table.drop(columns="better"), "robust_accuracy")
        with warnings.catch_warnings(action="error"):
            analysis.rank_contexts(table, "robust_accuracy")


@pytest.mark.parametrize(("units", "is_told"), [([16, 32, 64, 128, 1024], True), (64, False)])
def test_a_plan_says_when_tuning_could_make_the_study_far_longer(units, is_told):
    model = {"name": "mlp", "hyperparameters": {"units": units, "layers": 6, "epochs": 5}}
    study = {"datasets": ["arrests"], "models": [model], "tuning": {"trials": 3}, "contexts": {"label_bias": 10}}
    last = dlqa.plan(study | {"experiments": ["fairness"]}).estimates(workers=1)[-1]
    assert last.startswith("If tuning chooses the largest networks" if is_told else "Estimated time")
