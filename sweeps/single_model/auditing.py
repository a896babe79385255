"""`audit` tests one model for fairness on one table, with no sweep."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dlqa_core.auditing.preparing import ModelUse, PreparedTable, prepare_table
from dlqa_core.auditing.roles import TableRoles
from dlqa_core.auditing.swaps import Terms
from dlqa_core.base.devices import using_float32
from dlqa_core.base.errors import InputError, require
from dlqa_core.base.user_code import blaming_model
from dlqa_core.data.table_files import Format
from dlqa_core.data.user_table import UserTable
from dlqa_core.models.user.calling import OutOfQueries, http_status
from sweeps.reporting.saving import require_free
from sweeps.single_model.audit_measuring import STAGES, measure
from sweeps.single_model.audit_output import write_audit
from sweeps.single_model.gates import DISCRIMINATION, ODDS, PARITY, AuditGate, table_outcomes
from sweeps.single_model.progress import showing_stages
from sweeps.single_model.provenance import provenance_of
from sweeps.single_model.results import Audit
from sweeps.single_model.user_model import detector_from, device_from, loaded, require_model_for

MOST_CHECKS = 100_000


@using_float32()
def audit(
    data: pd.DataFrame | str | Path | UserTable,
    *,
    label: str | None = None,
    positive: object = None,
    sensitive: str | Sequence[str] = (),
    model: Any = None,
    preprocess: Any = None,
    outputs: str | None = None,
    classes: Sequence[object] | None = None,
    tolerance: float | None = None,
    cuts: Mapping[str, Sequence[float] | str] | None = None,
    swap: Mapping[str, Terms] | None = None,
    drop: str | Sequence[str] = (),
    freeze: str | Sequence[str] = (),
    one_hot: bool = True,
    text: str | Sequence[str] = (),
    missing: str | Sequence[str] = (),
    encoding: str | None = None,
    checks: int = 1000,
    real_rows_only: bool = False,
    rows_per_call: int | None = None,
    max_queries: int | None = None,
    max_discriminated_percent: float | None = None,
    min_parity_ratio: float | None = None,
    max_odds_difference: float | None = None,
    detector: str = "mahalanobis",
    seed: int = 0,
    out: str | Path | None = None,
    device: str | None = None,
) -> Audit:
    """Test one model for fairness. With `out`, write `report.html` and `pairs.csv` there.

    `model` and `preprocess` are objects, or are named as on the command line. With no model, one is trained.
    The other arguments are the options of `dlqa audit`. `data` is a DataFrame, or the path of a table file.
    """
    arguments = dict(locals())
    given = {DISCRIMINATION: max_discriminated_percent, PARITY: min_parity_ratio, ODDS: max_odds_difference}
    limits = {gate: limit for gate, limit in given.items() if limit is not None}
    _check(arguments, limits)
    chosen_detector = detector_from(detector)
    roles = TableRoles(
        label=label,
        positive=as_tuple(positive),
        sensitive=as_tuple(sensitive),
        cuts=cuts or {},
        swap=swap or {},
        drop=as_tuple(drop),
        freeze=as_tuple(freeze),
        one_hot=one_hot,
    )
    use = ModelUse(**{each.name: arguments[each.name] for each in dataclasses.fields(ModelUse)})
    use = dataclasses.replace(use, device=device_from(device))
    form = Format(encoding=encoding, text=as_tuple(text), missing=tuple(map(str, as_tuple(missing))))
    if isinstance(data, pd.DataFrame):
        data = UserTable.of_frame(data, form)
    elif not isinstance(data, UserTable):
        expected = [*as_tuple(label), *roles.sensitive, *roles.swap, *roles.drop]
        data = UserTable.of_file(Path(data).expanduser(), form, expected)
    else:
        arguments["data"] = data.file.path if data.file else data.frame
    with showing_stages(STAGES) as stages, _explaining_limits(use), blaming_model():
        stages.start("trying the model")
        prepared = prepared_with_model(data, roles, use, seed)
        _require_classes_for(limits, prepared)
        result = measure(prepared, use, checks, seed, chosen_detector, stages)
    labels = prepared.model.reader.labels if prepared.model.reader else None
    record = provenance_of(audit, arguments, label=prepared.columns.label, positive=labels.sides[1] if labels else None)
    result = dataclasses.replace(result, gates=table_outcomes(result, limits), provenance=record)
    if out is not None:
        write_audit(result, Path(out).expanduser())
    return result


def prepared_with_model(table: UserTable, roles: TableRoles, use: ModelUse, seed: int) -> PreparedTable:
    """Load the model that `use` names, and prepare the table for it."""
    require_model_for(use.model, use.preprocess, use.outputs, use.classes)
    model, preprocess = loaded(use.model, use.preprocess)
    return prepare_table(table, roles, dataclasses.replace(use, model=model, preprocess=preprocess), seed)


@contextlib.contextmanager
def _explaining_limits(use: ModelUse) -> Iterator[None]:
    """Name the option that may help when a call to the model fails, or is one too many."""
    try:
        yield
    except OutOfQueries:
        raise InputError(f"--max-queries {use.max_queries:,} ran out before the real rows were tested.") from None
    except InputError as error:
        if http_status(error.__cause__) is None or use.rows_per_call:
            raise
        raise InputError(f"{error}. If it limits its batch, give --rows-per-call.") from error.__cause__


def _check(arguments: dict[str, Any], limits: dict[AuditGate, float]) -> None:
    """Refuse what is wrong with the arguments themselves, before any work is done."""
    checks, tolerance = arguments["checks"], arguments["tolerance"]
    require(1 <= checks <= MOST_CHECKS, "checks", f"from 1 to {MOST_CHECKS:,}", checks)
    require(tolerance is None or 0 <= tolerance < math.inf, "tolerance", "a number from 0 up", tolerance)
    require(arguments["seed"] >= 0, "seed", "at least 0", arguments["seed"])
    for name in ("rows_per_call", "max_queries"):
        if (count := arguments[name]) is not None:
            flag = f"--{name.replace('_', '-')}"
            require(count >= 1 and count % 1 == 0, flag, "a whole number from 1 up", count)
            if arguments["model"] is None:
                raise InputError(f"{flag} is for a model of your own, but no model was given.")
    if not isinstance(arguments["swap"] or {}, Mapping):
        raise InputError("swap must map a column of text to its terms, such as {'text': 'terms.csv'}.")
    for gate, limit in limits.items():
        gate.check(limit)
    if ODDS in limits and arguments["label"] is None:
        raise InputError(f"{ODDS.flag} compares error rates, so it needs --label.")
    if arguments["out"] is not None:
        require_free(Path(arguments["out"]).expanduser())


def _require_classes_for(limits: dict[AuditGate, float], prepared: PreparedTable) -> None:
    for gate in (PARITY, ODDS):
        if gate in limits and prepared.model.reader is None:
            raise InputError(
                f"{gate.flag} compares decisions, but the model returns a number. Say which numbers are positive "
                "with a rule, such as --positive '>=70'."
            )


def as_tuple(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    return tuple(given) if pd.api.types.is_list_like(given) else (given,)
