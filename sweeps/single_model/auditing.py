"""`audit` tests one model for discrimination on one table, with no sweep."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.statistics.landscape import nearest_distances
from dlqa_core.auditing.describing import concentration_rules, group_rates
from dlqa_core.auditing.familiarity import fit_detector
from dlqa_core.auditing.models import AuditedModel, classes_of, trained_model, users_model
from dlqa_core.auditing.notes import notes_on
from dlqa_core.auditing.rows import Rows
from dlqa_core.auditing.searches import RealRows, check_real_rows, compare_generators, sample_input_space
from dlqa_core.base.errors import InputError, require
from dlqa_core.base.user_code import blaming
from dlqa_core.data.table_files import Format
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.detectors.base import Detector
from sweeps.reporting.saving import require_free
from sweeps.single_model.audit_data import read_for_model, split_spellings
from sweeps.single_model.audit_output import write_audit
from sweeps.single_model.results import Audit
from sweeps.single_model.user_model import detector_from, loaded, require_model_for

MOST_CHECKS = 100_000
_MOST_REAL_PAIRS = 100_000
# Nearness is measured against at most this many real rows.
_MOST_NEIGHBOURS = 100_000


def audit(
    data: pd.DataFrame | str | Path,
    *,
    label: str,
    positive: object,
    sensitive: str | Sequence[str],
    model: Any = None,
    preprocess: Any = None,
    outputs: str | None = None,
    cuts: Mapping[str, Sequence[float] | str] | None = None,
    drop: str | Sequence[str] = (),
    freeze: str | Sequence[str] = (),
    checks: int = 1000,
    detector: str = "mahalanobis",
    seed: int = 0,
    out: str | Path | None = None,
) -> Audit:
    """Test one model for discrimination. With `out`, write `report.html` and `pairs.csv` there.

    `model` and `preprocess` are objects, or are named as on the command line. With no model, one is trained.
    """
    require(1 <= checks <= MOST_CHECKS, "checks", f"from 1 to {MOST_CHECKS:,}", checks)
    if out is not None:
        require_free(Path(out).expanduser())
    chosen_detector = detector_from(detector)
    sensitive, drop, freeze = ([each] if isinstance(each, str) else list(each) for each in (sensitive, drop, freeze))
    if not isinstance(data, pd.DataFrame):
        data = read_for_model(Path(data).expanduser(), Format(), [label, *sensitive, *drop])
    roles: dict[str, Any] = {"label": label, "positive": positive, "sensitive": sensitive, "cuts": cuts or {}}
    roles |= {"drop": drop, "freeze": freeze, "seed": seed}

    audited, rows, real, notes = prepare_table(data, roles, model, preprocess, outputs)
    with blaming("The model"):
        result = _findings(audited, rows, real, checks, seed, chosen_detector)
    result.notes.extend(notes)
    if out is not None:
        write_audit(result, Path(out).expanduser())
    return result


def prepare_table(
    data: pd.DataFrame, roles: dict[str, Any], model: Any, preprocess: Any, outputs: str | None, classes: Any = None
) -> tuple[AuditedModel, Rows, RealRows, list[str]]:
    """Return the model, the rows as it understands them best, its check on the real rows, and any note."""
    require_model_for(model, preprocess, outputs, None)
    model, preprocess = loaded(model, preprocess)
    tidy, as_written = split_spellings(data, roles["label"])
    readings, refusal = [], None
    for candidate in [tidy] if model is None or as_written is None else [tidy, as_written]:
        try:
            readings.append((candidate is as_written, _prepared(candidate, roles, model, preprocess, outputs)))
        except InputError as error:
            refusal = refusal or error
    if not readings and refusal:
        raise refusal
    is_as_written, prepared = max(readings, key=lambda reading: _understanding(*reading[1]))
    if is_as_written:
        return *prepared, ["The model knows the categories with the spaces that the file has, so they were kept."]
    return *prepared, []


def _prepared(data: pd.DataFrame, roles: dict[str, Any], model: Any, *how: Any) -> tuple[AuditedModel, Rows, RealRows]:
    """Load or train the model, and check the real rows.

    Missing values stay as they are if the model takes them, and are otherwise filled in.
    """

    def attempt(rows: Rows) -> tuple[AuditedModel, Rows, RealRows]:
        with blaming("The model"):
            audited = trained_model(rows, roles["seed"]) if model is None else users_model(model, rows, *how)
            return audited, rows, check_real_rows(audited, rows)

    rows = Rows(data, **roles, fill_missing=False)
    try:
        return attempt(rows)
    except InputError:
        if model is None or not rows.frame.isna().any(axis=None):
            raise
    return attempt(Rows(data, **roles, fill_missing=True))


def _understanding(model: AuditedModel, rows: Rows, real: RealRows) -> tuple[bool, float]:
    """Return a sort key for how well the model understands one spelling of the rows.

    A model that meets spellings it does not know usually ignores those columns, and is less accurate.
    """
    return real.depends_on_group, float(
        rows.is_right(real.predicted, model.on_codes.class_count == 2)[rows.has_label].mean()
    )


def _findings(
    model: AuditedModel, rows: Rows, real: RealRows, checks: int, seed: int, detector: Detector | None
) -> Audit:
    """Search for discrimination beyond the real rows, and gather all that was found."""
    table = rows.table
    subject, is_idi = Subject(model.on_codes, table, table.train), real.other_group >= 0
    fitted_detector, on_familiarity = fit_detector(subject, detector)
    generators, generated = compare_generators(subject, checks, seed, fitted_detector)
    share, low, high, draws = sample_input_space(subject, seed)
    groups = group_rates(rows, real.predicted, model.on_codes.class_count == 2, model.is_held_out, is_idi)
    described = [
        column.name
        for index, column in enumerate(table.columns)
        if index not in table.sensitive and len(column.words) > 1
    ]
    accuracy = groups["accuracy"].iloc[-1]
    result = Audit(
        rows=len(rows.frame),
        discriminated_rows=int(is_idi.sum()),
        discriminated_percent=100 * float(is_idi.mean()),
        input_space_percent=share,
        input_space_interval=(low, high),
        input_space_draws=draws,
        idis=len(generated),
        accuracy=None if np.isnan(accuracy) else float(accuracy),
        ignores_sensitive=not (real.depends_on_group or share or len(generated)),
        missing_values=rows.missing,
        notes=[],
        generators=generators,
        groups=groups,
        rules=concentration_rules(rows.frame[described], is_idi),
        pairs=_pairs(model, rows, real, generated),
    )
    notes = [model.description, *notes_on(rows, real, result.accuracy, ignores_sensitive=result.ignores_sensitive)]
    if len(generated):
        notes += on_familiarity
    return dataclasses.replace(result, notes=notes)


def _pairs(model: AuditedModel, rows: Rows, real: RealRows, generated: np.ndarray) -> pd.DataFrame:
    """Return the discriminatory pairs, as two rows each.

    Real rows come first, and then generated ones by how few columns part them from a real row.
    """
    table = rows.table
    affected = np.flatnonzero(real.other_group >= 0)[:_MOST_REAL_PAIRS]
    if len(generated):
        ordinary = np.delete(
            np.concatenate(
                [generated[:, 0], table.train.inputs[:_MOST_NEIGHBOURS], table.test.inputs[:_MOST_NEIGHBOURS]]
            ),
            table.sensitive,
            axis=1,
        )
        generated = generated[nearest_distances(*np.split(ordinary, [len(generated)])).argsort(kind="stable")]
    real_sides = rows.frame.iloc[affected], rows.moved_to(real.other_group[affected], affected)
    sides = [
        pd.concat([own, table.decode(generated[:, side]).astype(own.dtypes)], ignore_index=True)
        for side, own in enumerate(real_sides)
    ]
    if sides[0].empty:
        sides, predicted = [rows.frame[:0]] * 2, np.zeros((0, 2), dtype=int)
    else:
        # Asked once more, as the user would, so that none that hangs on rounding is written.
        predicted = np.stack([classes_of(model.scores(side)) for side in sides], axis=1)
    is_repeat = pd.concat(sides, axis=1, ignore_index=True).duplicated().to_numpy()
    kept = np.flatnonzero((predicted[:, 0] != predicted[:, 1]) & ~is_repeat)
    pairs = pd.concat(sides, ignore_index=True).iloc[np.stack([kept, kept + len(predicted)], axis=1).ravel()]
    words = np.array(table.label.words if model.on_codes.class_count == 2 else rows.labels.words)
    added = {"pair": np.repeat(np.arange(1, len(kept) + 1), 2), "prediction": words[predicted[kept].ravel()]}
    return pairs.reset_index(drop=True).assign(
        **{f"dlqa_{name}" if name in pairs else name: each for name, each in added.items()}
    )
