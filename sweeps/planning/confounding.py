"""Warn of a study that compares other things than its author meant."""

import logging
from collections.abc import Sequence

import numpy as np

from dlqa_core.contexts.balancing import balanced, noting_balancing
from dlqa_core.contexts.baseline import Baseline
from dlqa_core.data.images import Data
from sweeps.planning.grid import Grid, PlannedModel

log = logging.getLogger(__name__)


def warn_of_confounded_contexts(grids: Sequence[Grid]) -> None:
    """Warn of each context of the user's that starts from the observed rows, while the baseline rewrites them."""
    confounded = set()
    for grid in grids:
        firsts = {model.context.alias: model for model in reversed(grid.models)}
        own = [each for each in firsts.values() if not type(each.context.context).__module__.startswith("dlqa_core.")]
        if own and any(isinstance(each.context.context, Baseline) for each in firsts.values()):
            confounded |= {each.context.alias for each in own if _starts_from_observed_rows(each, grid.data)}
    for alias in sorted(confounded):
        log.warning(
            "The context %s starts from the observed rows, but the baseline removes their selection bias and label "
            "bias, so a difference between the two also measures that. Compare it with `observed`, or start from "
            "`dlqa.balanced(table)` in place of `table.train`.",
            alias,
        )


def warn_of_two_detectors(grids: Sequence[Grid]) -> None:
    """Warn of each selector that keeps its default detector, while its experiment names another."""
    selectors = set()
    for procedure in (each.procedure for grid in grids for each in grid.procedures):
        metric = procedure.metric
        named, own = getattr(procedure.experiment, "detector", None), getattr(metric, "detector", None)
        if metric and named and own and named != own and "detector" not in metric.changed_parameters():
            selectors.add((metric.name, own.name))
    for selector, detector in sorted(selectors):
        log.warning("%s selects by %s, and not by the experiment's detector. Give it its own.", selector, detector)


def _starts_from_observed_rows(model: PlannedModel, data: Data) -> bool:
    """Return whether the context makes its rows without `balanced`, and whether that would have changed them."""
    with noting_balancing() as calls:
        try:
            model.config({}).data(data)
        except Exception:  # the user's code is to fail alone, when its model trains
            return False
    return not calls and not np.array_equal(balanced(data).inputs, data.train.inputs)
