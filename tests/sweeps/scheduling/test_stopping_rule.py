import pandas as pd
import pytest
from scipy import stats

from analysis.results.folder import ResultFolder
from dlqa_core.base.errors import InputError
from sweeps.planning.plan import plan_study
from sweeps.studyfile.stopping_rule import StoppingRule
from tests.studies import FAIRNESS, assert_same_rows, repeatable, run_here, write_study

RULE = {"min": 3, "max": 12, "margin": 6, "measure": "idi_percent"}
CELL = ["context", "setting", "generator"]


def study(folder, runs):
    experiments = [FAIRNESS | {"generators": ["adf", "random"]}]
    return write_study(folder, runs=runs, tuning={"trials": 3}, contexts={"label_bias": 5}, experiments=experiments)


def test_each_cell_stops_at_the_first_stage_that_is_precise_enough(tmp_path):
    run_here(study(tmp_path, 12), tmp_path / "full")
    run_here(study(tmp_path, RULE), tmp_path / "out")
    full, stopped = (repeatable(tmp_path / name).query("measure == 'idi_percent'") for name in ("full", "out"))

    def enough(values):
        margins = {runs: stats.t.ppf(0.975, runs - 1) * values[:runs].sem() for runs in (3, 6, 9)}
        return next((runs for runs, margin in margins.items() if margin <= 6), 12)

    expected = full.groupby(CELL)["value"].agg(enough)
    assert expected.nunique() > 2
    assert stopped.groupby(CELL).size().to_dict() == expected.to_dict()
    assert len(stopped.merge(full)) == len(stopped)
    assert ResultFolder(tmp_path / "out").progress["done"].all()

    while run_here(study(tmp_path, RULE), tmp_path / "interrupted", stop_after=4, newest_first=True):
        pass
    assert_same_rows(tmp_path / "out", tmp_path / "interrupted")

    # Runs that the folder has beyond those are left out, and a lost record of the stops is made again.
    (tmp_path / "out/store/stops.jsonl").unlink()
    for name in ("out", "full"):
        assert run_here(study(tmp_path, RULE), tmp_path / name) == []
        pd.testing.assert_frame_equal(repeatable(tmp_path / name), repeatable(tmp_path / "interrupted"))


def test_stages_and_relative_precision():
    rule = StoppingRule()
    assert list(rule.stages()) == [5, 10, 15, 20, 30]
    # The margins are 1.96 and 6.2% of the mean.
    assert [rule.is_precise([mean + each for each in range(-2, 3)]) for mean in (100, 31.5)] == [True, False]
    assert [rule.is_precise(each) for each in ([], [0] * 5, [1, 1])] == [True, True, False]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"min": 2}, "runs.min: min must be at least 3"),
        ({"min": 9, "max": 5}, "runs.max"),
        ({"margin": 1}, "needs the `measure`"),
        ({"measure": "idi"}, "runs.measure: Unknown measure"),
        ({"precision": 5}, "above 0 and below 1"),
    ],
)
def test_mistakes_are_refused(rule, message, tmp_path):
    with pytest.raises(InputError, match=message):
        plan_study(str(study(tmp_path, rule)))
