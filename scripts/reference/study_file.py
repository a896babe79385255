"""Write the reference of the study file from the code that reads it."""

from collections.abc import Iterator

from dlqa_core.data import loading
from dlqa_core.data.raw_images import ImageFormat
from dlqa_core.data.table_files import Format
from dlqa_core.experiments import fairness
from dlqa_core.generators.fairness.budget import MOST_CHECKS
from dlqa_core.models import mlp
from scripts.reference.markdown import code, docstring, keys, table
from sweeps.planning import plan
from sweeps.studyfile import combinations, datasets, entries, experiments, models, reading, search, source
from sweeps.studyfile.stopping_rule import MOST_RUNS, StoppingRule
from sweeps.studyfile.study import MOST_TUNING_TRIALS, Options, Tuning

_EXAMPLE = """\
name: adult-contexts
runs: 30
datasets:
  - german
  - {name: adult, sensitive: [sex], max_rows: 20000, alias: adult-sex}
models:
  - {name: mlp, hyperparameters: {units: [16, 32, 64], layers: {min: 2, max: 4}, epochs: 10}}
tuning: {trials: 30, objective: log_loss}
contexts:
  baseline: {settings: 10}
  label_bias: {settings: 10, replicas: 3, range: [0.25, 0.75]}
experiments:
  - kind: fairness
    generators: [aequitas, adf]
    metrics: [nc, {name: dsa, buckets: 500}]
    sweep: {proposals: [1, 4]}"""
_LIMITS = {
    "Bytes in the file": source.MOST_BYTES,
    "Values, once YAML aliases are expanded": source.MOST_VALUES,
    "Entries in a list": entries.MOST_ENTRIES,
    "Settings of a context": reading.MOST_SETTINGS,
    "Replicas": search.MOST_REPLICAS,
    "Runs": MOST_RUNS,
    "Trials of a tuning": MOST_TUNING_TRIALS,
    "Trials of a search": search.MOST_TRIALS,
    "Models": plan.MOST_MODELS,
    "Cells": plan.MOST_CELLS,
    "Cells for one model and experiment": combinations.MOST_PROCEDURES,
    "Checks in a run": MOST_CHECKS,
    "Proposals": fairness.MOST_PROPOSALS,
    "Groups": loading.MOST_GROUPS,
    "Categories in a column": loading.MOST_CATEGORIES,
    "Layers": mlp.MOST_LAYERS,
    "Units in a layer": mlp.MOST_UNITS,
}


def page() -> Iterator[str]:
    yield "# The study file"
    yield "This page lists every key of a study file. [Writing a study](../guides/studies.md) explains their use."
    yield code("yaml", _EXAMPLE)
    yield from ("## Top level", docstring(reading.read_study, skip=2), keys(Options))
    yield from ("## Datasets", docstring(datasets.read_dataset, skip=1))
    yield from ("These keys say how to read [a table file](table-files.md), where that is not detected:", keys(Format))
    yield from ("These keys say what images should be like:", keys(ImageFormat))
    yield from ("## Models", "A model takes [its own parameters](methods.md#models), and these keys:")
    yield docstring(models.read_model, skip=1)
    yield from ("## Tuning", docstring(Tuning), keys(Tuning))
    yield from ("## Contexts", "A context takes [its own parameters](methods.md#contexts), and these keys:")
    yield docstring(reading.read_context, skip=1)
    yield from ("## Experiments", "An experiment takes [the keys of its kind](experiments.md), and these:")
    yield docstring(experiments.read_experiment, skip=1)
    yield from ("## Stopping rule", "In place of a number, `runs` may be a mapping such as `{min: 5, max: 30}`.")
    yield from (docstring(StoppingRule), keys(StoppingRule))
    yield from ("## Search", docstring(search.SearchEntry), keys(search.SearchEntry))
    yield from ("## Limits", table(["What", "At most"], [[what, f"{most:,}"] for what, most in _LIMITS.items()]))
