"""Measure how far a model's selection rates and error rates differ between groups, on the test rows."""

from dataclasses import dataclass

from dlqa_core.base.errors import InputError
from dlqa_core.data.table import Table
from dlqa_core.experiments.base import Experiment, MethodChoices
from dlqa_core.experiments.outcome import Measure, Outcome, Row
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.group_fairness import (
    ODDS_DIFFERENCE,
    OPPORTUNITY_DIFFERENCE,
    PARITY_DIFFERENCE,
    PARITY_RATIO,
    Grouping,
    decision_values,
    group_gaps,
    worst_gap,
)
from dlqa_core.models.base import Size

_MEASURES = [
    Measure(PARITY_DIFFERENCE, "share", "lower", "demographic parity difference", ranked=True),
    Measure(PARITY_RATIO, "ratio", "higher", "demographic parity ratio"),
    Measure(OPPORTUNITY_DIFFERENCE, "share", "lower", "equal opportunity difference"),
    Measure(ODDS_DIFFERENCE, "share", "lower", "equalized odds difference", ranked=True),
]


@dataclass(frozen=True, kw_only=True)
class GroupFairness(Experiment):
    """Group fairness gives the worst gap between groups, over the sensitive columns and their intersections.

    It measures the four gaps of an audit on a table's test rows. They are null for a model that predicts one class.
    """

    name = "group_fairness"
    paper = "Hardt et al. 2016"
    method_choices = {"tables": MethodChoices((), (), (), ())}  # noqa: RUF012
    headline = (PARITY_DIFFERENCE, ODDS_DIFFERENCE)

    def check_cell(self, data: Table, generator: None, metric: None) -> None:
        if not data.sensitive:
            raise InputError("group_fairness needs a dataset with `sensitive` columns.")

    def is_random(self, data: Table, generator: None, metric: None) -> bool:
        return False

    def measures(self, generator: None, metric: None) -> list[Measure]:
        return _MEASURES

    def run(self, subject: Subject, generator: None, metric: None, seeds: dict[int, str]) -> Outcome:
        data, model = subject.data, subject.model
        is_selected = (model.scores(model.stored(data.test.inputs)).argmax(dim=1) == 1).cpu().numpy()
        columns = [
            Grouping.of_column(data.columns[index].name, data.columns[index].words, data.test.inputs[:, index])
            for index in data.sensitive
        ]
        gaps, rows = group_gaps(columns, decision_values(is_selected, data.test.labels)), []
        note: str | None
        for measure in (each.name for each in _MEASURES):
            if is_selected.all() or not is_selected.any():
                value, note = None, "the model predicts one class, so equal rates would not be fairness"
            elif (worst := worst_gap(gaps, measure)) is None:
                value, note = None, gaps.loc[gaps["measure"] == measure, "note"].iloc[0]
            else:
                value, note = float(worst["value"]), worst["note"] or None
            rows += [Row(run, measure, value, note) for run in seeds]
        return Outcome(rows)

    def runs_per_batch(self, data: Table) -> int:
        return 1

    def seconds(self, data: Table, size: Size, generator: None, metric: None, runs: int) -> float:
        return 0.01 * data.group_count + len(data.test) * size.forward_seconds
