"""The report and the closing table compare generators on equal terms, or say that they could not."""

import html
import re

import pytest

from analysis import load_results
from analysis.results.folder import ResultFolder
from dlqa_core import InputError
from sweeps.cli.results import print_summary
from sweeps.planning.plan import plan_study
from tests.helpers import loans
from tests.studies import run_here, write_study

DATASET = {"path": "loans.csv", "label": "repaid", "positive": "yes", "sensitive": ["region"]}
NET = {"name": "mlp", "hyperparameters": {"epochs": 20, "learning_rate": 0.01, "layers": 1}}


@pytest.fixture
def study(tmp_path):
    loans().to_csv(tmp_path / "loans.csv", index=False)
    usual = {"datasets": [DATASET], "models": [NET], "tuning": {"trials": 0}, "contexts": {"observed": {}}}
    return lambda **experiment: write_study(
        tmp_path, **usual, experiments=[{"kind": "fairness", "alias": "f"} | experiment]
    )


@pytest.fixture
def told(study, tmp_path, cli, capsys):
    def tell(**experiment):
        run_here(study(**experiment), tmp_path / "out")
        cli("report", tmp_path / "out")
        print_summary(ResultFolder(tmp_path / "out"))
        page = html.unescape((tmp_path / "out/report.html").read_text())
        section = page.partition("How many of the findings are realistic?</summary>")[2].partition("<table")[0]
        return " ".join(re.findall(r'class="finding">([^<]*)', section)), " ".join(capsys.readouterr().out.split())

    return tell


def test_at_equal_queries_the_leader_is_named_with_its_raw_count(told, tmp_path):
    finding, closing = told(generators=["boundary", "aequitas", "real_rows", "aft"], budget={"queries": 600})
    results = load_results(tmp_path / "out").query("generator == 'boundary' and step.isna()")
    means = results.groupby("measure")["value"].mean()
    assert (
        f"in brackets: boundary {means['natural_per_1000_queries']:.1f} ({means['idis']:.0f}) and aequitas" in finding
    )
    assert ("The best control, real_rows" in finding, "aft did not run: its set-up" in finding) == (True, True)
    assert ("1 finds the most" in closing, "unequal" in closing) == (True, False)


def test_at_unequal_queries_no_rate_is_said_to_find_the_most(told):
    finding, closing = told(generators=["boundary", "eidig"], budget={"seeds": 20, "local_steps": 20})
    assert "a budget in queries would be fairer. Within their first" in finding
    assert ("finds the most" in closing, "unequal queries" in closing) == (False, True)


def test_cells_that_were_stored_without_naturalness_are_counted_and_kept(told):
    options = {"generators": ["adf", "eidig"], "budget": {"checks": 60}}
    assert "natural" not in "".join(told(**options, naturalness=False))
    finding, closing = told(**options | {"generators": ["adf", "eidig", "grft"]})
    assert ("2 of 3 cells lack" in finding, "the most natural" in finding, "raw count is ranked" in closing) == (
        True,
        False,
        True,
    )


def test_a_generator_without_seeds_retrains_but_does_not_validate(study, tmp_path):
    enhancement = {
        "kind": "enhancement",
        "budget": {"rounds": 2},
        "requirement": 1,
        "inputs": 20,
        "training_inputs": 20,
        "epochs": 1,
    }
    run_here(study(**enhancement, generators=[{"name": "expga", "samples": 100}]), tmp_path / "out")
    assert load_results(tmp_path / "out")["step"].max() == 2
    with pytest.raises(InputError, match="aft cannot validate"):
        plan_study(str(study(**enhancement, validation=["aft"])))
