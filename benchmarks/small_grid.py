"""Time a small study's whole grid of fairness cells, against the one-input-at-a-time version on a sample of runs.

A round has only 100 lanes, so the cost of each PyTorch call decides its time.
"""

import itertools
import tempfile
from functools import partial
from pathlib import Path

from analysis.results.folder import ResultFolder
from benchmarks.common import report, timed, use_one_core
from dlqa_core.base.errors import Undefined
from dlqa_core.models.weights import read_recipe, read_weights
from sweeps.planning.plan import plan_study
from tests.helpers import subject_of
from tests.plain.generators import PlainSearch, targets_of
from tests.studies import run_here

# Prime to the fifteen cells of a model, so that the sample has every generator with every metric.
ONE_CELL_IN = 7
STUDY = Path(__file__).with_suffix(".yaml")


def plain_run(subject, network, procedure) -> None:
    try:
        criterion = procedure.metric.fitted(subject)
        guidance = {
            "targets_of": partial(targets_of, subject.model, criterion),
            "proposals": procedure.experiment.proposals,
        }
    except Undefined:
        guidance = {}
    checks = procedure.experiment.budget.checks
    PlainSearch(network, subject.data, procedure.generator.name, "any", checks=checks, **guidance).run()


def main() -> None:
    """Fitting the metrics is in dlqa's time, and not in the plain version's."""
    use_one_core()
    plan = plan_study(STUDY)
    (grid,), cells = plan.grids, itertools.count()
    procedures = [each for each in grid.procedures if each.experiment == "fairness"]
    ours = theirs = 0.0
    with tempfile.TemporaryDirectory() as out:
        run_here(STUDY, Path(out, "results"))
        layout = ResultFolder(Path(out, "results")).layout
        for model in grid.models:
            content = layout.weights(model.id).read_bytes()
            network = grid.model.architecture.build(grid.data, read_recipe(content))
            subject = subject_of(network.load_weights(read_weights(content)), grid.data)
            for each in procedures:
                ours += timed(partial(each.procedure.run, subject, "ok", range(each.runs), grid.seed))[0]
                if next(cells) % ONE_CELL_IN == 0:
                    theirs += ONE_CELL_IN * each.runs * timed(partial(plain_run, subject, network, each.procedure))[0]
    figures = f"{ours:.1f} s against {theirs:,.0f} s, {theirs / ours:.0f} times"
    report(f"A small study's {next(cells)} fairness cells", figures, theirs / ours, at_least=100)


if __name__ == "__main__":
    main()
