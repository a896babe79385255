"""The `experiments` of a study file."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dlqa_core.errors import InputError, Place, at, unknown
from dlqa_core.experiments.base import Experiment, Procedure
from dlqa_core.methods import Method
from sweeps.studyfile.entries import NamedMethod, read_entries, read_method, spelled_out
from sweeps.studyfile.study import ExperimentEntry, NamedProcedure
from sweeps.studyfile.values import as_list, as_mapping, build, field_types, without_empty_parts, written

MOST_PROCEDURES = 100_000

_NO_METHOD = NamedMethod("", None, {})


def read_experiment(
    entry: object, place: Place, folder: Path, datasets: Sequence[str], models: Sequence[str]
) -> ExperimentEntry:
    given = spelled_out(entry, "kind")
    if given["kind"] not in Experiment.available():
        raise unknown(Experiment.family, given["kind"], Experiment.available())
    kind = Experiment.named(given["kind"])
    families = {"generators": kind.generator_family, "metrics": kind.metric_family}
    other_keys = [*(key for key, family in families.items() if family), "datasets", "models", "sweep"]
    experiment = read_method(Experiment, given, folder, name_key="kind", other_keys=other_keys)
    generators = _methods(given, folder, "generators", kind.generator_family, kind.default_generators)
    metrics = _methods(given, folder, "metrics", kind.metric_family, kind.default_metrics)

    with at("sweep"):
        sweep = _sweep(given.get("sweep") or {}, [experiment, *generators, *metrics])
        count = math.prod(map(len, (generators, metrics, *sweep.values())))
        if count > MOST_PROCEDURES:
            raise InputError(f"This makes {count:,} cells per model; the limit is {MOST_PROCEDURES:,}.")
        procedures = []
        for values in itertools.product(*sweep.values()):
            variant = dict(zip(sweep, values, strict=True))
            for generator, metric in itertools.product(generators, metrics):
                swept = Procedure(*(_swept(each, variant) for each in (experiment, generator, metric)))
                procedures.append(NamedProcedure(written(variant), generator.alias, metric.alias, swept))

    applies_to = {"datasets": _chosen(given, "datasets", datasets), "models": _chosen(given, "models", models)}
    listed = {"generators": generators, "metrics": metrics}
    resolved = {key: [each.resolved for each in listed[key]] for key, family in families.items() if family}
    return ExperimentEntry(
        alias=experiment.alias,
        resolved=experiment.resolved
        | resolved
        | {k: v for k, v in applies_to.items() if k in given}
        | {"sweep": sweep},
        place=place,
        procedures=procedures,
        **applies_to,
    )


def _methods(
    given: Mapping[str, Any], folder: Path, key: str, family: type[Method] | None, default: Sequence[str]
) -> list[NamedMethod]:
    if family is None:
        return [_NO_METHOD]
    return read_entries(
        key, given.get(key, list(default)), lambda entry, _: read_method(family, spelled_out(entry), folder)
    )


def _chosen(given: Mapping[str, Any], key: str, aliases: Sequence[str]) -> tuple[str, ...]:
    """By alias, or by the name that a default alias begins with."""
    chosen = []
    with at(key):
        for index, wanted in enumerate(map(str, as_list(given.get(key, list(aliases))))):
            matching = [wanted] if wanted in aliases else [each for each in aliases if each.startswith(f"{wanted}(")]
            if not matching:
                raise unknown(f"{key[:-1]} of this study", wanted, aliases, index)
            chosen += matching
    return tuple(chosen)


def _parameter_for(key: str, named: NamedMethod) -> str | None:
    """The parameter of a method that `buckets`, or `dsa.buckets`, stands for."""
    owner, _, parameter = key.rpartition(".")
    if named.method is None or owner not in ("", named.alias, named.method.name):
        return None
    return parameter if parameter in field_types(type(named.method)) else None


def _sweep(given: object, methods: Sequence[NamedMethod]) -> dict[str, list[Any]]:
    sweep = {}
    for key, values in as_mapping(given, "{proposals: [1, 4]}").items():
        with at(key):
            if not any(_parameter_for(key, named) for named in methods):
                names = (name for named in methods if named.method for name in field_types(type(named.method)))
                raise unknown("parameter", key, dict.fromkeys(names))
            for named in methods:
                if named.method and _parameter_for(key, named) in named.method.changed_parameters():
                    raise InputError(f"{key} is swept, but {named.alias} also sets it. Remove one of the two.")
            sweep[key] = as_list(values)
            if len({written(value) for value in sweep[key]}) < len(sweep[key]):
                raise InputError("A value is given twice.")
    return sweep


def _swept(named: NamedMethod, variant: Mapping[str, Any]) -> Any:
    changes = {parameter: value for key, value in variant.items() if (parameter := _parameter_for(key, named))}
    if not changes:
        return named.method
    return build(type(named.method), without_empty_parts(named.method.parameters()) | changes)
