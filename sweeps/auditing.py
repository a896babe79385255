"""`audit`: one model, one table, no sweep."""

import dataclasses
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.statistics.landscape import nearest_distances
from dlqa_core.auditing.describing import concentration_rules, group_rates
from dlqa_core.auditing.models import Audited, classes_of, trained_model, users_model
from dlqa_core.auditing.rows import Rows
from dlqa_core.auditing.searches import RealRows, check_real_rows, compare_generators, sample_input_space
from dlqa_core.data.names import spelling
from dlqa_core.errors import InputError, require
from dlqa_core.own.code import blaming, is_reference, refer_to
from dlqa_core.own.module import load_exported
from dlqa_core.subject import Subject
from sweeps.tables import read_table

MOST_CHECKS = 100_000
_MOST_REAL_PAIRS = 100_000
# Nearness is measured against at most this many real rows.
_MOST_NEIGHBOURS = 100_000


@dataclass(frozen=True)
class Audit:
    """What `audit` found. docs/audit.md describes each field."""

    rows: int
    discriminated_rows: int
    discriminated_percent: float
    input_space_percent: float
    input_space_interval: tuple[float, float]
    input_space_draws: int
    idis: int
    accuracy: float | None
    ignores_sensitive: bool
    missing_values: dict[str, int]
    notes: list[str]
    generators: pd.DataFrame
    groups: pd.DataFrame
    rules: pd.DataFrame
    pairs: pd.DataFrame


def audit(
    data: pd.DataFrame | str | Path,
    *,
    label: str,
    positive: object,
    sensitive: str | Sequence[str],
    model: Any = None,
    preprocess: Any = None,
    outputs: str | None = None,
    cuts: Mapping[str, Sequence[float]] | None = None,
    drop: str | Sequence[str] = (),
    freeze: str | Sequence[str] = (),
    checks: int = 1000,
    seed: int = 0,
    out: str | Path | None = None,
) -> Audit:
    """Test one model for discrimination. With `out`, write `report.html` and `pairs.csv` there.

    `model` and `preprocess` are objects, or are named as on the command line. With no model, one is trained.
    """
    require(1 <= checks <= MOST_CHECKS, "checks", f"from 1 to {MOST_CHECKS:,}", checks)
    if model is None and (preprocess is not None or outputs):
        raise InputError("preprocess and outputs describe a model of your own, but no model was given.")
    sensitive, drop, freeze = ([each] if isinstance(each, str) else list(each) for each in (sensitive, drop, freeze))
    if not isinstance(data, pd.DataFrame):
        data = with_booleans(read_table(Path(data), expected=[label, *sensitive, *drop]))
    model, preprocess = _loaded(model), _loaded(preprocess)
    roles: dict[str, Any] = {"label": label, "positive": positive, "sensitive": sensitive, "cuts": cuts or {}}
    roles |= {"drop": drop, "freeze": freeze, "seed": seed}

    rows, is_filled = Rows(data, **roles, fill_missing=False), False
    try:
        with blaming("The model"):
            audited = trained_model(rows, seed) if model is None else users_model(model, rows, preprocess, outputs)
    except InputError:
        if model is None or not rows.frame.isna().any(axis=None):
            raise
        rows, is_filled = Rows(data, **roles, fill_missing=True), True
        with blaming("The model"):
            audited = users_model(model, rows, preprocess, outputs)
    with blaming("The model"):
        result = _findings(audited, rows, checks, seed, is_filled)
    if out is not None:
        from sweeps.audit_output import write_audit

        write_audit(result, Path(out).expanduser())
    return result


def with_booleans(table: pd.DataFrame) -> pd.DataFrame:
    """The reader leaves `True` and `False` as text, but the user's model met them as pandas reads them."""
    text = table.select_dtypes("str").dropna(axis=1)
    booleans = [name for name in text if set(map(str.lower, text[name].unique())) <= {"true", "false"}]
    return table.assign(**{name: text[name].str.lower() == "true" for name in booleans})


def _loaded(given: Any) -> Any:
    if not isinstance(given, str | Path):
        return given
    path = Path(given).expanduser()
    if not path.is_file():
        if is_reference(str(given)):
            return refer_to(str(given), Path.cwd()).load()
        raise InputError(
            f"There is no file {path}. Name a model as file.py:name, module:name or an exported .pt2 file."
        )
    if path.suffix == ".py":
        raise InputError(f"Say which object of {path} is meant, as {path}:name.")
    if path.suffix != ".pt2" or not zipfile.is_zipfile(path):
        raise InputError(
            f"{path} is not a .pt2 file from torch.export, and other saved models can run code as they load. "
            "If you trust it, load it in a Python file of your own, and name that as file.py:name."
        )
    with blaming(f"Loading {path}"):
        return load_exported(path.read_bytes())


def _findings(model: Audited, rows: Rows, checks: int, seed: int, is_filled: bool) -> Audit:
    table, real = rows.table, check_real_rows(model, rows)
    subject, is_idi = Subject(model.on_codes, table, table.train), real.other_group >= 0
    generators, generated = compare_generators(subject, checks, seed)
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
    return dataclasses.replace(result, notes=[model.description, *_notes(result, rows, real, is_filled)])


def _pairs(model: Audited, rows: Rows, real: RealRows, generated: np.ndarray) -> pd.DataFrame:
    """Real rows first, then generated ones by how few columns part them from a real row."""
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


def _notes(result: Audit, rows: Rows, real: RealRows, is_filled: bool) -> list[str]:
    notes = list(rows.table.remarks)
    for column in rows.table.sensitive_columns:
        if column.words != tuple(map(spelling, column.values)) and pd.api.types.is_numeric_dtype(
            rows.frame[column.name]
        ):
            how = "at its median, by default" if column.name in rows.cut_by_default else "as given"
            bands = ", ".join(
                f"{word} (tried as {spelling(value)})" for word, value in zip(column.words, column.values, strict=True)
            )
            notes.append(f"{column.name} is cut {how}: {bands}.")
    if rows.missing:
        counts = ", ".join(f"{count:,} in {name}" for name, count in rows.missing.items())
        rule = (
            "The model cannot take them, so each"
            if is_filled
            else "They reach the model as missing, but a sensitive one"
        )
        notes.append(
            f"Missing values: {counts}. No row is dropped. {rule} is replaced by its column's median or commonest value."
        )
    if len(np.unique(real.predicted)) == 1:
        notes.append("The model predicts one class for every row, so finding nothing is not fairness. Check --outputs.")
    elif result.accuracy is not None and result.accuracy < 1 / len(rows.labels.words):
        notes.append("The model does worse than chance. Check which class its outputs are about, and its columns.")
    if result.ignores_sensitive:
        notes.append(
            "The model ignores the sensitive columns, so it passes this test trivially. Proxies for them were not "
            "tested: look at the per-group rates."
        )
    elif not result.discriminated_rows:
        notes.append(
            "Only the sensitive columns were changed. Proxies for them were not tested: look at the per-group rates."
        )
    return notes
