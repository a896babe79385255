import subprocess
import sys

import pytest

from analysis.questions.summary import summarise
from analysis.results.folder import ResultFolder
from sweeps.cli.results import print_summary
from sweeps.studyfile.bundled import bundled_study
from tests.studies import FAIRNESS, SPACE, run_here, write_study


def imported_by(*arguments):
    script = (
        "import atexit, sys; from sweeps.cli import main;"
        "atexit.register(lambda: print(sorted({'torch', 'ray'} & set(sys.modules)))); main()"
    )
    result = subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_the_light_commands_import_neither_torch_nor_ray(tmp_path):
    run_here(write_study(tmp_path), tmp_path / "out", stop_after=0)
    (tmp_path / "wide.csv").write_text("a,b\n1,2\n3,4\n")
    for command in (["--help"], ["report", tmp_path / "out"], ["rank", tmp_path / "wide.csv"]):
        assert imported_by(*command)[-1] == "[]"


def test_plan_counts_the_quick_start_without_ray():
    lines = imported_by("plan", "quickstart")
    assert lines[0].startswith("quickstart: 36 models, 108 cells, 540 runs")
    assert lines[-2].startswith("Estimated time")
    assert lines[-1] == "['torch']"


def test_list_shows_every_family(cli):
    words = cli("list").stdout.split()
    assert {"adult", "mlp", "label_bias", "fairness", "eidig", "tknp", "quickstart"} <= set(words)


def test_init_copies_and_never_overwrites(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [cli("init", name).returncode for name in ("quickstart", "mine.yaml")] == [0, 0]
    assert (tmp_path / "mine.yaml").read_text() == bundled_study("quickstart").read_text()
    (tmp_path / "quickstart.yaml").write_text("edited")
    assert cli("init", "quickstart").returncode == 2
    assert (tmp_path / "quickstart.yaml").read_text() == "edited"


@pytest.mark.parametrize(
    ("study", "message"),
    [("quikstart", "Did you mean 'quickstart'?"), ("no.yaml", "There is no file no.yaml"), (".", "is a folder")],
)
def test_bad_input_exits_with_2_and_writes_nothing(study, message, cli, tmp_path):
    result = cli("run", study, "--out", tmp_path / "out")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_summary_ranks_usable_models_and_leaves_the_control_out(cli, tmp_path):
    study = write_study(
        tmp_path,
        tuning={},
        models=[{"name": "mlp", "hyperparameters": SPACE | {"epochs": 20, "learning_rate": 0.02}}],
        contexts={
            "[bold]fair": {"name": "baseline", "settings": 3},
            "label_bias": {"settings": [{"sex=Female": 0.1, "sex=Male": rate} for rate in (0.8, 0.85, 0.9)]},
            "hyperparameters": {"settings": [{"learning_rate": 1e5, "optimiser": "sgd", "l2": 1}, {"l2": 10}]},
        },
        experiments=[FAIRNESS | {"generators": ["adf", "random"]}],
    )
    run_here(study, tmp_path / "out")
    folder = ResultFolder(tmp_path / "out")
    (summary,) = summarise(folder, folder.results)
    table = summary.table.set_index(["context", "generator"])
    assert table["rank"].dropna().to_dict() == {("label_bias", "adf"): 1, ("[bold]fair", "adf"): 2}
    assert table.loc[("hyperparameters", "adf"), ["usable", "models"]].tolist() == [0, 2]
    rows = folder.results.query("context == 'label_bias' and generator == 'adf' and measure == 'idis'")
    assert table.loc[("label_bias", "adf"), "idis"] == pytest.approx(rows["value"].mean())
    assert set(folder.results.query("context == 'hyperparameters'")["status"]) == {"diverged", "one_class"}
    printed = cli("run", study, "--out", tmp_path / "out").stdout
    assert "[bold]fair" in printed
    assert "they have learnt nothing" in printed


@pytest.mark.parametrize("alias", ["adf", "Climber(patience=3)", "long" * 30])
def test_the_summary_fits_80_columns(out, tmp_path, capsys, alias):
    run_here(write_study(tmp_path, experiments=[FAIRNESS | {"generators": [{"name": "adf", "alias": alias}]}]), out)
    print_summary(ResultFolder(out))
    printed = capsys.readouterr().out
    assert {"hyperparameters", "label_bias", "generator", "accuracy"} <= set(printed.split())
    assert max(map(len, printed.splitlines())) <= 80


EVEN = """
from sklearn.linear_model import LogisticRegression
def make():
    return LogisticRegression(class_weight="balanced")
"""


def test_a_baseline_worse_than_guessing_is_pointed_out(tmp_path, capsys):
    # It ranks the rows better than chance, and cuts them in a poor place.
    (tmp_path / "even.py").write_text(EVEN)
    run_here(write_study(tmp_path, tuning={}, models=["even.py:make"], contexts={"baseline": 2}), tmp_path / "out")
    print_summary(ResultFolder(tmp_path / "out"))
    assert "Warning: models under baseline are less accurate" in capsys.readouterr().out
