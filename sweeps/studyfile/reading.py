"""Read a whole study file, and write it out again in full."""

from pathlib import Path
from typing import Any

from analysis.results.layout import SEARCH
from dlqa_core.base.errors import InputError, Place, at, require
from dlqa_core.base.user_code import is_reference
from dlqa_core.contexts.base import Context
from dlqa_core.experiments.base import Experiment, FailureExperiment, KeptFindings
from sweeps.studyfile.datasets import read_dataset
from sweeps.studyfile.entries import read_entries, read_method, spelled_out
from sweeps.studyfile.experiments import read_experiment
from sweeps.studyfile.models import read_model
from sweeps.studyfile.search import MOST_REPLICAS, SearchEntry, read_search
from sweeps.studyfile.stopping_rule import StoppingRule
from sweeps.studyfile.study import ContextEntry, ExperimentEntry, Options, Study, Tuning
from sweeps.studyfile.values import as_list, as_mapping, build, convert

MOST_SETTINGS = 100_000

_DEFAULT_MODELS = {"tables": "mlp", "images": "lenet5"}
_SECTIONS = ("datasets", "models", "tuning", "contexts", "search", "experiments", "findings")


def read_study(content: object, path: Path) -> Study:
    """Check the content of a study file, and return its study.

    The file's `path` gives the default name, and the folder that paths are relative to.

    Only `datasets` and `experiments` are required. Without `models`, tables get `mlp` and images get `lenet5`, and each
    model is paired with the datasets of its kind. Without `contexts` or a `search`, there is one `observed` setting.
    Without `tuning`, models get the default recipe under the values that they fix. `findings` sets the default of that
    key for all experiments.

    A dataset, model, experiment or method is a name, or a mapping with its parameters. It appears in the results under
    its `alias`, which is by default its name with any parameters that differ from the defaults, such as
    `dsa(buckets=500)`. Two entries of one list cannot share an alias.
    """
    given = as_mapping(content, "`datasets: [...]` and `experiments: [...]`")
    stopping = None
    if isinstance(given.get("runs"), dict):
        with at("runs"):
            stopping = convert(given["runs"], StoppingRule, "runs")
        given["runs"] = stopping.max
    options = build(Options, {"name": path.stem} | given, other_keys=_SECTIONS)
    for key in ("datasets", "experiments"):
        if key not in given:
            raise InputError(f"A study needs `{key}`.")
    datasets = read_entries("datasets", given["datasets"], lambda each, place: read_dataset(each, place, path.parent))
    modalities = list(dict.fromkeys(each.modality for each in datasets))
    models = read_entries(
        "models",
        given.get("models", [_DEFAULT_MODELS[each] for each in modalities]),
        lambda each, place: read_model(each, place, path.parent, modalities),
    )
    aliases = (
        {each.alias: each.modality for each in datasets},
        {each.alias: each.architecture.modality for each in models},
    )
    for dataset in datasets:
        if dataset.modality not in aliases[1].values():
            raise InputError(f"No model of the study is for {dataset.modality}.", *dataset.place)
    with at("tuning"):
        tuning = convert(given.get("tuning", {}), Tuning, "tuning")
    search, contexts = read_design(given, path.parent)
    with at("findings"):
        findings = convert(given.get("findings", "sample"), KeptFindings, "findings")

    def experiment(entry: object, place: Place) -> ExperimentEntry:
        own = spelled_out(entry, "kind")
        if issubclass(Experiment.available().get(own["kind"], Experiment), FailureExperiment):
            own = {"findings": findings} | own
        return read_experiment(own, place, path.parent, *aliases)

    return Study(
        options=options,
        stopping=stopping,
        tuning=tuning,
        search=search,
        datasets=datasets,
        models=models,
        contexts=contexts,
        experiments=read_entries("experiments", given["experiments"], experiment),
    )


def resolved_content(study: Study) -> dict[str, Any]:
    """Return the content of a study file that gives the same study with nothing left to defaults."""
    content = study.resolved | {
        "datasets": [each.resolved for each in study.datasets],
        "models": [each.resolved for each in study.models],
    }
    if study.search:
        content["search"] = study.search.resolved(study.contexts[0].context)
    else:
        content["contexts"] = [each.resolved for each in study.contexts]
    return content | {"experiments": [each.resolved for each in study.experiments]}


def read_design(given: dict[str, Any], folder: Path) -> tuple[SearchEntry | None, list[ContextEntry]]:
    """Read the study's `contexts`, or else its `search` and the one context that it searches."""
    if "search" not in given:
        return None, _read_contexts(given.get("contexts", "observed"), folder)
    if "contexts" in given:
        raise InputError(
            "A search stands in place of `contexts`. To choose what it varies, move them into it.", "contexts"
        )
    with at("search"):
        search, context = read_search(given["search"], folder)
    place = ("search", "contexts")
    return search, [ContextEntry(alias=SEARCH, resolved={}, place=place, context=context, settings=1, replicas=1)]


def _read_contexts(given: object, folder: Path) -> list[ContextEntry]:
    """Read the contexts from a list like the other sections, or from a mapping.

    The mapping's keys are names or, beside a `name`, aliases.
    """
    if not isinstance(given, dict) or not given:
        return read_entries("contexts", given or None, lambda each, place: read_context(each, place, folder))
    contexts = []
    for key, body in given.items():
        with at("contexts", str(key)):
            body = {"settings": body} if isinstance(body, int | list) else as_mapping(body or {}, "{settings: 10}")
            is_file = is_reference(str(key)) and "name" not in body
            entry = {"name": str(key)} | ({} if is_file else {"alias": str(key)}) | body
            contexts.append(read_context(entry, ("contexts", str(key)), folder))
            if [each.alias for each in contexts].count(contexts[-1].alias) > 1:
                raise InputError(f"Two contexts are called {contexts[-1].alias!r}.")
    return contexts


def read_context(entry: object, place: Place, folder: Path) -> ContextEntry:
    """Read one entry of `contexts`.

    - `name` is the context. In a mapping it is by default the key, so to use a context twice, give it another key and
      its `name`.
    - `settings` is a number of points to sample, by default 10 and for `observed` 1, or a list of explicit settings.
      Sampled settings are the points of one Latin hypercube, so changing their number changes them all.
    - `replicas` is the number of training seeds for each setting, by default 1.
    """
    given = spelled_out(entry)
    alias, context, resolved = read_method([Context], given, folder, other_keys=["settings", "replicas"])
    with at("replicas"):
        replicas = convert(given.get("replicas", 1), int, "replicas")
    require(1 <= replicas <= MOST_REPLICAS, "replicas", f"from 1 to {MOST_REPLICAS:,}", replicas)
    settings = _read_settings(given.get("settings", context.default_settings))
    resolved |= {"settings": settings, "replicas": replicas}
    return ContextEntry(
        alias=alias, resolved=resolved, place=place, context=context, settings=settings, replicas=replicas
    )


def _read_settings(given: object) -> int | list[dict[str, Any]]:
    """Read a context's `settings`, which are a count or a list."""
    with at("settings"):
        if isinstance(given, list | dict):
            return [as_mapping(setting, "{parameter: value}") for setting in as_list(given)]
        count = convert(given, int, "settings")
    require(1 <= count <= MOST_SETTINGS, "settings", f"a list, or a count from 1 to {MOST_SETTINGS:,}", count)
    return count
