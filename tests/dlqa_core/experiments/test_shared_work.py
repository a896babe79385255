"""Cells on one model share a pass or an attack, and give the rows that each would give alone."""

import pytest

from dlqa_core.base.methods import Method
from dlqa_core.experiments.prioritisation import Prioritisation
from dlqa_core.experiments.robustness import Robustness
from dlqa_core.harness.subject import Subject
from tests.helpers import run_cell, values_of


@pytest.mark.parametrize(
    ("experiment", "generator", "metrics"),
    [
        (Robustness(inputs=30, epsilon=0.2), "pgd", ["nc", "tknc", "none"]),
        (Prioritisation(inputs=1000), "clean", ["deepgini", "entropy", "mcp"]),
    ],
    ids=["an attack", "a pass"],
)
def test_the_last_cell_costs_no_query_and_no_row_changes(lenet, experiment, generator, metrics):
    choices = experiment.method_choices["images"]
    generator = Method.among(choices.generators, generator)()

    def values(subject, name):
        metric = Method.among(choices.metrics, name)()
        return [values_of(run_cell(experiment, subject, generator, metric, run), run) for run in (0, 1)]

    shared = Subject(lenet.model, lenet.data, lenet.training)
    for name in metrics:
        alone, before = values(Subject(lenet.model, lenet.data, lenet.training), name), lenet.model.queries
        assert values(shared, name) == alone
    assert lenet.model.queries == before
