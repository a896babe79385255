"""Take a prepared table through the stages of an audit, and gather what they find."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd

from dlqa_core.auditing.describing import concentration_rules, group_table
from dlqa_core.auditing.flip_test import FlipTest, flip_test, scores_depend_on_group
from dlqa_core.auditing.models import AuditedModel, AuditedUserModel
from dlqa_core.auditing.notes import doubts_on_predictions, doubts_on_text
from dlqa_core.auditing.pairs import list_pairs
from dlqa_core.auditing.predictions import RealPredictions, real_predictions, row_values
from dlqa_core.auditing.preparing import ModelUse, PreparedTable
from dlqa_core.auditing.proxies import COLUMNS, find_proxies, gaps_to_explain
from dlqa_core.auditing.searches import Searches, has_room, search_beyond
from dlqa_core.auditing.untested import untested_in_groups, untested_in_rows
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.metrics.group_fairness import (
    FEWEST_ROWS,
    MAIN_MEASURES,
    OUTPUT_DIFFERENCE,
    PARITY_DIFFERENCE,
    group_gaps,
    group_rates,
    worst_gap,
)
from dlqa_core.models.user.calling import OutOfQueries
from dlqa_core.models.user.interpreting import doubts_on_order
from sweeps.single_model.progress import Stages
from sweeps.single_model.results import Audit

STAGES = 10
_TRIVIAL = (
    "The flip test changes only the sensitive columns. The model ignores those, so it passes this test trivially, and "
    "the gaps between groups say more."
)


def measure(
    prepared: PreparedTable, use: ModelUse, checks: int, seed: int, detector: Detector | None, stages: Stages
) -> Audit:
    """Test the real rows, and then, as far as `use` allows, look for proxies and search beyond the real rows."""
    model, rows = prepared.model, prepared.model.rows
    stages.start("real rows")
    flips = flip_test(model, stages.advance)
    predictions = real_predictions(model, flips.answers, is_frugal=use.real_rows_only)
    values = row_values(prepared, predictions)
    stages.start("groups and proxies")
    gaps, groups = group_gaps(rows.groupings, values), group_table(prepared, predictions.classes, values, flips)
    worst = {name: worst_gap(gaps, name) for name in MAIN_MEASURES}
    proxies = _proxies(model, gaps, flips, use, seed)
    can_search = any(rows.reaches_model(each.name) for each in rows.sensitive)
    found = Searches() if rows.varied else Searches(percent=0.0, interval=(0.0, 0.0))
    if can_search and not use.real_rows_only and has_room(rows):
        found = search_beyond(model, checks, seed, detector, stages.start)
    stages.start("pairs")
    pairs, is_discriminated = list_pairs(model, flips, found.pairs), flips.is_discriminated
    on_text = doubts_on_text(rows)
    ignores_sensitive = not (on_text or found.percent or found.idis or _may_depend_on_group(model, flips, use))
    doubts = list(dict.fromkeys([*_doubts(prepared, flips, predictions), *on_text, *prepared.doubts]))
    not_tested = untested_in_groups(prepared, gaps, values) + untested_in_rows(rows, flips)
    why = "only real rows were asked for" if use.real_rows_only else "the limit on queries was reached"
    if proxies is None:
        not_tested.append(f"Proxies were not looked for, since {why}.")
    if can_search and not found.draws:
        why = why if has_room(rows) else "no other column can be varied"
        how = "searched only in part" if len(found.generators) else "not searched"
        not_tested.append(f"Inputs beyond the real rows were {how}, since {why}.")
    changes = np.ptp(flips.predictions[flips.is_tested], axis=1)
    accuracy = groups["accuracy"].iloc[-1]
    measures: dict[str, Any] = {name: None if gap is None else float(gap["value"]) for name, gap in worst.items()}
    return Audit(
        rows=len(rows),
        tested_rows=int(flips.is_tested.sum()),
        discriminated_rows=int(is_discriminated.sum()),
        discriminated_percent=100 * float(is_discriminated[flips.is_tested].mean()),
        input_space_percent=found.percent,
        input_space_interval=found.interval,
        input_space_draws=found.draws,
        idis=found.idis,
        separated_idis=found.diversity.get("separated_idis"),
        natural_idis=found.diversity.get("natural_idis"),
        distance_to_data=found.diversity.get("distance_to_data"),
        setup_queries=int(found.generators["setup_queries"].sum()) if len(found.generators) else None,
        accuracy=None if np.isnan(accuracy) else float(accuracy),
        ignores_sensitive=ignores_sensitive,
        missing_values=prepared.missing_values,
        notes=[model.description, *prepared.notes, *doubts, *[_TRIVIAL] * ignores_sensitive, *found.notes],
        generators=found.generators,
        groups=groups,
        rules=concentration_rules(rows, is_discriminated),
        pairs=pairs.rows,
        pair_origins=pairs.origins,
        sensitive=[each.name for each in rows.groupings],
        withheld=[each.name for each in rows.sensitive if not rows.reaches_model(each.name)],
        queries=model.own.caller.queries if isinstance(model, AuditedUserModel) else None,
        tolerance=use.tolerance,
        mean_change=None if use.tolerance is None else float(changes.mean()),
        largest_change=None if use.tolerance is None else float(changes.max()),
        group_gaps=gaps,
        group_rates=group_rates(rows.groupings, values),
        proxies=pd.DataFrame(columns=COLUMNS) if proxies is None else proxies,
        doubts=doubts,
        not_tested=not_tested,
        **measures,
    )


def _proxies(model: AuditedModel, gaps: pd.DataFrame, flips: FlipTest, use: ModelUse, seed: int) -> pd.DataFrame | None:
    """Return the proxies, or None if there is a gap but the model may not be asked about it."""
    unexplained = gaps_to_explain(gaps, PARITY_DIFFERENCE if use.tolerance is None else OUTPUT_DIFFERENCE)
    if unexplained.empty or not use.real_rows_only:
        with contextlib.suppress(OutOfQueries):
            return find_proxies(model, unexplained, flips.answers, seed)
    return None


def _may_depend_on_group(model: AuditedModel, flips: FlipTest, use: ModelUse) -> bool:
    if flips.depends_on_group or flips.is_discriminated.any() or not model.rows.varied:
        return bool(model.rows.varied)
    if not isinstance(model, AuditedUserModel) or not model.own.has_own_decisions or model.tolerance is not None:
        return False
    with contextlib.suppress(OutOfQueries):
        return use.real_rows_only or scores_depend_on_group(model)
    return True


def _doubts(prepared: PreparedTable, flips: FlipTest, predictions: RealPredictions) -> list[str]:
    model, classes = prepared.model, predictions.classes
    doubts = doubts_on_predictions(flips.answers if classes is None or model.tolerance is not None else classes)
    if (tested := int(flips.is_tested.sum())) < min(FEWEST_ROWS, len(model.rows) / 2):
        doubts.append(f"Only {tested} of the {len(model.rows):,} rows hold a term to swap, which is too few.")
    # The model was first tried on some rows, which may have been too few to show this.
    if isinstance(model, AuditedUserModel) and model.reader and prepared.label and classes is not None:
        doubts += doubts_on_order(model.reader, classes, prepared.label.truth)
    return doubts
