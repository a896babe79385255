"""Read the `experiments` of a study file."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from analysis.results.layout import TRAINING
from dlqa_core.base.errors import InputError, Place, at, unknown
from dlqa_core.base.methods import Method
from dlqa_core.data.table import Modality
from dlqa_core.experiments.base import Experiment
from sweeps.studyfile.combinations import Combinations, read_sweep
from sweeps.studyfile.entries import NamedMethod, read_entries, read_method, spelled_out
from sweeps.studyfile.study import ExperimentEntry
from sweeps.studyfile.values import as_list

log = logging.getLogger(__name__)

_NO_METHOD = NamedMethod("", None, {})


def read_experiment(
    entry: object, place: Place, folder: Path, datasets: Mapping[str, Modality], models: Mapping[str, Modality]
) -> ExperimentEntry:
    """Read one entry of `experiments`.

    - `kind` is the kind of experiment.
    - `generators` and `metrics` list its methods. Each generator meets each metric.
    - `datasets` and `models` list the aliases that it applies to, by default all on which its methods exist. An
      experiment that applies to none is refused.
    - `sweep` lists values for any parameters of the experiment or its methods. Every combination is run, and named in
      the column `variant`. `buckets` reaches every method that has it, and `dsa.buckets` only that one. A parameter
      cannot be both set and swept.
    """
    given = spelled_out(entry, "kind")
    if given["kind"] not in Experiment.available():
        raise unknown(Experiment.family, given["kind"], Experiment.available())
    chosen = {"datasets": _chosen(given, "datasets", list(datasets)), "models": _chosen(given, "models", list(models))}
    of_models = {models[alias] for alias in chosen["models"]}
    readings: dict[Modality, Combinations] = {}
    refusals: dict[Modality, InputError] = {}
    for modality in dict.fromkeys(datasets[alias] for alias in chosen["datasets"]):
        try:
            if modality not in of_models:
                raise InputError(f"None of its models is for {modality}.", "models")
            readings[modality] = _read_for(modality, given, folder)
        except InputError as error:
            refusals[modality] = error
    if refusals and ("datasets" in given or not readings):
        applying = [
            error for modality, error in refusals.items() if modality in Experiment.named(given["kind"]).method_choices
        ]
        raise next(iter([*applying, *refusals.values()]))
    first, *others = readings.values()
    for modality, cause in ((key, each) for key, each in refusals.items() if key in of_models):
        log.info("%s leaves out the %s. %s", first.experiment.alias, modality, cause)
    # What differs between the kinds of data can only be written as it was given.
    differing = {key for other in others for key in first.resolved if first.resolved[key] != other.resolved[key]}
    resolved = {key: given.get(key) if key in differing else each for key, each in first.resolved.items()}
    return ExperimentEntry(
        alias=first.experiment.alias,
        resolved={key: each for key, each in resolved.items() if key in given or key not in differing}
        | {key: each for key, each in chosen.items() if key in given},
        place=place,
        combinations=readings,
        datasets=tuple(alias for alias in chosen["datasets"] if datasets[alias] in readings),
        models=chosen["models"],
    )


def _read_for(modality: Modality, given: Mapping[str, Any], folder: Path) -> Combinations:
    """Read an experiment's methods and sweep for one kind of data."""
    kind = Experiment.named(given["kind"])
    if modality not in kind.method_choices:
        raise InputError(f"{kind.name} is for {' and '.join(kind.method_choices)}, not for {modality}.", "kind")
    choices = kind.method_choices[modality]
    lists = {
        kind.generators_key: (choices.generators, choices.default_generators),
        "metrics": (choices.metrics, choices.default_metrics),
    }
    other_keys = [*(key for key, (families, _) in lists.items() if families), "datasets", "models", "sweep"]
    further = {
        key: tuple(each.method for each in _methods(given, folder, key, choices.generators, ()))
        for key in kind.generator_lists
        if given.get(key)
    }
    plain = {key: value for key, value in given.items() if key not in kind.generator_lists}
    experiment = read_method([Experiment], plain, folder, name_key="kind", other_keys=other_keys, ready=further)
    if experiment.alias == TRAINING:
        raise InputError(f"The alias {TRAINING!r} is that of the rows about each model itself.", "alias")
    generators, metrics = (_methods(given, folder, key, *each) for key, each in lists.items())
    with at("sweep"):
        sweep = read_sweep(given.get("sweep") or {}, [experiment, *generators, *metrics], kind.generator_lists)
        combinations = Combinations(experiment, generators, metrics, sweep, folder)
        combinations.procedures  # noqa: B018 (made here, so that a bad value is refused with its place)
    return combinations


def _methods(
    given: Mapping[str, Any], folder: Path, key: str, families: Sequence[type[Method]], default: Sequence[str]
) -> list[NamedMethod]:
    """Read the methods listed under `key`. An experiment that takes none gets one placeholder."""
    if not families:
        return [_NO_METHOD]
    return read_entries(
        key, given.get(key, list(default)), lambda entry, _: read_method(families, spelled_out(entry), folder)
    )


def _chosen(given: Mapping[str, Any], key: str, aliases: Sequence[str]) -> tuple[str, ...]:
    """Return the aliases that are listed under `key`, or all of them by default.

    Each is given by its alias, or by the name that a default alias begins with.
    """
    chosen = []
    with at(key):
        for index, wanted in enumerate(map(str, as_list(given.get(key, list(aliases))))):
            matching = [wanted] if wanted in aliases else [each for each in aliases if each.startswith(f"{wanted}(")]
            if not matching:
                raise unknown(f"{key[:-1]} of this study", wanted, aliases, index)
            chosen += matching
    return tuple(chosen)
