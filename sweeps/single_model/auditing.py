"""`audit` tests one model for discrimination on one table, with no sweep."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.statistics.landscape import nearest_distances
from dlqa_core.auditing.describing import concentration_rules, group_rates
from dlqa_core.auditing.familiarity import fit_detector
from dlqa_core.auditing.flip_test import flip_test
from dlqa_core.auditing.notes import doubts_on_predictions, notes_on_proxies
from dlqa_core.auditing.pairs import pairs_table
from dlqa_core.auditing.preparing import PreparedTable, TableRoles, prepare_table
from dlqa_core.auditing.searches import compare_generators, sample_input_space
from dlqa_core.base.errors import require
from dlqa_core.base.user_code import blaming_model
from dlqa_core.data.table import Table
from dlqa_core.data.table_files import Format
from dlqa_core.data.user_table import UserTable
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector
from sweeps.reporting.saving import require_free
from sweeps.single_model.audit_output import write_audit
from sweeps.single_model.progress import Stages, showing_stages
from sweeps.single_model.results import Audit
from sweeps.single_model.user_model import detector_from, loaded, require_model_for

MOST_CHECKS = 100_000
# Nearness is measured against at most this many values of real rows.
_MOST_NEIGHBOUR_VALUES = 2_000_000
_STAGES = 9


def audit(
    data: pd.DataFrame | str | Path | UserTable,
    *,
    label: str,
    positive: object,
    sensitive: str | Sequence[str],
    model: Any = None,
    preprocess: Any = None,
    outputs: str | None = None,
    classes: Sequence[object] | None = None,
    cuts: Mapping[str, Sequence[float] | str] | None = None,
    drop: str | Sequence[str] = (),
    freeze: str | Sequence[str] = (),
    one_hot: bool = True,
    text: str | Sequence[str] = (),
    missing: str | Sequence[str] = (),
    encoding: str | None = None,
    checks: int = 1000,
    detector: str = "mahalanobis",
    seed: int = 0,
    out: str | Path | None = None,
) -> Audit:
    """Test one model for discrimination. With `out`, write `report.html` and `pairs.csv` there.

    `model` and `preprocess` are objects, or are named as on the command line. With no model, one is trained.
    docs/audit.md describes the other arguments.
    """
    require(1 <= checks <= MOST_CHECKS, "checks", f"from 1 to {MOST_CHECKS:,}", checks)
    if out is not None:
        require_free(Path(out).expanduser())
    chosen_detector = detector_from(detector)
    roles = TableRoles(
        label=label,
        positive=positive,
        sensitive=_listed(sensitive),
        cuts=cuts or {},
        drop=_listed(drop),
        freeze=_listed(freeze),
        one_hot=one_hot,
    )
    form = Format(encoding=encoding, text=_listed(text), missing=tuple(map(str, _listed(missing))))
    if isinstance(data, pd.DataFrame):
        data = UserTable.of_frame(data, form)
    elif not isinstance(data, UserTable):
        data = UserTable.of_file(Path(data).expanduser(), form, [label, *roles.sensitive, *roles.drop])
    with showing_stages(_STAGES) as stages, blaming_model():
        stages.start("trying the model")
        prepared = prepared_with_model(data, roles, seed, model, preprocess, outputs, classes)
        result = _findings(prepared, checks, seed, chosen_detector, stages)
    if out is not None:
        write_audit(result, Path(out).expanduser())
    return result


def prepared_with_model(
    table: UserTable, roles: TableRoles, seed: int, model: Any, preprocess: Any, outputs: str | None, classes: Any
) -> PreparedTable:
    """Load the model that the options name, and prepare the table for it."""
    require_model_for(model, preprocess, outputs, classes)
    model, preprocess = loaded(model, preprocess)
    return prepare_table(table, roles, model, seed, preprocess=preprocess, outputs=outputs, classes=classes)


def _listed(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str | int | float) else tuple(given)  # type: ignore[return-value]


def _findings(prepared: PreparedTable, checks: int, seed: int, detector: Detector | None, stages: Stages) -> Audit:
    model, rows = prepared.model, prepared.rows
    stages.start("real rows")
    flips = flip_test(model, stages.advance)
    subject, is_idi = Subject(model.on_codes, rows.table, rows.table.train), flips.is_discriminated
    fitted_detector, on_familiarity = fit_detector(subject, detector)
    generators, generated = compare_generators(subject, checks, seed, fitted_detector, stages.start)
    stages.start("the input space")
    share, low, high, draws = sample_input_space(subject, seed)
    stages.start("groups and rules")
    groups = group_rates(rows, flips.predicted, model.on_codes.class_count == 2, model.is_held_out, is_idi)
    rules, accuracy = concentration_rules(rows, is_idi), groups["accuracy"].iloc[-1]
    stages.start("pairs")
    ignores_sensitive = not (flips.depends_on_group or share or len(generated))
    doubts = [*doubts_on_predictions(flips.predicted), *prepared.doubts]
    notes = [model.description, *prepared.notes, *doubts]
    notes += notes_on_proxies(ignores_sensitive=ignores_sensitive, is_any_discriminated=bool(is_idi.any()))
    if len(generated):
        notes += on_familiarity
    return Audit(
        rows=len(rows.frame),
        discriminated_rows=int(is_idi.sum()),
        discriminated_percent=100 * float(is_idi.mean()),
        input_space_percent=share,
        input_space_interval=(low, high),
        input_space_draws=draws,
        idis=len(generated),
        accuracy=None if np.isnan(accuracy) else float(accuracy),
        ignores_sensitive=ignores_sensitive,
        missing_values=prepared.missing_values,
        notes=notes,
        generators=generators,
        groups=groups,
        rules=rules,
        pairs=pairs_table(model, flips, _nearest_first(rows.table, generated)),
        doubts=doubts,
    )


def _nearest_first(table: Table, generated: NDArray[Any]) -> NDArray[Any]:
    """Order generated pairs by how few ordinary columns part them from a real row."""
    if not len(generated):
        return generated
    real = np.concatenate([table.train.inputs, table.test.inputs])[: _MOST_NEIGHBOUR_VALUES // len(table.columns)]
    points, neighbours = (np.delete(each, table.sensitive, axis=1) for each in (generated[:, 0], real))
    return generated[nearest_distances(points, neighbours).argsort(kind="stable")]
