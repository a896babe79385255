"""Combine an experiment's generators, metrics and swept values into procedures."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from dlqa_core.base.errors import InputError, at, unknown
from dlqa_core.experiments.base import Procedure
from dlqa_core.models.space import Choices, Dimension, Range, read_range
from sweeps.studyfile.entries import NamedMethod
from sweeps.studyfile.values import as_list, as_mapping, convert, field_types, written

MOST_PROCEDURES = 100_000


@dataclass(frozen=True)
class NamedProcedure:
    """A procedure is paired here with the names that its variant, generator and metric have in the results."""

    variant: str
    generator: str
    metric: str
    procedure: Procedure


@dataclass(frozen=True)
class Combinations:
    """Hold the generators, metrics and swept values of one experiment on one kind of data.

    Each kind of data has its own, since the same name may stand for another method there.
    """

    experiment: NamedMethod
    generators: list[NamedMethod]
    metrics: list[NamedMethod]
    # A range is for a search to pick from.
    sweep: dict[str, Dimension]
    folder: Path

    @cached_property
    def procedures(self) -> list[NamedProcedure]:
        """Return a procedure for every combination. The two ends of a range stand for all of it."""
        swept = [each.values if isinstance(each, Choices) else (each.low, each.high) for each in self.sweep.values()]
        count = math.prod(map(len, [self.generators, self.metrics, *swept]))
        if count > MOST_PROCEDURES:
            raise InputError(f"This makes {count:,} cells per model; the limit is {MOST_PROCEDURES:,}.")
        procedures = []
        for values, generator, metric in itertools.product(itertools.product(*swept), self.generators, self.metrics):
            variant = dict(zip(self.sweep, values, strict=True))
            methods = (self._swept(each, variant) for each in (self.experiment, generator, metric))
            procedures.append(NamedProcedure(written(variant), generator.alias, metric.alias, Procedure(*methods)))
        return procedures

    @property
    def resolved(self) -> dict[str, Any]:
        """Return the experiment as a study file would give it in full."""
        lists = {self.experiment.method.generators_key: self.generators, "metrics": self.metrics}
        sweep = {key: each.written() if isinstance(each, Range) else [*each.values] for key, each in self.sweep.items()}
        listed = {key: [each.resolved for each in own] for key, own in lists.items() if own[0].method}
        return self.experiment.resolved | listed | {"sweep": sweep}

    def narrowed(self, generators: list[NamedMethod], metrics: list[NamedMethod], variant: Mapping[str, Any]) -> Self:
        """Return a copy with only those methods, and with one value of each swept parameter that they have."""
        methods = [self.experiment, *generators, *metrics]
        sweep: dict[str, Dimension] = {
            key: Choices((value,)) for key, value in variant.items() if any(_parameter_for(key, own) for own in methods)
        }
        return dataclasses.replace(self, generators=generators, metrics=metrics, sweep=sweep)

    def _swept(self, named: NamedMethod, variant: Mapping[str, Any]) -> Any:
        """Return the method with those of the variant's values that are parameters of it."""
        changes = {}
        for key, value in variant.items():
            if parameter := _parameter_for(key, named):
                with at(key):
                    changes[parameter] = _converted(named, parameter, self.folder, value)
        return dataclasses.replace(named.method, **changes) if changes else named.method


def read_sweep(given: object, methods: Sequence[NamedMethod], unsweepable: Sequence[str]) -> dict[str, Dimension]:
    """Read an experiment's `sweep`, which gives a list or a range of values for parameters of its methods."""
    sweep = {}
    for key, values in as_mapping(given, "{proposals: [1, 4]}").items():
        with at(key):
            if key.rpartition(".")[2] in unsweepable:
                raise InputError(f"{key} cannot be swept. Give each of its values an experiment of its own.")
            owners = [(named, parameter) for named in methods if (parameter := _parameter_for(key, named))]
            if not owners:
                names = (name for named in methods if named.method for name in field_types(type(named.method)))
                raise unknown("parameter", key, dict.fromkeys(names))
            for named, parameter in owners:
                if parameter in named.method.changed_parameters():
                    raise InputError(f"{key} is swept, but {named.alias} also sets it. Remove one of the two.")
            if isinstance(values, Mapping) and values.keys() & {"min", "max"}:
                sweep[key] = read_range(key, values, partial(_converted, *owners[0], None))
            elif len(set(map(written, as_list(values)))) < len(as_list(values)):
                raise InputError("A value is given twice.")
            else:
                sweep[key] = Choices(tuple(as_list(values)))
    return sweep


def _converted(named: NamedMethod, parameter: str, folder: Path | None, value: object) -> Any:
    return convert(value, field_types(type(named.method))[parameter], parameter, folder)


def _parameter_for(key: str, named: NamedMethod) -> str | None:
    """Return the method's parameter that a key such as `buckets` or `dsa.buckets` stands for, or None."""
    owner, _, parameter = key.rpartition(".")
    if named.method is None or owner not in ("", named.alias, named.method.name):
        return None
    return parameter if parameter in field_types(type(named.method)) else None
